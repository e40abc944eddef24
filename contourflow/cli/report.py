"""`contourflow report`."""

from pathlib import Path

import click

from contourflow.cli.options import PATH


@click.command("report")
@click.argument("result", type=PATH)
@click.option(
    "--out",
    type=click.Path(path_type=Path, allow_dash=True),
    help="The HTML file, or - to print it. By default RESULT/export/report.html.",
)
@click.option("--overwrite", is_flag=True, help="Replace what is at --out.")
@click.option("--source", help="Where the video is, if it has moved.")
def command(result: Path, out: Path | None, overwrite: bool, source: str | None) -> None:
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
