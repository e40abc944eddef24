"""The interface between the search stage and the search methods."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.incremental_pca import Subspace
from contourflow.algorithms.motion.appearance import Template
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window

MAX_CELLS = 20_000
MIN_CELLS_ACROSS = 9  # Of the template; with fewer, anything matches.


@portable
class SearchRequest:
    """All that is needed to find one object."""

    id: int
    template: Template  # On the previous frame or, if lost, on the frame of the track's outline.
    subspace: Subspace
    expected: Array  # The predicted shift of the template, in pixels.
    frame_size: tuple[int, int]
    lost: bool
    others: Array  # The boxes of the other objects in view, as (n, 4), on the previous frame.
    elapsed: int = 1  # Source frames since the previous processed one.
    whole: bool = True  # False if the template shows only a part of the object.

    def window(self, frame_index: int) -> Window:
        """The whole frame or, for a very small object, as much of it as the budget covers."""
        _, _, template_width, template_height = self.template.window.box
        extent = np.add(self.frame_size, (template_width, template_height))
        cell_px = min(
            math.sqrt(extent.prod() / MAX_CELLS), self.template.size_px / MIN_CELLS_ACROSS
        )
        cell_px = max(cell_px, self.template.window.cell_px)
        covered = extent * min(cell_px * math.sqrt(MAX_CELLS / extent.prod()), 1)
        origin = np.array([template_width, template_height]) / -2
        corner = self.template.centre + self.expected - covered / 2
        if self.lost and frame_index % 2:
            # Odd frames go through overlapping tiles that cover the frame.
            tiles = math.ceil(1.2 * extent[0] / covered[0])
            place = np.array(divmod(frame_index // 2 % tiles**2, tiles)) / (tiles - 1)
            corner = origin + place * (extent - covered)
        x, y = np.clip(corner, origin, origin + extent - covered).tolist()
        columns, rows = np.ceil(covered / cell_px).astype(int).tolist()
        return Window(x, y, cell_px, columns, rows)


@dataclass(frozen=True, slots=True, eq=False)
class SearchResult:
    pose: Array  # From the template to this frame, about the template's centre.
    match: float
    accepted: bool  # Whether it should replace the prediction.


class GlobalSearch(ABC):
    """Stateless."""

    # Whether predictions are improved by a local match, which this method would otherwise find.
    refines_predictions = False

    def __init__(self, particles: int) -> None:
        self.particles = particles

    @abstractmethod
    def find(
        self, search: SearchRequest, now: View, before: View | None, rng: np.random.Generator
    ) -> SearchResult:
        """`before` is the previous frame on the same window as `now`; a lost object has none."""
