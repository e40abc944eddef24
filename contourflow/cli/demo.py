"""`contourflow demo`: tracks a generated scene, and scores the result against its truth."""

from pathlib import Path

import click

from contourflow.cli.options import PATH, run_and_tell

DEFAULT_FOLDER = Path("contourflow-demo")


@click.command()
@click.option("--out", type=PATH, help=f"The folder for results.  [default: {DEFAULT_FOLDER}]")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Chooses the scene.")
@click.option("--preset", default="default", help="As for `track`.")
@click.option("--overwrite", is_flag=True, help="Replace the results in --out.")
@click.option("--in-process", is_flag=True, help="One process, with the same masks.")
def command(out: Path | None, seed: int, preset: str, overwrite: bool, in_process: bool) -> None:
    """Follow an object through a generated scene, with no download."""
    from contourflow.evaluation.demo import describe_demo, write_demo
    from contourflow.io.output.layout import OutputSpec, check_output
    from contourflow.pipeline.launch.model import make_launch
    from contourflow.settings import make_settings

    # The demo's own folder holds nothing that cannot be made again.
    folder, overwrite = out or DEFAULT_FOLDER, overwrite or out is None
    make_settings(preset)
    check_output(OutputSpec(folder=folder.absolute()), overwrite)
    click.echo("Generating a scene: the object deforms, jumps, and passes behind a post.")
    frames, truth = write_demo(seed, folder / "demo-scene")
    stream = {"source": str(frames), "mask": str(truth / "00000.png")}
    tables = {"version": 1, "out": str(folder), "preset": preset, "streams": {"main": stream}}
    run_and_tell(make_launch(tables, Path.cwd()), overwrite=overwrite, in_process=in_process)
    click.echo(describe_demo(truth, folder))
    click.echo(f"Watch: {click.format_filename(folder / 'overlay.mp4')}")
