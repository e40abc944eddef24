"""What the track manager knows about one object, beyond its `Track`."""

import math
from dataclasses import dataclass, field, replace

from contourflow.algorithms.arrays import Affine, Array, Box
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.geometry.boxes import centre_of, gap_to_border, moved_over, size_of
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View
from contourflow.tracking.box_filter import BoxFilter
from contourflow.tracking.types import Origin

NEVER_S = 1e9


@dataclass(frozen=True, slots=True, kw_only=True)
class IdentityParams:
    max_step_s: float = 0.5  # The most that one frame adds to a lifetime.
    clear_area: tuple[float, float] = (0.8, 1.25)  # As fractions of the usual area.
    usual_area_s: float = 0.5
    partial_doubt: float = 2.0  # Of the position that a part of an outline gives.
    jump_sizes: float = 1.5  # A longer step off the predicted path is no travel.
    samples: int = 12  # Of colours.
    sample_every_s: float = 0.2


IDENTITY = IdentityParams()


def lifetime_step(elapsed_s: float) -> float:
    """A gap in the video says nothing about the objects."""
    return min(elapsed_s, IDENTITY.max_step_s)


def touches_border(outline: Outline, frame_size: tuple[int, int]) -> bool:
    return gap_to_border(outline.box, frame_size) < outline.window.cell_px


@portable
class Identity:
    """Without an outline and an id, it is a tentative track."""

    origin: Origin
    filter: BoxFilter
    last_box: Box  # The full box when the object was last in view.
    fill: float = 1.0  # The outline's usual area, as a fraction of the full box.
    visible: float = 1.0  # The outline's area, as a fraction of the usual one.
    colours: tuple[Array, ...] = ()  # Samples, taken while nothing overlapped it.
    votes: dict[str, float] = field(default_factory=dict)  # Summed scores, by class.
    evidence: float = 0.0  # That it exists. It is summed over its detections.
    confirmed: bool = True  # False until an object that motion may have left is seen to move.
    age_s: float = 0.0
    lost_s: float = 0.0
    unsampled_s: float = NEVER_S  # Since the last sample of its colours.
    undetected_s: float = NEVER_S
    missed_s: float = 0.0  # For how long what started it has looked for it in vain.
    trail: tuple[tuple[int, Box], ...] = ()  # Its full box on recent frames, for late detections.
    shape: Outline | None = None  # Its last outline that nothing hid or touched.
    image: View | None = None  # Of `shape`, while the foreground gives its outlines.
    shape_size_px: float = 1.0  # Of its full box at that time.
    # Where it stood when it was started. The background model may have learned it there.
    start_outline: Outline | None = None

    @staticmethod
    def first(origin: Origin, box: Box, velocity: tuple[float, float] = (0.0, 0.0)) -> "Identity":
        return Identity(origin, BoxFilter.first(box, velocity), box)

    @property
    def box(self) -> Box:
        return self.filter.box

    @property
    def label(self) -> str | None:
        return max(self.votes, key=self.votes.__getitem__, default=None)

    @property
    def usual_area_px2(self) -> float:
        return self.fill * size_of(self.box) ** 2

    @property
    def wants_colours(self) -> bool:
        return self.unsampled_s >= IDENTITY.sample_every_s

    def box_on(self, index: int) -> Box:
        """The full box on this frame or an earlier one."""
        return next((box for frame, box in self.trail if frame >= index), self.box)

    def is_off_path(self, box: Box) -> bool:
        """Whether `box` lies far from the way between the last place and the predicted one."""
        start, end, at = (centre_of(each) for each in (self.last_box, self.box, box))
        way = math.dist(start, end)
        detour = math.dist(start, at) + math.dist(at, end) - way
        return detour > 2 * IDENTITY.jump_sizes * size_of(self.box) + way

    def predicted(self, elapsed_s: float, camera: Affine) -> "Identity":
        step_s = lifetime_step(elapsed_s)
        return replace(
            self,
            filter=self.filter.predicted(elapsed_s, camera),
            last_box=transform_box(camera, self.last_box),
            age_s=self.age_s + step_s,
            unsampled_s=self.unsampled_s + step_s,
            undetected_s=self.undetected_s + step_s,
        )

    def with_outline(
        self,
        outline: Outline,
        frame_size: tuple[int, int],
        elapsed_s: float,
        in_contact: bool = False,
        is_part: bool = False,
    ) -> "Identity":
        """After its outline was followed to this frame."""
        box, area_px2 = outline.box, outline.area_px2
        visible, (least, most) = area_px2 / self.usual_area_px2, IDENTITY.clear_area
        most *= math.exp(2 * self.filter.spread[3])
        if is_part or visible < least or (in_contact and visible > most):
            # A part only tells that the full box is over it.
            updated = self.filter.with_part(moved_over(self.box, box), IDENTITY.partial_doubt)
        else:
            updated = self.filter.with_outline(box)
            if visible > 1 and not in_contact and touches_border(outline, frame_size):
                # It is entering, and does not grow.
                updated, elapsed_s = updated.at(box), IDENTITY.usual_area_s
        fill, shape = self.fill, self.shape
        if not (in_contact or is_part):
            shape = outline if visible >= least and self.image is None else shape
            rate = min(elapsed_s / IDENTITY.usual_area_s, 1)
            fill += rate * (area_px2 / size_of(updated.box) ** 2 - fill)
        return replace(self, filter=updated, fill=fill, visible=visible, shape=shape, lost_s=0.0)

    def with_new_outline(self, outline: Outline, in_contact: bool) -> "Identity":
        """After its outline was made anew from other evidence."""
        area_px2, box = max(outline.area_px2, 1.0), outline.box
        fill = self.fill if in_contact else area_px2 / size_of(self.box) ** 2
        visible = area_px2 / (fill * size_of(self.box) ** 2)
        if visible < IDENTITY.clear_area[0]:
            box = self.box
        updated = self.filter.with_new_outline(box)
        shape = self.shape if in_contact or self.image is not None else outline
        return replace(self, filter=updated, fill=fill, visible=visible, shape=shape, lost_s=0.0)

    def with_image(self, shape: Outline, image: View) -> "Identity":
        return replace(self, shape=shape, image=image, shape_size_px=size_of(self.box))

    def with_colours(self, colours: Array) -> "Identity":
        """The first sample stays, since later ones may be of another object."""
        if not self.wants_colours:
            return self
        kept = (*self.colours[:1], *self.colours[1:][-IDENTITY.samples :])
        return replace(self, colours=(*kept, colours), unsampled_s=0.0)

    def with_vote(self, label: str | None, score: float) -> "Identity":
        if label is None:
            return self
        return replace(self, votes=self.votes | {label: self.votes.get(label, 0.0) + score})
