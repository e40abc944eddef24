"""`contourflow track`."""

from pathlib import Path
from typing import Any

import click

from contourflow.cli.options import PATH, Numbers, run_and_tell, run_options
from contourflow.errors import InputError

_FROM_0, _FROM_1, _PORT = click.IntRange(min=0), click.IntRange(min=1), click.IntRange(0, 65535)


@click.command("track")
@click.argument("source")
@click.option("--out", type=PATH, required=True, help="The folder for results.")
@click.option("--mask", type=PATH, multiple=True, help="A picture with a label for each object.")
@click.option("--box", type=Numbers(), multiple=True, metavar="X,Y,W,H", help="One object.")
@click.option("--polygon", type=Numbers(), multiple=True, metavar="X,Y,X,Y,…", help="One object.")
@click.option("--point", type=Numbers(), multiple=True, metavar="X,Y", help="One object.")
@click.option("--auto", is_flag=True, help="Start objects that move.")
@click.option("--annotations", type=PATH, help="Polygons from LabelMe or COCO JSON.")
@click.option("--detections", type=PATH, help="A detector's boxes, as MOTChallenge text.")
@click.option("--min-score", type=float, help="Pass over detections that score less.")
@click.option(
    "--mask-at",
    type=(_FROM_0, PATH),
    multiple=True,
    metavar="FRAME FILE",
    help="A later mask, which corrects or starts objects.",
)
@click.option("--preset", default="default", help="default, accurate, hu2013 or damlsm.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a setting.")
@click.option("--shapes", type=PATH, metavar="MODEL", help="A model from `shapes learn`.")
@click.option("--seed", type=int, help="Seeds every random draw.")
@click.option("--start", type=_FROM_0, metavar="N", help="Begin at this frame, from 0.")
@click.option("--frames", type=_FROM_1, metavar="N", help="Stop after tracking so many frames.")
@click.option("--every", type=_FROM_1, metavar="N", help="Track every Nth frame.")
@click.option("--live", is_flag=True, help="Pace a file as a camera, and drop late frames.")
@click.option("--ca-file", type=PATH, help="Trust this PEM certificate for a TLS source.")
@click.option("--insecure", is_flag=True, help="Accept any certificate from a TLS source.")
@click.option("--overlay/--no-overlay", default=True, help="Write overlay.mp4.")
@click.option("--masks/--no-masks", default=None, help="Write masks; by default, for files.")
@click.option("--max-mb", type=click.FloatRange(min=0), help="Rotate results under this size.")
@click.option("--view", is_flag=True, help="Watch and steer in a browser.")
@click.option("--view-host", metavar="ADDRESS", help="Where the page listens; loopback by default.")
@click.option("--view-port", type=_PORT, metavar="PORT", help="The page's port.")
@click.option("--mqtt", metavar="URL", help="Publish to mqtt://HOST:PORT.")
@click.option("--metrics", type=_PORT, metavar="PORT", help="Serve Prometheus metrics.")
@run_options
def command(source: str, out: Path, **options: Any) -> None:
    """Track objects in SOURCE: a video, an image folder, a TIFF stack, a camera or a URL.

    Say where they are on the first frame with --mask, --box, --polygon or --point, let --auto
    find them, or pick them in a browser with --view.
    """
    from contourflow.pipeline.launch.model import VERSION, make_launch

    how = {name: options.pop(name) for name in ("overwrite", "resume", "in_process")}
    table = {"version": VERSION, "out": out, "preset": options.pop("preset")}
    table |= _services(options) | {"settings": _settings(options)}
    table["streams"] = {"main": _stream(source, options)}
    run_and_tell(make_launch(table, Path.cwd()), wait_for_camera=False, **how)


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


def _stream(source: str, options: dict[str, Any]) -> dict[str, Any]:
    masks = options.pop("mask")
    if len(masks) > 1:
        raise InputError("--mask is given twice: put every object in one mask, a label for each")
    if not source:
        raise InputError("the source's name is empty")
    later = [{"frame": frame, "mask": mask} for frame, mask in options.pop("mask_at")]
    return _given(source=source, mask=masks[0] if masks else None, later=later, **options)
