"""The interface between the level-set stage and the segmenters."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from contourflow.algorithms.arrays import Affine, FloatMap, Image, Mask
from contourflow.algorithms.geometry.search_window import PADDING_FRACTION
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window

Model = TypeVar("Model")


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """What a segmenter sees of one object on one frame."""

    window: Window  # The grid of the logits.
    pixels: Image  # This frame, on `window.refined(detail)`.
    before: Image  # The frame on which the object was last seen, moved by `motion`, likewise.
    motion: Affine  # The predicted motion since then, in frame coordinates.
    predicted: FloatMap  # The last visible contour's φ, moved likewise, on `window`.
    restored: FloatMap | None  # The same with hidden parts, if the shape prior restored any.
    in_frame: Mask
    rng: Callable[[], np.random.Generator]  # Seeding is slow, and most segmenters never need it.
    guessed: bool = False  # At a start: `predicted` came from a prompt, which `restored` holds.
    keyframe: Any = None  # What the keyframe stage says of it, if the graph has one.


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    """A segmenter's output for one observation."""

    logits: FloatMap  # Object against background, per cell of the observation's window.
    initial: FloatMap  # The φ that evolution starts from, on the same window.
    cache: Any = None  # Whatever else the segmenter wants back in `evolve` and `learn`.
    # If flow was measured: the log of how much better the object's motion explains each cell's flow
    # than the background's does.
    motion_ratio: FloatMap | None = None


class Segmenter(ABC, Generic[Model]):
    """Stateless: all that it knows of an object is in a portable, immutable model."""

    cells = 120 * 120  # In a window, about.
    detail = 1.0  # Pixels of an observation per cell, a side.
    finest_px = 0.0  # Cells are never smaller.
    padding = PADDING_FRACTION  # Of the object's size, on each side of its box.
    ranks_hypotheses = False  # Whether its confidence can tell the better of two places.

    @abstractmethod
    def start(self, observation: Observation) -> Model:
        """Learn the object that `observation.predicted` outlines."""

    @abstractmethod
    def predict(self, model: Model, observation: Observation) -> Prediction:
        """Score each cell."""

    @abstractmethod
    def evolve(self, observation: Observation, prediction: Prediction) -> Outline:
        """Move the contour. Other objects have lowered the log-odds where they are stronger."""

    @abstractmethod
    def confidence(
        self, model: Model, observation: Observation, prediction: Prediction, inside: Mask
    ) -> float:
        """From 0 to 1: how likely it is that the cells `inside` are the object."""

    @abstractmethod
    def learn(
        self,
        model: Model,
        observation: Observation,
        prediction: Prediction,
        inside: Mask,
        trusted: bool,
    ) -> Model:
        """The model for the next frame. Appearance must stay as it is unless `trusted`."""
