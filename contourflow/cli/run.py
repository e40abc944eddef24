"""`contourflow run`."""

from pathlib import Path
from typing import Any

import click

from contourflow.cli.options import PATH, run_and_tell, run_options


@click.command("run")
@click.argument("launch_file", type=PATH)
@click.option("--host", help="Run only the processes that are placed on this host.")
@run_options
def command(launch_file: Path, **options: Any) -> None:
    """Run the graph of a launch file on this machine, and restart whatever dies."""
    from contourflow.pipeline.launch.model import load_launch

    run_and_tell(load_launch(launch_file), **options)
