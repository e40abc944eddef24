"""Makes more cut-outs to train on: DETR finds objects, and SAM 2.1 outlines them."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import click
import cv2
import numpy as np
from tqdm import tqdm

from contourflow.algorithms.arrays import Box, Image
from contourflow.algorithms.window import View, Window
from contourflow.models.detection.base import START_SCORE, Detector, overlaps
from contourflow.models.detection.detr import Detr, detr_graphs
from contourflow.models.sam.network import load_sam
from contourflow.models.sam.prompts import SamPrompter

MIN_CONFIDENCE = 0.8
MAX_FRAME_FRACTION = 0.7  # A close-up has no surroundings to learn from.
FRAMES_PER_VIDEO = 40
SAME_PLACE_IOU = 0.7


def _stills(path: Path) -> Iterator[Image]:
    if path.suffix == ".jpg":
        yield cv2.imread(str(path))
        return
    reader = cv2.VideoCapture(str(path))
    count = int(reader.get(cv2.CAP_PROP_FRAME_COUNT))
    for index in range(0, count, max(count // FRAMES_PER_VIDEO, 25)):
        reader.set(cv2.CAP_PROP_POS_FRAMES, index)
        yield reader.read()[1]


def _objects(path: Path, detector: Detector) -> Iterator[tuple[Image, list[Box]]]:
    """What stays in its place in a video is given once."""
    seen = np.empty((0, 4))
    for image in _stills(path):
        found = detector.detect(image)
        sure = found.boxes[found.scores >= START_SCORE]
        new = [box for box in sure if not (overlaps(box, seen) > SAME_PLACE_IOU).any()]
        seen = np.vstack([seen, *new])
        yield image, [(*box[:2].tolist(), *(box[2:] - box[:2]).tolist()) for box in new]


def _labels(image: Image, boxes: list[Box], sam: SamPrompter) -> Image:
    labels = np.zeros(image.shape[:2], np.uint8)
    view = View(Window.over((0, 0, *labels.shape[::-1]), labels.size, finest_px=1.0), image)
    # Smaller objects are drawn over larger ones.
    for label, box in enumerate(sorted(boxes, key=lambda box: -box[2] * box[3]), 1):
        if box[2] * box[3] <= MAX_FRAME_FRACTION * labels.size:
            proposal = sam.from_box(view, box)
            if proposal.confidence >= MIN_CONFIDENCE:
                labels[proposal.mask.on(view.window) > 0] = label
    return labels


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def main(folder: Path, out: Path) -> None:
    """Copy the images in FOLDER to OUT, with model-labelled cut-outs of its photos and videos."""
    for path in folder.glob("*/*"):
        (out / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, out / path.relative_to(folder))
    detector, sam = Detr(detr_graphs(None)), SamPrompter(load_sam())
    sources = sorted([*folder.glob("photos/*.jpg"), *folder.glob("videos/*.mp4")])
    for path in tqdm(sources, unit="file", disable=None):
        for index, (image, boxes) in enumerate(_objects(path, detector)):
            if (labels := _labels(image, boxes, sam)).any():
                cv2.imwrite(str(out / f"cutouts/{path.stem}-{index}.jpg"), image)
                cv2.imwrite(str(out / f"cutouts/{path.stem}-{index}.png"), labels)


if __name__ == "__main__":
    main()
