"""The commands that talk to a running graph: `control` and `status`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contourflow.cli.options import PATH, Numbers, together
from contourflow.errors import InputError, error_context

if TYPE_CHECKING:
    from contourflow.client import Client

_TIMEOUT_S = 3
_ROW = "  {:<22} {:<6} {:>8} {:>9} {:>8} {:>11}  {}"
_client_options = together(
    click.option("--stream", help="Which stream, if there are several."),
    click.option("--keys", type=PATH, help="The folder of keys, for an address."),
    click.option("--host", default="main", help="Whose key the coordinator has, for an address."),
)
_at_option = click.option(
    "--at", type=click.IntRange(min=0), metavar="N", help="Edit frame N of a file, not the next."
)
_from_option = click.option(
    "--at", type=click.IntRange(min=0), required=True, metavar="N", help="From frame N on."
)
_id_argument = click.argument("object_id", metavar="ID", type=int)
_other_argument = click.argument("other", metavar="ID", type=int)
_shape_options = together(
    _at_option,
    click.option("--box", type=Numbers(), metavar="X,Y,W,H"),
    click.option("--polygon", type=Numbers(), metavar="X,Y,X,Y,…"),
    click.option("--point", type=Numbers(), metavar="X,Y"),
    click.option("--mask", type=PATH, help="An image of the frame's size that marks the object."),
    click.option("--label", metavar="NAME", help="The object's class."),
)


def _action(*options: Any) -> Any:
    """A sub-command whose function gets the client first."""

    def register(function: Any) -> Any:
        def run(graph: str, stream: str | None, keys: Path | None, host: str, **rest: Any) -> None:
            from contourflow.client import Client

            with Client(graph, stream, keys=keys, host=host) as client:
                function(client, **rest)

        decorated = together(click.argument("graph"), *options, _client_options)(run)
        return control.command(function.__name__, help=function.__doc__)(decorated)

    return register


@click.group(no_args_is_help=False)
def control() -> None:
    """Control a running graph, named by its results folder, launch file or address."""


@_action(_shape_options)
def add(client: "Client", at: int | None, **shape: Any) -> None:
    """Start an object, and print its id."""
    shape = _read_mask(client, shape)
    click.echo(client.add(**shape) if at is None else client.edit(at, **shape))


@_action(_id_argument, _shape_options)
def correct(client: "Client", object_id: int, at: int | None, **shape: Any) -> None:
    """Say where an object is. It keeps its id."""
    if at is None:
        client.correct(object_id, **_read_mask(client, shape))
    else:
        client.edit(at, object_id, **_read_mask(client, shape))


@_action(
    _id_argument,
    click.option("--include", type=Numbers(), metavar="X,Y,…", help="Points on parts to add."),
    click.option("--exclude", type=Numbers(), metavar="X,Y,…", help="Points on parts to remove."),
    _at_option,
)
def refine(client: "Client", object_id: int, at: int | None, **points: Any) -> None:
    """Add or remove parts of an object, and keep the rest."""
    if at is None:
        client.refine(object_id, **points)
    else:
        client.edit(at, object_id, **points)


@_action(
    _id_argument,
    _at_option,
    click.option("--onward", is_flag=True, help="With --at: past its later corrections too."),
    click.option("--up-to", is_flag=True, help="With --at: from the start up to that frame."),
)
def remove(client: "Client", object_id: int, at: int | None, onward: bool, up_to: bool) -> None:
    """Stop following an object."""
    if at is None and not up_to:
        client.remove(object_id)
    else:
        client.erase(object_id, at, onward=onward, up_to=up_to)


@_action(_id_argument, _other_argument)
def merge(client: "Client", object_id: int, other: int) -> None:
    """Join two ids of a file that are one object. It keeps the first."""
    client.merge(object_id, other)


@_action(_id_argument, _from_option)
def split(client: "Client", object_id: int, at: int) -> None:
    """Give an object of a file a new id from a frame on, and print that."""
    click.echo(client.split(object_id, at))


@_action(_id_argument, _other_argument, _from_option)
def swap(client: "Client", object_id: int, other: int, at: int) -> None:
    """Exchange two ids of a file from a frame on."""
    client.swap(object_id, other, at)


@_action(_id_argument, click.argument("name"))
def label(client: "Client", object_id: int, name: str) -> None:
    """Name an object's class. An empty name takes it away."""
    client.label(object_id, name)


@_action(click.option("--limit", default=20, show_default=True, help="How many."))
def doubts(client: "Client", limit: int) -> None:
    """Print a file's doubtful moments as lines of JSON, worst first."""
    for doubt in client.doubts(limit):
        click.echo(json.dumps(doubt))


@_action()
def undo(client: "Client") -> None:
    """Take back the last command."""
    client.undo()


@_action()
def redo(client: "Client") -> None:
    """Do again what was last undone."""
    client.redo()


@_action()
def pause(client: "Client") -> None:
    """Pause a run on a file."""
    client.pause()


@_action()
def play(client: "Client") -> None:
    """Continue after `pause`."""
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
            zone_set = check_table(ZoneSet, content, file.parent)
        kept = {"ignore"} - zone_set.model_fields_set
        client.set_zones(**zone_set.model_dump(mode="json", exclude=kept))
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


@click.command()
@click.argument("graph", default=".")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, by stream.")
@_client_options
def status(graph: str, as_json: bool, stream: str | None, keys: Path | None, host: str) -> int:
    """Show each node of a running graph: alive, restarts, rate and latency.

    GRAPH is its results folder, its launch file or its coordinator's address. The exit status is
    1 if a node is down.
    """
    from concurrent.futures import ThreadPoolExecutor

    from contourflow.client import Client, Unavailable, find_streams

    def ask(name: str) -> dict[str, Any]:
        try:
            client = Client(graph, name or None, keys=keys, host=host, timeout=_TIMEOUT_S)
            return client.status() | ({} if as_json else {"lines": client.zones()["lines"]})
        except Unavailable as error:
            return {"stream": name or graph, "state": "down", "problem": str(error)}

    names = [stream] if stream else list(find_streams(graph, keys=keys, host=host))
    with ThreadPoolExecutor(16) as threads:
        statuses = list(threads.map(ask, names))
    if as_json:
        click.echo(json.dumps({each["stream"]: each for each in statuses}, indent=2))
    else:
        click.echo("\n\n".join(map(_table, statuses)))
    nodes = [node for each in statuses for node in each.get("nodes", {"": {}}).values()]
    return 0 if all(node.get("alive") for node in nodes) else 1


def _storage_lines(status: dict[str, Any]) -> list[str]:
    lines = [status["disk_problem"]]
    if (recording := status["recording"]) and recording["mode"] != "off":
        days = recording["days_that_fit"]
        facts = [recording["state"], recording["problem"], days and f"{days:g} days fit"]
        lines.append(f"recording ({recording['mode']}): {', '.join(filter(None, facts))}")
    return [f"  {line}" for line in lines if line]


def _table(status: dict[str, Any]) -> str:
    from contourflow.zones import Line
    from contourflow.zones.totals import captions, printable

    if status["state"] == "down":
        return f"{status['stream']}: the coordinator is down ({status['problem']})"
    source = status["source"]
    drawn = [Line.model_validate(each) for each in status["lines"]]
    silence = "" if source["state"] == "ok" else f" for {source['silent_s']:.0f} s"
    lines = [
        f"{status['stream']}: {status['state']}, {status['frames']} frames, {status['fps']} fps, "
        f"{status['dropped']} dropped, {status['skipped']} skipped, objects {status['objects']}",
        f"  source {source['name']}: {source['state']}{silence}",
        *_storage_lines(status),
        *(
            f"  {printable(text)}"
            for text in (captions(status["totals"], drawn) if status["totals"] else ())
        ),
        _ROW.format("node", "alive", "pid", "restarts", "rate/s", "latency ms", ""),
    ]
    for name, node in status["nodes"].items():
        figures = [node[key] for key in ("pid", "restarts", "rate", "latency_ms")]
        cells = ["-" if figure is None else figure for figure in figures]
        lines.append(
            _ROW.format(name, "yes" if node["alive"] else "NO", *cells, node["problem"] or "")
        )
    return "\n".join(line.rstrip() for line in lines)
