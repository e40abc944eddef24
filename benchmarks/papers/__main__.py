"""python -m benchmarks.papers [--data FOLDER] --out DIR"""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.papers.footage import Footage
from benchmarks.papers.report import HEADER, draw_curves, table_row, write_results
from contourflow.errors import InputError
from tests.support.datasets import list_sequences

# Modules of this package. Each has `findings(footage)`, which yields a `Finding` for each trial.
GROUPS = ("colour", "adaptive", "walkers", "fused", "patch", "motion")


@click.command()
@click.option(
    "--data",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A folder of frames/NAME and truth/NAME. Repeats. Without it, only generated scenes.",
)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--only", multiple=True, type=click.Choice(GROUPS), help="A group of claims. Repeats."
)
@click.option(
    "--frames", type=click.IntRange(min=8), help="Use at most this many of each sequence."
)
@click.option("--seeds", default=3, show_default=True, help="Generated scenes of each kind.")
def main(
    data: tuple[Path, ...], out: Path, only: tuple[str, ...], frames: int | None, seeds: int
) -> None:
    """Test each claim of the two papers, and write a table and AR curves."""
    findings = []
    try:
        sequences = [sequence for folder in data for sequence in list_sequences(folder)]
        out.mkdir(parents=True, exist_ok=True)
        click.echo(HEADER)
        with TemporaryDirectory() as scratch:
            footage = Footage(sequences, Path(scratch), range(seeds), frames)
            for group in only or GROUPS:
                for finding in import_module(f"benchmarks.papers.{group}").findings(footage):
                    findings.append(finding)
                    click.echo(table_row(finding))
                    draw_curves(finding, out)
                    write_results(findings, out)
    except InputError as error:
        raise click.UsageError(str(error)) from None


if __name__ == "__main__":
    main()
