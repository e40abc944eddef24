"""`contourflow node`."""

from pathlib import Path

import click

from contourflow.cli.options import PATH, require_posix


@click.command("node")
@click.argument("name")
@click.argument("launch_file", type=PATH)
@click.option("--overwrite", is_flag=True, help="A coordinator starts afresh, and does not resume.")
def command(name: str, launch_file: Path, overwrite: bool) -> None:
    """Run one process of a launch file, for another machine or supervisor."""
    require_posix()
    from contourflow.pipeline.launch.model import load_launch
    from contourflow.pipeline.supervision.run import run_node

    run_node(load_launch(launch_file), name, overwrite=overwrite)
