"""Runs SAM's graphs: arrays in, arrays out."""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.models.cache import Pretrained, Weights, cached_graphs
from contourflow.models.sam.embeddings import (
    CHANNELS,
    MAX_POINTER_AGE,
    MEMORY_CHANNELS,
    Embeddings,
    rotations,
    sine_positions,
)
from contourflow.models.sam.memory import MemoryEntry, SamMemory
from contourflow.models.session import Session, require_onnxruntime

SAM = Pretrained(
    repository="facebook/sam2.1-hiera-tiny",
    revision="de431c4043854a71d8101e17995dfe596bf101a5",
    sha256="48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    extra="accurate",
    folder_setting="levelset.backbone",
)
# Raise the number whenever the graphs change.
GRAPHS_NAME = "sam2-v1"
# Widths of the encoder's attention windows, in tokens of 16 px. The first is the published one.
ATTENTION_WINDOWS = (14, 12, 10)
MASK_STRIDE_PX = 4


class Label(IntEnum):
    """What a point of a prompt marks."""

    BACKGROUND = 0
    OBJECT = 1
    TOP_LEFT = 2
    BOTTOM_RIGHT = 3


Point = tuple[float, float, Label]  # x and y as fractions of the image's width and height.


class Features(NamedTuple):
    """An encoded image, as rows × columns × channels."""

    fine: Array  # Stride 4.
    middle: Array  # Stride 8.
    coarse: Array  # Stride 16.


class Candidate(NamedTuple):
    """One of the decoder's masks."""

    logits: Array  # At stride 4, positive on the object.
    iou: float  # SAM's estimate of this mask's IoU.
    presence: float  # The logit that the object is visible at all.
    pointer: Array


class Sam:
    """The decoder gives four candidates. The first is for prompts that leave no doubt. The other
    three are for a single click and for tracking, and tend to be a subpart, a part and the whole.
    """

    def __init__(self, graphs: Path) -> None:
        self._embeddings = Embeddings(graphs / "embeddings.npz")
        self._image_encoder = Session(graphs / "image_encoder.onnx")
        self._mask_prompt_encoder = Session(graphs / "mask_prompt_encoder.onnx")
        self._mask_decoder = Session(graphs / "mask_decoder.onnx")
        self._memory_encoder = Session(graphs / "memory_encoder.onnx")
        self._memory_attention = Session(graphs / "memory_attention.onnx")

    def encode(self, image: Image) -> Features:
        """`image` is BGR, and its sides are both multiples of 224, of 192 or of 160 px."""
        window = next(n for n in ATTENTION_WINDOWS if math.gcd(*image.shape[:2]) % (16 * n) == 0)
        grid = (image.shape[0] // MASK_STRIDE_PX, image.shape[1] // MASK_STRIDE_PX)
        pixels = np.stack(cv2.split(image)[::-1])
        inputs = {"pixels": pixels, "positions": self._embeddings.patches(grid)}
        return Features(**self._image_encoder(inputs | {"window": np.array([window], np.int64)}))

    def segment(
        self, features: Features, points: Sequence[Point], logits: Array | None = None
    ) -> list[Candidate]:
        """Answer a prompt. `logits` are an earlier answer's, which the points correct."""
        return self._decode(features, features.coarse + self._embeddings.no_memory, points, logits)

    def track(
        self, features: Features, memory: SamMemory, points: Sequence[Point] = ()
    ) -> list[Candidate]:
        """Find the object that `memory` holds."""
        grid = features.coarse.shape[:2]
        cells = features.coarse.reshape(-1, CHANNELS) + 0.1 * sine_positions(grid, CHANNELS)
        cos, sin = rotations(grid)
        inputs = {"features": cells[None], "cos": cos, "sin": sin} | self._memory_inputs(memory)
        conditioned = self._memory_attention(inputs)["conditioned"]
        return self._decode(features, conditioned.reshape(features.coarse.shape), points, None)

    def remember(self, features: Features, candidate: Candidate) -> MemoryEntry:
        """The memory of a mask that SAM found."""
        logits = cv2.resize(candidate.logits, None, fx=MASK_STRIDE_PX, fy=MASK_STRIDE_PX)
        return self._entry(features, 0.5 + 0.5 * np.tanh(0.5 * logits), candidate.pointer)

    def remember_mask(self, features: Features, mask: Array) -> MemoryEntry:
        """The memory of a mask that is given, at the image's size."""
        probability = mask.astype(np.float32)
        prompt = self._embeddings.mask_logits(probability)
        found = best_rated(self._decode(features, features.coarse, (), prompt))
        pointer = found.pointer if found.presence > 0 else self._embeddings.no_object
        return self._entry(features, probability, pointer)

    def _entry(self, features: Features, probability: Array, pointer: Array) -> MemoryEntry:
        inputs = {"coarse": features.coarse, "probability": probability}
        return MemoryEntry(self._memory_encoder(inputs)["memory"].astype(np.float16), pointer)

    def _decode(
        self, features: Features, coarse: Array, points: Sequence[Point], logits: Array | None
    ) -> list[Candidate]:
        dense = self._embeddings.no_mask
        if logits is not None:
            dense = self._mask_prompt_encoder({"logits": logits[..., None]})["embedding"]
        table = np.array(points, np.float64).reshape(-1, 3)
        found = self._mask_decoder(
            {
                "fine": features.fine,
                "middle": features.middle,
                "coarse": coarse + dense,
                "positions": self._embeddings.cells(coarse.shape[:2]),
                "points": self._embeddings.points(table[:, :2], table[:, 2].astype(int)),
            }
        )
        presence = found["presence"].item()
        masks = zip(found["logits"], found["ious"][0], found["pointers"], strict=True)
        return [Candidate(each, float(iou), presence, pointer) for each, iou, pointer in masks]

    def _memory_inputs(self, memory: SamMemory) -> dict[str, Array]:
        parts = []
        for age, features in enumerate((memory.first.features, *memory.recent)):
            grid = features.shape[:2]
            positions = sine_positions(grid, MEMORY_CHANNELS) + self._embeddings.memory_age(age)
            parts.append((features.reshape(-1, MEMORY_CHANNELS), positions, *rotations(grid)))
        # Each pointer is split into entries of the memory's width, and is not rotated.
        count = len(memory.pointers)
        ages = np.array([min(count + 1, MAX_POINTER_AGE), *range(1, count + 1)])
        pointers = np.reshape([memory.first.pointer, *memory.pointers], (-1, MEMORY_CHANNELS))
        positions = self._embeddings.pointer_ages(ages).repeat(CHANNELS // MEMORY_CHANNELS, axis=0)
        shape = (len(pointers), CHANNELS)
        parts.append((pointers, positions, np.ones(shape), np.zeros(shape)))
        entries, positions, cos, sin = (
            np.concatenate(column, dtype=np.float32) for column in zip(*parts, strict=True)
        )
        return {
            "memory": entries[None],
            "memory_positions": positions[None],
            "memory_cos": cos,
            "memory_sin": sin,
        }


def best_rated(candidates: Sequence[Candidate]) -> Candidate:
    """Of the three candidates for a single click or for tracking."""
    return max(candidates[1:], key=lambda candidate: candidate.iou)


def sam_graphs(folder: str | None = None) -> Path:
    """The graphs' directory. On first use they are built from `folder`, or from a download."""
    require_onnxruntime()
    return cached_graphs(SAM, GRAPHS_NAME, _build, None if folder is None else Path(folder))


@cache
def load_sam(folder: str | None = None) -> Sam:
    """One copy for all the stages of a process."""
    return Sam(sam_graphs(folder))


def _build(weights: Weights, directory: Path) -> None:
    # Late: only building needs the onnx package.
    from contourflow.models.sam.graphs import write_graphs

    write_graphs(weights, directory)
