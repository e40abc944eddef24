"""The `contourflow` command: lists sub-commands, and turns errors into one line and a status."""

import atexit
import gc
import sys
import traceback
from collections.abc import Sequence

import click

from contourflow.cli import control, deploy, evaluate, export, run, shapes
from contourflow.errors import nearest_name

# Python would spend a third of a second on freeing the libraries' objects one by one.
atexit.register(gc.freeze)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.commands:
            suggestion = nearest_name(cmd_name, self.commands)
            raise click.UsageError(f"no command {cmd_name!r}: {suggestion}")
        return self.commands[cmd_name]


@click.group(
    cls=_Commands,
    # Commands import what they need when they run, so that each starts quickly.
    commands=[
        *(run.demo, run.track, run.edit, run.run, run.node, control.status, control.control),
        *(evaluate.command, export.export, export.report, shapes.command),
        *(deploy.keys, deploy.deploy, deploy.doctor),
    ],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="contourflow", message="%(package)s %(version)s")
@click.pass_context
def contourflow(context: click.Context) -> None:
    """Follow the exact outline of objects in video, in real time on an ordinary CPU."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        status = contourflow.main(arguments, "contourflow", standalone_mode=False)
        return status if isinstance(status, int) else 0
    except Exception as error:
        from contourflow.io.live.credentials import redact
        from contourflow.pipeline.context import FAILED, exit_status_of, one_line

        if isinstance(error, click.ClickException):
            status, text = error.exit_code, one_line(error.format_message())
        elif isinstance(error, click.Abort):
            status, text = FAILED, "interrupted"
        elif explained := exit_status_of(error):
            status, text = explained
        else:
            # A library's message may quote a camera's address.
            print(*map(redact, traceback.format_exc().splitlines()), sep="\n", file=sys.stderr)
            return FAILED
    print(f"contourflow: {text}", file=sys.stderr)
    return status
