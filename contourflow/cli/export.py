"""The commands that convert results: `export` and `report`."""

from pathlib import Path
from typing import Any

import click

from contourflow.cli.options import PATH, together
from contourflow.errors import InputError

FORMATS = ("csv", "counts", "coco", "mot", "cvat", "cutout", "alpha")
# The formats that each option goes with.
_FORMATS_OF = {
    **dict.fromkeys(["source", "ca_file", "insecure"], ("cutout", "alpha")),
    **dict.fromkeys(["crop", "soft"], ("cutout",)),
    "interval": ("counts",),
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
)


@click.command()
@click.argument("result", type=PATH)
@click.option("--format", "form", type=click.Choice(FORMATS), required=True)
@_shared_options
@click.option("--interval", metavar="15m", help="For counts: as in 30s, 15m (the default), 1h, 1d.")
@click.option("--crop", is_flag=True, help="For cutout: an image per object, cut to its box.")
@click.option("--soft", is_flag=True, help="For cutout: soft edges, as alpha has.")
def export(result: Path, form: str, out: Path | None, overwrite: bool, **options: Any) -> None:
    """Write a result folder as tables, COCO, MOTChallenge text, or transparent images or video."""
    from contourflow.io.export.alpha import write_alpha
    from contourflow.io.export.coco import write_coco
    from contourflow.io.export.counts import DEFAULT_INTERVAL_S, parse_interval, write_counts
    from contourflow.io.export.cutout import write_cutouts
    from contourflow.io.export.frames import SourceOptions
    from contourflow.io.export.mot import write_cvat, write_mot, write_mot_labels
    from contourflow.io.export.tables import write_csv
    from contourflow.io.export.target import STANDARD_OUTPUT, choose_target, text_target
    from contourflow.io.output.layout import EXPORT_NAMES
    from contourflow.io.output.reader import ResultFolder

    for name, formats in _FORMATS_OF.items():
        if options[name] and form not in formats:
            option = "--" + name.replace("_", "-")
            raise InputError(f"{option} goes only with --format {' or '.join(formats)}")
    results = ResultFolder(result)
    target = choose_target(results, out, EXPORT_NAMES[form], overwrite)
    source = SourceOptions(options["source"], options["ca_file"], options["insecure"])
    if form in ("cutout", "alpha", "cvat") and target == STANDARD_OUTPUT:
        raise InputError(f"{form} writes no text; say where it goes with --out")
    if form == "cutout":
        write_cutouts(results, target, source, options["crop"], options["soft"])
    elif form == "alpha":
        write_alpha(results, target, source)
    elif form == "cvat":
        write_cvat(results, target)
    elif form == "counts":
        given = options["interval"]
        interval_s = DEFAULT_INTERVAL_S if given is None else parse_interval(given)
        with text_target(target) as file:
            write_counts(results, file, interval_s)
    else:
        with text_target(target) as file:
            {"csv": write_csv, "coco": write_coco, "mot": write_mot}[form](results, file)
            is_file = target != STANDARD_OUTPUT and (target.is_file() or not target.exists())
            if form == "mot" and is_file:
                beside = out and target.with_suffix(".labels.txt")
                beside = choose_target(results, beside, EXPORT_NAMES["mot-labels"], overwrite)
                with text_target(beside) as labels:
                    write_mot_labels(results, labels)
    if target != STANDARD_OUTPUT:
        click.echo(target)


@click.command()
@click.argument("result", type=PATH)
@_shared_options
def report(result: Path, out: Path | None, overwrite: bool, **options: Any) -> None:
    """Write one HTML page: objects, their paths, a heat map, counts over time, and stays."""
    from contourflow.io.export.frames import SourceOptions
    from contourflow.io.export.target import STANDARD_OUTPUT, choose_target, text_target
    from contourflow.io.output.layout import EXPORT_NAMES
    from contourflow.io.output.reader import ResultFolder
    from contourflow.io.report.page import render_report

    results = ResultFolder(result)
    target = choose_target(results, out, EXPORT_NAMES["report"], overwrite)
    source = SourceOptions(options["source"], options["ca_file"], options["insecure"])
    page = render_report(results, source)
    with text_target(target) as file:
        file.write(page)
    if target != STANDARD_OUTPUT:
        click.echo(target)
