"""What hindsight gains in HOTA, IDF1 and id switches, and what it adds to the CPU time.

FOLDER is as for `benchmarks.identities`. OPTIONS go to `contourflow track`, and in them {} stands
for a sequence's name. The results stay in OUT/off and OUT/on.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import click
import numpy as np

from benchmarks.identities import read_rows, score
from tests.support.datasets import list_sequences


def track(source: Path, out: Path, options: list[str]) -> float:
    """Gives the CPU seconds."""
    command = [sys.executable, "-m", "contourflow", "track", source, "--out", out, *options]
    before = os.times()
    subprocess.run([*command, "--in-process", "--overwrite"], check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def boxes_in(out: Path) -> list[np.ndarray]:
    records = map(json.loads, (out / "tracks.jsonl").read_text().splitlines())
    rows = (
        [(e["id"], *e["full_bbox"], 1) for e in each["objects"] if e["bbox"]] for each in records
    )
    return [np.reshape(each, (-1, 6)) for each in rows]


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
@click.option("--only", multiple=True, help="A sequence's name.  [default: all]")
def main(folder: Path, out: Path, options: tuple[str, ...], only: tuple[str, ...]) -> None:
    click.echo(f"{'':24}{'HOTA':>7}{'IDF1':>7}{'switches':>10}{'CPU':>6}")
    for sequence in list_sequences(folder, list(only)):
        given, seconds = [each.format(sequence.name) for each in options], []
        for way, value in (("off", "false"), ("on", "true")):
            results, setting = out / way / sequence.name, f"--set=tracks.hindsight={value}"
            seconds.append(track(sequence.source, results, [*given, setting]))
            found = boxes_in(results)
            hota, idf1, switches = score(read_rows(sequence.truth, len(found)), found)
            figures = f"{hota:7.3f}{idf1:7.3f}{switches:10}{seconds[-1] / seconds[0]:6.2f}"
            click.echo(f"{sequence.name:20}{way:4}{figures}")


if __name__ == "__main__":
    main()
