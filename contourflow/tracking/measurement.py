"""What a source saw of one object. Sources make measurements, and change no track."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from contourflow.algorithms.arrays import Array, Box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window

# "views" are the last clear views of a target, averaged.
Source = Literal["user", "segmenter", "detector", "foreground", "flow", "lookalike", "views"]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Measurement:
    source: Source
    index: int  # The frame on which it was made. A slow source's may be past.
    box: Box
    score: float = 1.0  # The source's own, from 0 to 1.
    colours: Array | None = None  # None if the image has not changed since the last one.
    seconds: float = 0.25  # For how long a view `colours` count.
    label: str | None = None
    outline: Outline | None = None
    exact: Outline | None = None  # To report, if `outline` was widened to steady a speck's box.
    # Outlining a box is slow, and so waits until a track needs it. It gets the box on this frame.
    outliner: Callable[[Box], Outline] | None = None
    has_mask: bool = False  # Whether `outliner` gives the detector's own mask.
    # Where the content of a past frame's box is now, or None if it is gone.
    locate: Callable[[], Box | None] | None = None
    owner: int | None = None  # The key of the target at whose place it was taken.
    is_part: bool = False  # It was cut from a group for `owner`, so its size says nothing.
    is_sure: bool = False  # It is its `owner`, one of a count; or, with none, a thing that travels.

    # Of the segmenter alone.
    whole: Outline | None = None  # The object's shape, if that and not its look chose the pixels.
    region: Window | None = None
    earlier_s: float = 0.0  # The time before this frame for which it stands too.
    own_motion: float = 0.5  # Up to 1 if it moves as one, and unlike its background.
    searched: bool = False
    place_match: float = 1.0
    settled: bool = False
