"""`contourflow shapes learn`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from contourflow.cli.options import PATH
from contourflow.errors import InputError

if TYPE_CHECKING:
    from contourflow.algorithms.outline import Outline

MIN_MASKS, MAX_MASKS = 2, 2000
KEPT_CELLS = 128 * 128  # Of each mask: far more than a model resolves, and little memory.


@click.group("shapes")
def command() -> None:
    """Shape models, which restore the hidden parts of an object."""


@command.command()
@click.argument("masks", type=PATH)
@click.option(
    "--out",
    required=True,
    type=PATH,
    metavar="MODEL",
    help="The model's file. Its plot goes to MODEL.png.",
)
@click.option(
    "--object",
    "label",
    type=click.IntRange(min=1),
    help="The id to learn, where masks hold several.",
)
@click.option("--start", type=click.IntRange(min=0), default=0, help="Skip this many masks.")
@click.option("--frames", type=click.IntRange(min=1), help="Use at most this many masks.")
@click.option("--overwrite", is_flag=True, help="Replace MODEL and its plot.")
def learn(
    masks: Path, out: Path, label: int | None, start: int, frames: int | None, overwrite: bool
) -> None:
    """Learn an object's shapes, for `track --shapes MODEL`.

    MASKS is a folder with a mask for each of a run of frames in which the object is in full view,
    or the folder of a run's results.
    """
    import cv2

    from contourflow.algorithms.shape.model_file import encode_shape_model
    from contourflow.algorithms.shape.training import train
    from contourflow.io.output.layout import write_whole
    from contourflow.io.shape_model_plot import draw_model
    from contourflow.pipeline.executors.local import one_thread

    plot = Path(f"{out}.png")
    for path in (out, plot):
        if path.is_dir():
            raise InputError(f"{path} is a folder: give --out the name of a file")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists: choose another --out, or give --overwrite")
    outlines = _read_outlines(masks, slice(start, frames and start + frames), label)
    with one_thread():
        model = train(outlines)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, encode_shape_model(model))
    write_whole(plot, cv2.imencode(".png", draw_model(model))[1].tobytes())
    period = f"repeating every {model.period} frames" if model.period else "not periodic"
    counts = f"shapes {len(outlines)}, components {len(model.subspace.basis)}"
    click.echo(f"Learned: {counts}, modes {len(model.modes.rates)}; {period}.")
    click.echo(f"Model:   {out}\nPlot:    {plot}")


def _read_outlines(folder: Path, chosen: slice, label: int | None) -> list["Outline"]:
    import numpy as np
    from tqdm import tqdm

    from contourflow.algorithms.outline import Outline
    from contourflow.algorithms.window import Window
    from contourflow.io.prompts.masks import read_labels
    from contourflow.io.sources.image_sequence import list_images

    if not folder.is_dir():
        raise InputError(f"{folder}: {'not a' if folder.exists() else 'no such'} folder of masks")
    paths = list_images(folder / "masks" if (folder / "masks").is_dir() else folder)[chosen]
    if len(paths) > MAX_MASKS:
        raise InputError(
            f"{folder}: {len(paths)} masks are past the limit of {MAX_MASKS}: "
            "choose a run of them with --start and --frames"
        )
    outlines = []
    for path in tqdm(paths, unit="mask", leave=False, disable=None):
        labels = read_labels(path)
        inside = labels == label if label else labels > 0
        if len(ids := np.unique(labels[inside]).tolist()) > 1:
            raise InputError(f"{path} holds objects {ids}: choose one with --object")
        if ids:
            exact = Outline.of_mask(inside)
            window = Window.over(exact.window.box, KEPT_CELLS, finest_px=exact.window.cell_px)
            coarse = Outline(window, exact.on(window))
            outlines.append(coarse if coarse.area_px2 else exact)
    if len(outlines) < MIN_MASKS:
        what = f"object {label}" if label else "an object"
        raise InputError(
            f"{folder}: {len(outlines)} of the {len(paths)} masks read hold {what}, "
            f"and a model needs at least {MIN_MASKS}"
        )
    return outlines
