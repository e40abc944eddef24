"""The values that travel along the graph's edges."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.regions import EmptyScene
from contourflow.algorithms.window import Window

Status = Literal["tracked", "occluded", "lost"]
Origin = Literal["user", "detector", "motion"]  # What started an object.
Ports = Mapping[str, Any]
# In `aided_by`: the object was found again in a place to which it was not seen to travel.
REIDENTIFIED = "reidentification"


@portable
class Restored:
    """An object that was started automatically, before the stages' state was dropped."""

    id: int
    box: Box
    unmoved: bool  # Whether the image still shows it there.
    origin: Origin = "motion"
    absent_s: float = 0.0  # By the wall clock, since it was saved.


@dataclass(frozen=True, slots=True, eq=False)
class Cut:
    """A part of a frame that a stage wants to see. A frame that does not exist gives no view."""

    window: Window  # The grid to fill, in frame coordinates.
    # `following` exists only for a run's first frame, so that motion can be found there.
    # An index names a frame since the call of a slow stage whose result enters on this frame.
    frame: Literal["current", "previous", "following"] | int = "current"
    motion: Affine | None = None  # Applied to the frame first.


@portable
class Tick:
    """Which frame a call is about."""

    stream: str
    seed: int
    index: int
    time: float
    elapsed: int  # Source frames since the last processed one; 0 on the first.
    size: tuple[int, int]  # Width and height.
    next_id: int  # The lowest id that no object has had.
    # Set only on the synthetic frame from which the stages learn a checkpoint's objects.
    restored: tuple[Restored, ...] | None = None
    elapsed_s: float = 0.0  # `elapsed` in seconds. Unlike a difference of times, never negative.

    def rng(self, stage: str, object_id: int = 0) -> np.random.Generator:
        """The only source of randomness for stages, so that a replay is exact."""
        names = zlib.crc32(f"main/{stage}".encode())
        return np.random.default_rng((self.seed, names, object_id, self.index))


@portable
class StreamOptions:
    """What one stream asks of the stages, which all streams share."""

    auto: bool = False  # Whether motion starts objects.
    classes: tuple[str, ...] = ()  # For the detector to find; `("all",)` takes every class.
    detector: str | None = None  # The path of the user's model.
    ignore: tuple[Array, ...] = ()  # Polygons as (n, 2), in which no object starts by itself.
    live: bool = False  # Whether frames are dropped, and slow stages run beside the loop.
    count: int | None = None  # How many objects motion is to follow.
    outline_every: int = 1  # Frames between an object's outlines, if a feed has too little CPU.
    empty: EmptyScene | None = None  # From a look ahead in a file, for this frame alone.


@portable
class Detections:
    """A detector's boxes on one frame. With no boxes, it says that nothing was found there."""

    index: int  # On a live source, this may be an earlier frame than the current one.
    time: float
    boxes: Array  # (n, 4): x, y, width and height.
    scores: Array
    labels: tuple[str | None, ...]
    masks: tuple[Array, ...] = ()  # None at all, or one for each box, as `box_masks` has them.


@portable
class DetectorRequest:
    is_urgent: bool = True  # Something is new, in contact or in doubt.
    detected: tuple[Box, ...] = ()  # What the detector has found lately.
    unnamed: tuple[Box, ...] = ()  # What travels, and it has not.
    is_racing: bool = False  # Something goes about its own size between two urgent runs.


@portable
class Start:
    """Begin an object on this frame, or correct it if its id is in use. One shape is given.

    With no shape but `include` or `exclude`, an object in use keeps the rest of its outline.
    """

    id: int
    outline: Outline | None = None  # Taken as it is.
    rough: Outline | None = None  # Near the object's edge; refined on the image.
    box: Box | None = None
    polygon: Array | None = None  # Corners as (n, 2), in frame coordinates.
    point: tuple[float, float] | None = None
    include: tuple[tuple[float, float], ...] = ()  # Points on parts to add.
    exclude: tuple[tuple[float, float], ...] = ()  # Points on parts to remove.
    label: str | None = None
    automatic: bool = False  # It corrects what a detector or motion started, so it may end.

    @property
    def has_shape(self) -> bool:
        shapes = self.outline, self.rough, self.box, self.polygon, self.point
        return any(shape is not None for shape in shapes)


@portable
class Remove:
    id: int


Command = Start | Remove


@portable
class Motion:
    """Where an object is expected on this frame."""

    matrix: Affine  # From the track's outline to this frame, in frame coordinates.
    match: float  # Up to 1: how much that place looks like the object.
    searched: bool = False  # Whether the global search, not the prediction, chose the place.
    still: bool = False  # Whether the image shows no change there, so that the outline can stay.


@portable
class Track:
    """One object after one frame."""

    id: int
    status: Status
    confidence: float
    outline: Outline  # The visible part. While lost: as on frame `seen`.
    started: int  # The frame of its start or latest correction.
    seen: int  # The frame of `outline`.
    velocity: tuple[float, float] = (0.0, 0.0)  # Pixels per source frame.
    whole: Outline | None = None  # With hidden parts, when the shape prior restored any.
    aided_by: tuple[str, ...] = ()  # "search", "prior" and `REIDENTIFIED`, on this frame.
    keyframe: int = -1  # The last frame that showed it well: after a loss, `seen` goes back to it.
    region: Window | None = None  # Where the level set looked for it on this frame.
    label: str | None = None  # Its class.
    identity: float = 1.0  # The probability that it is still the object that its id first named.
    score: float = 1.0  # The probability that it is a real object, and of its label.
    stationary: bool = False  # It has not travelled for some seconds, or ever.
    full_box: Box | None = None  # Estimated, with hidden parts.
    velocity_px_s: tuple[float, float] = (0.0, 0.0)
    origin: Origin = "user"
    settled: bool = False  # Whether its outline has stopped changing.
    # Since the segmenter last ran, its outline has only been shifted: this far, and for this long.
    carried_px: tuple[float, float] = (0.0, 0.0)
    carried_s: float = 0.0
    doubted: bool = False  # It is `lost`, but its outline is followed in case it proves right.
    detected: bool = False  # Whether a detector has seen it lately.
    # Whether a fixed camera's foreground, and not the segmenter, will give its next outline.
    by_foreground: bool = False
    neighbours: tuple[Box, ...] = ()  # While it is lost: unreported objects, which cannot be it.
    behind: tuple[int, ...] = ()  # The objects that hide it, or a part of it.
    searchable: bool = True  # False while detections or the foreground will find it for less.
    absent_for_s: float = 0.0  # How much longer a keyframe that did not show it keeps it lost.

    @property
    def followed(self) -> bool:
        """Whether `outline` is that of this frame."""
        return self.status != "lost" or self.doubted
