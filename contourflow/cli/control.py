"""`contourflow control`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contourflow.cli.options import PATH, Numbers, client_options, together
from contourflow.errors import InputError, error_context

if TYPE_CHECKING:
    from contourflow.client import Client

_shape_options = together(
    click.option("--box", type=Numbers(), metavar="X,Y,W,H"),
    click.option("--polygon", type=Numbers(), metavar="X,Y,X,Y,…"),
    click.option("--point", type=Numbers(), metavar="X,Y"),
    click.option("--mask", type=PATH, help="A picture of the frame's size that marks the object."),
)


def _action(*options: Any) -> Any:
    """A sub-command whose function gets the client first."""

    def register(function: Any) -> Any:
        def run(graph: str, stream: str | None, keys: Path | None, host: str, **rest: Any) -> None:
            from contourflow.client import Client

            with Client(graph, stream, keys=keys, host=host) as client:
                function(client, **rest)

        decorated = together(click.argument("graph"), *options, client_options)(run)
        return command.command(function.__name__, help=function.__doc__)(decorated)

    return register


@click.group("control", no_args_is_help=False)
def command() -> None:
    """Steer a running graph, named by its results folder, launch file or address."""


@_action(_shape_options)
def add(client: "Client", **shape: Any) -> None:
    """Start an object, and print its id."""
    click.echo(client.add(**_read_mask(client, shape)))


@_action(click.argument("object_id", metavar="ID", type=int), _shape_options)
def correct(client: "Client", object_id: int, **shape: Any) -> None:
    """Say where an object is. It keeps its id."""
    client.correct(object_id, **_read_mask(client, shape))


@_action(click.argument("object_id", metavar="ID", type=int))
def remove(client: "Client", object_id: int) -> None:
    """Stop following an object."""
    client.remove(object_id)


@_action()
def pause(client: "Client") -> None:
    """Hold a file where it is."""
    client.pause()


@_action()
def play(client: "Client") -> None:
    """Go on after `pause`."""
    client.play()


@_action(click.option("--set", "file", type=PATH, help="Replace them from JSON of the same form."))
def zones(client: "Client", file: Path | None) -> None:
    """Print the zones and lines as JSON."""
    if file is not None:
        from contourflow.settings.base import check_table
        from contourflow.zones import ZoneSet

        try:
            content = json.loads(file.read_bytes())
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"{file}: not valid JSON: {error}") from None
        with error_context(str(file)):
            places = check_table(ZoneSet, content, file.parent)
        client.set_zones(**places.model_dump(mode="json"))
    click.echo(json.dumps(client.zones()))


@_action()
def records(client: "Client") -> None:
    """Print each frame's record as a line of JSON, until the run ends."""
    for record in client.records():
        click.echo(json.dumps(record, separators=(",", ":")))


def _read_mask(client: "Client", shape: dict[str, Any]) -> dict[str, Any]:
    if shape["mask"] is None:
        return shape
    from contourflow.io.prompts.masks import read_labels

    if (size := client.status()["size"]) is None:
        raise InputError("no frame has come from the source yet")
    return shape | {"mask": read_labels(shape["mask"], (size[0], size[1]))}
