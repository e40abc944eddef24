"""The commands that convert results: `export` and `report`."""

from pathlib import Path

import click

from contourflow.cli.options import PATH, together
from contourflow.errors import InputError

FORMATS = ("csv", "coco", "mot", "cutout")
_output_options = together(
    click.option(
        "--out",
        type=click.Path(path_type=Path, allow_dash=True),
        help="Where to write, or - to print. By default under RESULT/export/.",
    ),
    click.option("--overwrite", is_flag=True, help="Replace what is at --out."),
)


@click.command()
@click.argument("result", type=PATH)
@click.option("--format", "form", type=click.Choice(FORMATS), required=True)
@_output_options
@click.option("--source", help="For cutout: where the video is, if it has moved.")
@click.option("--crop", is_flag=True, help="For cutout: an image per object, cut to its box.")
def export(
    result: Path, form: str, out: Path | None, overwrite: bool, source: str | None, crop: bool
) -> None:
    """Write a result folder as CSV, COCO, MOTChallenge text or transparent images."""
    from contourflow.io.export.coco import write_coco
    from contourflow.io.export.cutout import write_cutouts
    from contourflow.io.export.tables import write_csv, write_mot
    from contourflow.io.export.target import STANDARD_OUTPUT, choose_target, text_target
    from contourflow.io.output.layout import EXPORT_NAMES
    from contourflow.io.output.reader import ResultFolder

    results = ResultFolder(result)
    target = choose_target(results, out, EXPORT_NAMES[form], overwrite)
    if form == "cutout":
        if target == STANDARD_OUTPUT:
            raise InputError("cutout writes a folder of images; name one with --out")
        write_cutouts(results, target, results.source_file(source), crop)
    elif source or crop:
        raise InputError("--source and --crop go only with --format cutout")
    else:
        with text_target(target) as file:
            {"csv": write_csv, "coco": write_coco, "mot": write_mot}[form](results, file)
    if target != STANDARD_OUTPUT:
        click.echo(target)


@click.command()
@click.argument("result", type=PATH)
@_output_options
@click.option("--source", help="Where the video is, if it has moved.")
def report(result: Path, out: Path | None, overwrite: bool, source: str | None) -> None:
    """Write one HTML page: trajectories, area and confidence over time, and outlined frames."""
    from contourflow.io.export.target import STANDARD_OUTPUT, choose_target, text_target
    from contourflow.io.output.layout import EXPORT_NAMES
    from contourflow.io.output.reader import ResultFolder
    from contourflow.io.report.page import render_report

    results = ResultFolder(result)
    target = choose_target(results, out, EXPORT_NAMES["report"], overwrite)
    page = render_report(results, source)
    with text_target(target) as file:
        file.write(page)
    if target != STANDARD_OUTPUT:
        click.echo(target)
