"""The commands that convert results: `export` and `report`."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contourflow.cli.options import PATH, together
from contourflow.errors import InputError

if TYPE_CHECKING:
    from contourflow.io.export.frames import SourceOptions

TABLES = ("objects", "movements", "counts", "csv")
FORMATS = (*TABLES, "coco", "yolo", "mot", "cvat", "cutout", "alpha", "clip")
_SOURCE_OPTIONS = ("source", "ca_file", "insecure")
# The formats that each option goes with.
_FORMATS_OF = {
    **dict.fromkeys(_SOURCE_OPTIONS, ("cutout", "alpha", "yolo", "coco --images")),
    **dict.fromkeys(["crop", "soft"], ("cutout",)),
    "interval": ("counts", "movements"),
    "speed_unit": ("objects",),
    "images": ("coco",),
    **dict.fromkeys(["id", "from", "to", "overlay"], ("clip",)),
    "every": ("yolo", "coco --images"),
}
_shared_options = together(
    click.option(
        "--out",
        type=click.Path(path_type=Path, allow_dash=True),
        help="Where to write, or - to print. By default under RESULT/export/.",
    ),
    click.option("--overwrite", is_flag=True, help="Replace what is at --out."),
    click.option("--source", help="The video's path if it has moved, or its URL."),
    click.option("--ca-file", type=PATH, help="Trust this PEM certificate for a TLS source."),
    click.option("--insecure", is_flag=True, help="Accept any certificate from a TLS source."),
    click.option(
        "--speed-unit",
        type=click.Choice(["m/s", "km/h", "mph", "cm/s"]),
        help="Where the ground is calibrated; m/s by default.",
    ),
)


@click.command()
@click.argument("result", type=PATH)
@click.option("--format", "form", type=click.Choice(FORMATS), required=True)
@_shared_options
@click.option("--interval", metavar="15m", help="To count by: 30s, 15m (the default), 1h, 1d.")
@click.option("--images", is_flag=True, help="For coco: a data set with images, as yolo is.")
@click.option("--every", type=click.IntRange(1), metavar="N", help="For a data set; 10 by default.")
@click.option("--crop", is_flag=True, help="For cutout: an image per object, cut to its box.")
@click.option("--soft", is_flag=True, help="For cutout: soft edges, as alpha has.")
@click.option("--id", type=click.IntRange(1), metavar="N", help="For clip: that object's.")
@click.option("--from", metavar="TIME", help="For clip: 2027-01-15T03:00, or a record's time.")
@click.option("--to", metavar="TIME", help="For clip: where it ends.")
@click.option("--overlay", is_flag=True, help="For clip: with outlines, zones and lines.")
def export(result: Path, form: str, out: Path | None, overwrite: bool, **options: Any) -> None:
    """Write results as tables, a data set, MOTChallenge text, cut-outs, or a recorded clip.

    RESULT is a result folder, or holds those of a batch or of several cameras.
    """
    from contourflow.io.export.data_set import DEFAULT_EVERY, write_data_set
    from contourflow.io.export.target import STANDARD_OUTPUT, choose_target
    from contourflow.io.output.layout import EXPORT_NAMES

    kind = "coco --images" if form == "coco" and options["images"] else form
    for name, formats in _FORMATS_OF.items():
        if options[name] and form not in formats and kind not in formats:
            option = "--" + name.replace("_", "-")
            raise InputError(f"{option} goes only with --format {' or '.join(formats)}")
    (folders, source), name = _streams(result, options), EXPORT_NAMES[kind.replace(" --", "-")]
    is_joined = kind in (*TABLES, "yolo", "coco --images") or folders == [result]
    if out == STANDARD_OUTPUT and not (kind in (*TABLES, "coco", "mot") and is_joined):
        raise InputError(f"{kind} writes no single text; say where it goes with --out")
    if form == "clip" and len(folders) > 1:
        raise InputError(f"a clip is of one camera; give its folder, as {folders[0]}")
    for folder in [result] if is_joined else folders:
        given = out if is_joined or form == "clip" else out and out / folder.name / name
        target = choose_target(folder, given, name, overwrite)
        if form == "clip":
            _write_clip(folder, target, options)
        elif form in TABLES:
            _write_table(form, folders, folders != [result], target, options)
        elif kind in ("yolo", "coco --images"):
            write_data_set(folders, target, form, options["every"] or DEFAULT_EVERY, source)
        else:
            _write_other(form, folder, target, given, overwrite, source, options)
        if target != STANDARD_OUTPUT:
            click.echo(target)


@click.command()
@click.argument("result", type=PATH)
@_shared_options
def report(result: Path, out: Path | None, overwrite: bool, **options: Any) -> None:
    """Write one HTML page: objects, their paths and speeds, counts, movements and stays."""
    from contourflow.io.export.target import STANDARD_OUTPUT, choose_target, text_target
    from contourflow.io.output.layout import EXPORT_NAMES
    from contourflow.io.output.reader import ResultFolder
    from contourflow.io.report.page import render_report

    folders, source = _streams(result, options)
    target = choose_target(result, out, EXPORT_NAMES["report"], overwrite)
    page = render_report(map(ResultFolder, folders), source, options["speed_unit"])
    with text_target(target) as file:
        file.write(page)
    if target != STANDARD_OUTPUT:
        click.echo(target)


def _streams(result: Path, options: dict[str, Any]) -> tuple[list[Path], "SourceOptions"]:
    from contourflow.io.export.frames import SourceOptions
    from contourflow.io.export.target import streams_in
    from contourflow.io.output.reader import ResultFolder

    folders = streams_in(result)
    if options["source"] and len(folders) > 1:
        raise InputError(f"--source names one video; give one stream's folder, as {folders[0]}")
    for folder in folders:
        ResultFolder(folder)  # It is checked before anything is written.
    return folders, SourceOptions(*(options[name] for name in _SOURCE_OPTIONS))


def _write_table(
    form: str, folders: list[Path], is_parent: bool, target: Path, options: dict[str, Any]
) -> None:
    from contourflow.io.export import counts, objects, tables
    from contourflow.io.export.target import text_target
    from contourflow.io.output.layout import stream_name
    from contourflow.io.output.reader import ResultFolder

    given, abouts = options["interval"], [ResultFolder(each).about for each in folders]
    interval_s = counts.DEFAULT_INTERVAL_S if given is None else counts.parse_interval(given)
    zones = (
        name for each in abouts for pair in objects.zone_columns(each).values() for name in pair
    )
    stream = ["stream"] if is_parent else []
    forms: dict[str, tuple[list[str], Callable[[ResultFolder], Iterator[tables.Row]]]] = {
        "objects": (
            [*objects.OBJECT_COLUMNS, *dict.fromkeys(zones)],
            partial(objects.object_rows, speed_unit=options["speed_unit"]),
        ),
        "movements": (
            [*objects.MOVEMENT_COLUMNS],
            partial(objects.movement_rows, interval_s=interval_s),
        ),
        "counts": ([*stream, *counts.COLUMNS], partial(counts.count_rows, interval_s=interval_s)),
        "csv": ([*stream, *tables.COLUMNS], tables.frame_rows),
    }
    columns, rows_of = forms[form]

    def rows() -> Iterator[tables.Row]:
        is_empty = True
        for folder in folders:
            cell = {"stream": tables.as_text(stream_name(folder))}
            for row in rows_of(ResultFolder(folder)):
                is_empty = False
                yield row | cell
        if is_empty and form in ("counts", "movements") and not any(e.places for e in abouts):
            raise InputError(
                f"{folders[0]}: has no zone or line to count at; draw one with `contourflow edit`"
            )

    with text_target(target) as file:
        tables.write_table(file, columns, rows())


def _write_clip(folder: Path, target: Path, options: dict[str, Any]) -> None:
    from contourflow.io.export.summaries import read_summaries
    from contourflow.io.export.target import drafted
    from contourflow.io.output.reader import ResultFolder
    from contourflow.io.recording.clip import Clip

    wanted, span = options["id"], [_seconds(options[name], name) for name in ("from", "to")]
    if wanted and span == [None, None]:
        summaries = read_summaries(ResultFolder(folder))
        if not (summary := next((each for each in summaries if each["id"] == wanted), None)):
            raise InputError(f"{folder}: has no object {wanted}; --format objects lists them")
        clip = Clip.of_object(folder, summary)
    elif wanted or span[0] is None or span[1] is None:
        raise InputError("for a clip, give either --id, or both --from and --to")
    elif span[0] >= span[1]:
        raise InputError("--to must be later than --from")
    else:
        clip = Clip(folder, span[0], span[1])
    with drafted(target) as draft:
        clip.write(draft, overlay=options["overlay"])


def _seconds(given: str | None, option: str) -> float | None:
    from contourflow.pipeline.launch.model import seconds_since_1970

    if given is None:
        return None
    with suppress(ValueError):
        if not math.isnan(float(given)):
            return float(given)
    try:
        return float(seconds_since_1970(given))
    except ValueError as error:
        raise InputError(f"--{option} {error}, or a record's time in seconds") from None


def _write_other(
    form: str,
    folder: Path,
    target: Path,
    out: Path | None,
    overwrite: bool,
    source: "SourceOptions",
    options: dict[str, Any],
) -> None:
    from contourflow.io.export.alpha import write_alpha
    from contourflow.io.export.coco import write_coco
    from contourflow.io.export.cutout import write_cutouts
    from contourflow.io.export.mot import write_cvat, write_mot, write_mot_labels
    from contourflow.io.export.target import STANDARD_OUTPUT, choose_target, text_target
    from contourflow.io.output.layout import EXPORT_NAMES
    from contourflow.io.output.reader import ResultFolder

    results = ResultFolder(folder)
    if form == "cutout":
        write_cutouts(results, target, source, options["crop"], options["soft"])
    elif form == "alpha":
        write_alpha(results, target, source)
    elif form == "cvat":
        write_cvat(results, target)
    else:
        with text_target(target) as file:
            (write_coco if form == "coco" else write_mot)(results, file)
            is_file = target != STANDARD_OUTPUT and (target.is_file() or not target.exists())
            if form == "mot" and is_file:
                beside = out and target.with_suffix(".labels.txt")
                beside = choose_target(folder, beside, EXPORT_NAMES["mot-labels"], overwrite)
                with text_target(beside) as labels:
                    write_mot_labels(results, labels)
