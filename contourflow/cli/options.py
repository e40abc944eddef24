"""Options and output that several commands share."""

import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from contourflow.errors import InputError

if TYPE_CHECKING:
    from contourflow.pipeline.launch.model import Launch

Function = TypeVar("Function", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)


class Numbers(click.ParamType):
    name = "numbers"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[float]:
        try:
            return [float(part) for part in str(value).split(",")]
        except ValueError:
            self.fail(f"{value!r} is not numbers with commas between them", param, ctx)


def together(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


run_options = together(
    click.option("--overwrite", is_flag=True, help="Replace the results of an earlier run."),
    click.option("--resume", is_flag=True, help="Go on from where an earlier run stopped."),
    click.option("--in-process", is_flag=True, help="One process, with the same masks."),
)
client_options = together(
    click.option("--stream", help="Which stream, if there are several."),
    click.option("--keys", type=PATH, help="The folder of keys, for an address."),
    click.option("--host", default="main", help="Whose key the coordinator has, for an address."),
)


def require_posix() -> None:
    """Call before the supervisor is imported, which needs POSIX signals and sockets."""
    if not hasattr(signal, "SIGKILL"):
        raise InputError(
            "this command needs Linux or macOS: on Windows, run it in WSL or Docker, "
            "or use contourflow.Tracker from Python"
        )


def run_and_tell(launch: "Launch", **options: Any) -> None:
    require_posix()
    from contourflow.pipeline.supervision.run import run_launch

    for stream, summary in run_launch(launch, **options).items():
        counts = [f"{summary[key]} {key}" for key in ("dropped", "skipped") if summary[key]]
        pace = f"{summary['frames']} frames in {summary['seconds']:.1f} s, {summary['fps']:.1f} fps"
        folder = launch.out_of(stream)
        shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
        click.echo(f"{', '.join([pace, *counts])}. Results: {click.format_filename(shown)}")
