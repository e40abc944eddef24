"""Scores against the ground truth: region overlap J, boundary measure F and common area rate AR.

J and F are those of the DAVIS benchmark (Perazzi et al., 2016); AR is from Hu et al. (2013),
section VIII-B.
"""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Mask
from contourflow.errors import InputError
from contourflow.io.images import open_image
from contourflow.io.prompts.masks import VOID_LABEL, has_void, is_numbered, read_labels
from contourflow.io.sources.image_sequence import list_images

BOUNDARY_TOLERANCE = 0.008  # Of the frame's diagonal.
ALL_OBJECTS = 0  # In place of a label.


class Scores(NamedTuple):
    J: float
    F: float
    AR: float  # NaN where the ground truth is empty.


def region_overlap(truth: Mask, predicted: Mask) -> float:
    """J: intersection over union. Two empty masks agree."""
    either = np.count_nonzero(truth | predicted)
    return int(np.count_nonzero(truth & predicted)) / int(either) if either else 1.0


def common_area_rate(truth: Mask, predicted: Mask) -> float:
    """AR: the common area less the areas missed and added, as a fraction of the true area."""
    area = int(np.count_nonzero(truth))
    common, wrong = np.count_nonzero(truth & predicted), np.count_nonzero(truth ^ predicted)
    return int(common - wrong) / area if area else math.nan


def boundary_measure(truth: Mask, predicted: Mask) -> float:
    """F: the harmonic mean of the fractions of each boundary that lie near the other."""
    tolerance_px = math.ceil(BOUNDARY_TOLERANCE * math.hypot(*truth.shape))
    x, y, width, height = cv2.boundingRect((truth | predicted).astype(np.uint8))
    around = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
    edges = _edge(truth[around]), _edge(predicted[around])
    if not (edges[0].any() and edges[1].any()):
        return float(edges[0].any() == edges[1].any())
    fractions = []
    for edge, other in (edges, edges[::-1]):
        gap = cv2.distanceTransform((~other).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        fractions.append(float(np.mean(gap[edge] <= tolerance_px + 1e-3)))
    return 2 * math.prod(fractions) / sum(fractions) if any(fractions) else 0.0


def _edge(mask: Mask) -> Mask:
    """Pixels whose square with the right and lower neighbours is not all alike."""
    square = np.ones((2, 2), np.uint8)
    steps = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_GRADIENT, square, anchor=(0, 0))
    return steps > 0


def score_masks(truth: Mask, predicted: Mask) -> Scores:
    measures = region_overlap, boundary_measure, common_area_rate
    return Scores(*(measure(truth, predicted) for measure in measures))


def mean_scores(scores: Iterable[Scores]) -> Scores:
    """Undefined values are left out."""
    columns = np.array(list(scores)).T
    defined = [column[~np.isnan(column)] for column in columns]
    return Scores(*(float(each.mean()) if each.size else math.nan for each in defined))


def read_truth(path: Path) -> Array:
    """The stored values of a grey or palette mask, or the ids of a coloured one. Void is 0."""
    with open_image(path) as image:
        void = has_void(image)
    labels = _stored_labels(path)
    return labels * (labels != VOID_LABEL) if void else labels


def _stored_labels(path: Path) -> Array:
    with open_image(path) as image:
        pixels = np.asarray(image)
    return pixels if pixels.ndim == 2 else read_labels(path)


def _is_numbered(path: Path) -> bool:
    with open_image(path) as image:
        return is_numbered(image)


def mask_files(folder: Path) -> list[Path]:
    return [path for path in list_images(folder) if path.suffix.lower() == ".png"]


def score_frames(truth: Path, result: Path, every: int = 1) -> Iterator[Scores]:
    """One sequence's frames, with all objects taken as one."""
    return (frame[ALL_OBJECTS] for frame in _score_labels(truth, result, every, per_object=False))


def _score_labels(
    truth: Path, result: Path, every: int, per_object: bool
) -> Iterator[dict[int, Scores]]:
    """Each frame but the first and last, as in DAVIS. A missing mask is empty."""
    paths = mask_files(truth)
    if not paths[every:-1:every]:
        raise InputError(
            f"{truth}: holds {len(paths)} PNG masks, and the first and last are not scored"
        )
    result = result / "masks" if (result / "masks").is_dir() else result
    first = _stored_labels(paths[0])
    # Decided for the sequence: a frame whose objects are hidden may hold nothing but void.
    with_void = any(map(_is_numbered, paths))
    labels = [int(n) for n in np.unique(first) if n and not (with_void and n == VOID_LABEL)]
    if per_object and not labels:
        raise InputError(f"{paths[0]}: the first mask is empty, so it names no object to score")
    for path in paths[every:-1:every]:
        wanted, other = _stored_labels(path), result / path.name
        predicted = _stored_labels(other) if other.exists() else np.zeros_like(wanted)
        if predicted.shape != wanted.shape:
            sizes = [f"{each.shape[1]}x{each.shape[0]}" for each in (predicted, wanted)]
            raise InputError(f"{other}: its size is {sizes[0]}, but the truth's is {sizes[1]}")
        if with_void:
            scored = wanted != VOID_LABEL
            wanted, predicted = wanted * scored, predicted * scored
        if not per_object:
            yield {ALL_OBJECTS: score_masks(wanted != 0, predicted != 0)}
        elif labels == [255]:  # Black and white, which as a prompt is object 1.
            yield {1: score_masks(wanted == 255, (predicted == 1) | (predicted == 255))}
        else:
            yield {label: score_masks(wanted == label, predicted == label) for label in labels}


def score_folders(
    truth: Path, result: Path, every: int = 1, per_object: bool = False
) -> dict[str, dict[int, Scores]]:
    """Mean scores by sequence, and then by label or under `ALL_OBJECTS`.

    `truth` holds a folder of masks for each sequence, or is one such folder.
    """
    for folder in (truth, result):
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
    folders = [] if mask_files(truth) else sorted(truth.glob("[!.]*"))
    pairs = {each.name: (each, result / each.name) for each in folders if each.is_dir()}
    pairs = pairs or {truth.absolute().name: (truth, result)}
    scores = {}
    for name, (wanted, predicted) in pairs.items():
        frames = list(_score_labels(wanted, predicted, every, per_object))
        scores[name] = {label: mean_scores(each[label] for each in frames) for label in frames[0]}
    if not any(_shares_names(*pair) for pair in pairs.values()):
        wanted, predicted = next(iter(pairs.values()))
        example = predicted / "masks" / mask_files(wanted)[0].name
        raise InputError(f"{result}: holds no mask named as the truth's are, such as {example}")
    return scores


def _shares_names(truth: Path, result: Path) -> bool:
    names = [path.name for path in mask_files(truth)]
    return any((folder / name).exists() for name in names for folder in (result, result / "masks"))
