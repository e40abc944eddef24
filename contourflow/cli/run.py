"""The commands that track: `demo`, `track`, `edit`, `run` and `node`."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contourflow.cli.options import PATH, Numbers, together
from contourflow.errors import InputError
from contourflow.limits import MAX_OBJECTS

if TYPE_CHECKING:
    from contourflow.pipeline.launch.model import Launch

DEMO_FOLDER = Path("contourflow-demo")
_FROM_0, _FROM_1, _PORT = click.IntRange(min=0), click.IntRange(min=1), click.IntRange(0, 65535)
_run_options = together(
    click.option("--overwrite", is_flag=True, help="Replace the results of an earlier run."),
    click.option("--resume", is_flag=True, help="Continue from where an earlier run stopped."),
    click.option("--in-process", is_flag=True, help="One process, with the same masks."),
)
_view_options = together(
    click.option(
        "--view-host", metavar="ADDRESS", help="Where the page listens; loopback by default."
    ),
    click.option("--view-port", type=_PORT, metavar="PORT", help="The page's port."),
)


@click.command()
@click.option("--out", type=PATH, help=f"The folder for results.  [default: {DEMO_FOLDER}]")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Chooses the scene.")
@click.option("--preset", default="default", help="As for `track`.")
@click.option("--overwrite", is_flag=True, help="Replace the results in --out.")
@click.option("--in-process", is_flag=True, help="One process, with the same masks.")
def demo(out: Path | None, seed: int, preset: str, overwrite: bool, in_process: bool) -> None:
    """Follow an object through a generated scene, with no download."""
    from contourflow.evaluation.demo import describe_demo, write_demo
    from contourflow.io.output.layout import OutputSpec, check_output
    from contourflow.pipeline.launch import make_launch
    from contourflow.settings import make_settings

    # The demo's own folder holds nothing that cannot be made again.
    folder, overwrite = out or DEMO_FOLDER, overwrite or out is None
    make_settings(preset)
    check_output(OutputSpec(folder=folder.absolute()), overwrite)
    click.echo("Generating a scene: the object deforms, jumps, and passes behind a post.")
    frames, truth = write_demo(seed, folder / "demo-scene")
    stream = {"source": str(frames), "mask": str(truth / "00000.png")}
    tables = {"version": 1, "out": str(folder), "preset": preset, "streams": {"main": stream}}
    _run_and_print(make_launch(tables, Path.cwd()), overwrite=overwrite, in_process=in_process)
    click.echo(describe_demo(truth, folder))
    click.echo(f"Watch: {click.format_filename(folder / 'overlay.mp4')}")


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, help="The folder for results.")
@click.option("--mask", type=PATH, multiple=True, help="An image with a label for each object.")
@click.option("--box", type=Numbers(), multiple=True, metavar="X,Y,W,H", help="One object.")
@click.option("--polygon", type=Numbers(), multiple=True, metavar="X,Y,X,Y,…", help="One object.")
@click.option("--point", type=Numbers(), multiple=True, metavar="X,Y", help="One object.")
@click.option("--label", multiple=True, metavar="NAME", help="For all of those, or once for each.")
@click.option(
    "--at", type=_FROM_0, metavar="N", help="Those mark frame N; track both ways from it."
)
@click.option("--prompts", type=PATH, metavar="FILE", help="The prompts.json of another run.")
@click.option("--auto", is_flag=True, help="Start objects that move.")
@click.option(
    "--count",
    type=click.IntRange(1, MAX_OBJECTS),
    metavar="N",
    help="The scene holds exactly N objects throughout.",
)
@click.option("--detect", metavar="CLASSES", help="Find and follow these, as in person,car or all.")
@click.option("--detector", type=PATH, metavar="MODEL.onnx", help="Your own model for --detect.")
@click.option("--annotations", type=PATH, help="Polygons from LabelMe or COCO JSON.")
@click.option("--detections", type=PATH, help="A detector's boxes, as MOTChallenge text.")
@click.option("--min-score", type=float, help="Ignore detections that score less.")
@click.option(
    "--mask-at",
    type=(_FROM_0, PATH),
    multiple=True,
    metavar="FRAME FILE",
    help="A later mask, which corrects or starts objects.",
)
@click.option("--zones", type=PATH, metavar="FILE", help="TOML with zones, lines, ground or scale.")
@click.option("--start-time", metavar="TIME", help="Of a file's first frame: 2027-01-15T09:00:00.")
@click.option("--preset", default="default", help="default, accurate, hu2013 or damlsm.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a setting.")
@click.option("--shapes", type=PATH, metavar="MODEL", help="A model from `shapes learn`.")
@click.option("--seed", type=int, help="Seeds every random draw.")
@click.option("--start", type=_FROM_0, metavar="N", help="Begin at this frame, from 0.")
@click.option("--frames", type=_FROM_1, metavar="N", help="Stop after tracking so many frames.")
@click.option("--every", type=_FROM_1, metavar="N", help="Track every Nth frame.")
@click.option("--live", is_flag=True, help="Play a file at camera speed, and drop late frames.")
@click.option("--ca-file", type=PATH, help="Trust this PEM certificate for a TLS source.")
@click.option("--insecure", is_flag=True, help="Accept any certificate from a TLS source.")
@click.option(
    "--overlay/--no-overlay", default=None, help="Write overlay.mp4; by default, for files."
)
@click.option(
    "--record",
    type=click.Choice(["objects", "always", "off"]),
    help="Which of a feed's video to keep; by default, that around moving objects.",
)
@click.option("--keep-days", type=float, metavar="DAYS", help="Delete recordings after so long.")
@click.option("--masks/--no-masks", default=None, help="Write masks; by default, for files.")
@click.option("--max-mb", type=click.FloatRange(min=0), help="Rotate results under this size.")
@click.option("--view", is_flag=True, help="Watch and control in a browser.")
@_view_options
@click.option("--mqtt", metavar="URL", help="Publish to mqtt://HOST:PORT.")
@click.option("--metrics", type=_PORT, metavar="PORT", help="Serve Prometheus metrics.")
@_run_options
def track(sources: tuple[str, ...], out: Path, zones: Path | None, **options: Any) -> int:
    """Track objects in SOURCE: a video, an image folder, a TIFF stack, a camera or a URL.

    Say where they are on the first frame with --mask, --box, --polygon or --point, let --auto or
    --detect find them, or pick them in a browser with --view. Several files go to OUT/NAME.
    """
    from contourflow.pipeline.launch import load_zones, make_launch
    from contourflow.pipeline.launch.model import VERSION

    run_options = {name: options.pop(name) for name in ("overwrite", "resume", "in_process")}
    table = {"version": VERSION, "out": out, "preset": options.pop("preset")}
    table |= _services(options) | {"settings": _settings(options)}
    if not all(sources):
        raise InputError("the source's name is empty")
    stream = _stream(options) | (load_zones(zones) if zones else {})
    tables = [table | {"streams": {"main": stream | {"source": each}}} for each in sources]
    if len(tables) == 1:
        _run_and_print(make_launch(tables[0], Path.cwd()), wait_for_camera=False, **run_options)
        return 0
    _require_posix()
    from contourflow.pipeline.supervision.batch import batch_of, run_batch

    return run_batch(batch_of(tables), run_options["overwrite"], run_options["resume"])


@click.command()
@click.argument("result", type=PATH)
@click.option("--source", help="Where the video or folder is now, if it has moved.")
@click.option("--detections", type=PATH, help="Where its detections file is now.")
@click.option("--detector", type=PATH, metavar="MODEL.onnx", help="Where its detector is now.")
@click.option("--shapes", type=PATH, metavar="MODEL", help="Where its shape model is now.")
@click.option("--stages", type=PATH, metavar="FOLDER", help="Where its custom stages are, if any.")
@_view_options
@click.option("--in-process", is_flag=True, help="One process, with the same masks.")
def edit(
    result: Path, source: str | None, stages: Path | None, in_process: bool, **options: Any
) -> None:
    """Open the result folder of a file in the page, and print its URL."""
    from contourflow.pipeline.coordinator.reopen import reopening_launch

    page = _given(host=options.pop("view_host"), port=options.pop("view_port"))
    launch = reopening_launch(result, page, source, stages, **_given(**options))
    _run_and_print(launch, resume=True, in_process=in_process)


@click.command()
@click.argument("launch_file", type=PATH)
@click.option("--host", help="Run only the processes that are placed on this host.")
@_run_options
def run(launch_file: Path, **options: Any) -> None:
    """Run the graph of a launch file on this machine, and restart whatever dies."""
    from contourflow.pipeline.launch import load_launch

    _run_and_print(load_launch(launch_file), **options)


@click.command()
@click.argument("name")
@click.argument("launch_file", type=PATH)
@click.option("--overwrite", is_flag=True, help="A coordinator starts over, and does not resume.")
def node(name: str, launch_file: Path, overwrite: bool) -> None:
    """Run one process of a launch file, for another machine or supervisor."""
    _require_posix()
    from contourflow.pipeline.launch import load_launch
    from contourflow.pipeline.supervision.run import run_node

    run_node(load_launch(launch_file), name, overwrite=overwrite)


def _require_posix() -> None:
    """Call before the supervisor is imported, which needs POSIX signals and sockets."""
    if not hasattr(signal, "SIGKILL"):
        raise InputError(
            "this command needs Linux or macOS: on Windows, run it in WSL or Docker, "
            "or use contourflow.Tracker from Python"
        )


def _run_and_print(launch: "Launch", **options: Any) -> None:
    _require_posix()
    from contourflow.pipeline.supervision.console import result_line
    from contourflow.pipeline.supervision.run import run_launch

    for stream, summary in run_launch(launch, **options).items():
        click.echo(result_line(summary, launch.out_of(stream)))


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _services(options: dict[str, Any]) -> dict[str, Any]:
    view = _given(host=options.pop("view_host"), port=options.pop("view_port"))
    url, port = options.pop("mqtt"), options.pop("metrics")
    return _given(
        view=view if options.pop("view") or view else None,
        mqtt=None if url is None else {"url": url},
        metrics=None if port is None else {"port": port},
    )


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    settings = {}
    for change in options.pop("changes"):
        key, equals, value = change.partition("=")
        if not equals:
            raise InputError(f"--set {change}: write it as KEY=VALUE")
        settings[key.strip()] = value.strip()
    model = options.pop("shapes")
    return settings | _given(**{"seed": options.pop("seed"), "shape.model": model and str(model)})


def _stream(options: dict[str, Any]) -> dict[str, Any]:
    masks = options.pop("mask")
    if len(masks) > 1:
        raise InputError("--mask is given twice: put every object in one mask, a label for each")
    later = [{"frame": frame, "mask": mask} for frame, mask in options.pop("mask_at")]
    return _given(mask=masks[0] if masks else None, later=later, **options)
