"""Follows where the scene that zones were drawn on lies in each frame.

Frames are matched to stored images and never to each other, so errors do not add up.
"""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from contourflow.algorithms.arrays import Array, Box, Image
from contourflow.algorithms.scene import landmarks
from contourflow.algorithms.scene.landmarks import Landmarks, Sample, displacement
from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS, Frame

ZonesIn = Literal["auto", "scene", "image"]
Matrix = list[list[float]]
_SAME = np.eye(3)


@dataclass(frozen=True, slots=True, kw_only=True)
class CameraParams:
    # Counts of landmarks, of 96 at most.
    scene: int = 24  # So many must agree before zones depend on them.
    sure: int = 14  # So many tell the view, whatever the others do.
    likely: int = 6  # So many that stay in place do, if no other view is sure.
    better: float = 1.5  # A camera at rest has moved if so many times more agree with that.
    # Fractions of the frame.
    same_view: float = 0.003
    shake: float = 0.08  # A camera that goes further before it has rested is travelling.
    rest_s: float = 0.4
    shake_s: float = 2.0  # One that has got nowhere in this time only shakes.
    doubt_s: float = 3.0  # A faint scene may go unmatched for so long.
    search_s: float = 0.5  # Between searches for a scene that is lost.
    # A camera travels when it has moved outside the scene for as long as it has shown it.
    patience_s: tuple[float, float] = (5.0, 60.0)
    learn_s: tuple[float, float] = (1.0, 600.0)  # Between new images. It doubles while they fail.
    memory_s: float = 10.0  # A scene that fades more slowly has got dark, and has not gone.
    max_images: int = 8
    similar: float = 0.4  # Of two coarse images of one view.
    standing: float = 0.7  # Likewise, and under the same light.
    min_contrast: float = 3.0


PARAMS = CameraParams()


@dataclass
class CameraState:
    """Plain data, and a stored format. Values are replaced, and never changed in place."""

    zones_in: ZonesIn = "auto"  # "auto" until the camera has shown what it does.
    # The stored images by their frame, the latest to match first, each with its own view.
    images: list[tuple[int, Matrix]] = field(default_factory=list)
    # By their frame as text: the landmarks that a later frame confirmed. Only these show a move.
    kept: dict[str, str] = field(default_factory=dict)
    view: Matrix = field(default_factory=_SAME.tolist)  # The last that was known.
    frame: int = -1
    time: float | None = None
    clock: float = 0.0  # Seconds that never go back. The times below are on it.
    shown_s: float = 0.0  # For which the scene has been matched.
    path: float = 0.0  # The length of the camera's way until it was decided what it does.
    moved_at: float = 0.0
    matched_at: float = 0.0
    lost_at: float | None = None
    searched_at: float = 0.0
    coarse: str | None = None  # While it is lost: the frame of that search, in Base64.
    stood_at: float = 0.0  # And when the camera last stood still.
    support: float = 0.0  # The usual count of landmarks that agree.
    learned_at: float = 0.0
    learn_at: float = 0.0
    learn_s: float = PARAMS.learn_s[0]


class Camera:
    """`images` holds the small grey images that `state` names. `choice` is the user's."""

    def __init__(
        self,
        choice: ZonesIn = "auto",
        state: dict[str, Any] | None = None,
        images: dict[int, Image] | None = None,
    ) -> None:
        if choice not in get_args(ZonesIn):
            raise InputError(f'zones_in must be "auto", "scene" or "image", not {choice!r}')
        self.choice, self.state, self.images = choice, CameraState(**state or {}), images or {}
        self.state.images = [each for each in self.state.images if each[0] in self.images]
        self.state.kept = {at: k for at, k in self.state.kept.items() if int(at) in self.images}
        if not self.state.images:
            self.state.zones_in = "auto"
        elif choice == "scene" and self.state.zones_in == "image":
            self.state.zones_in = "scene"
        self._landmarks: dict[int, Landmarks] = {}

    def after(self, frame: Frame, boxes: Sequence[Box], size: tuple[int, int]) -> "Camera":
        """A copy that has seen `frame`."""
        other = Camera(self.choice, vars(self.state), dict(self.images))
        other._landmarks = dict(self._landmarks)
        other.see(frame, boxes, size)
        return other

    @property
    def holds_scene(self) -> bool:
        return self.choice != "image" and self.state.zones_in == "scene"

    @property
    def view(self) -> Array | None:
        """From the scene to the latest frame, in fractions of them. None if it is not matched."""
        if not self.holds_scene:
            return _SAME
        return np.array(self.state.view) if self.state.lost_at is None else None

    @property
    def _is_resting(self) -> bool:
        return self._since(self.state.moved_at) >= PARAMS.rest_s

    def see(self, frame: Frame, boxes: Sequence[Box], size: tuple[int, int]) -> None:
        """Objects say nothing of the view. They lie in `boxes`, on a frame of `size`."""
        state = self.state
        if self.choice == "image":
            return
        is_later = state.time is not None and frame.time > state.time
        elapsed_s = min(frame.time - (state.time or 0), 1.0) if is_later else 1 / DEFAULT_FPS
        state.frame, state.time, state.clock = frame.index, frame.time, state.clock + elapsed_s
        first = self.images[state.images[0][0]] if state.images else None
        cells = landmarks.cell_size(frame.size) if first is None else first.shape[1::-1]
        sample = Sample(frame.image, (cells[0], cells[1]), np.reshape(boxes, (-1, 2, 2)) / size)
        if state.zones_in == "scene":
            self._follow(sample, elapsed_s)
        elif state.zones_in == "image":
            self._await_return(sample)
        elif state.images:
            if self.choice == "scene" or self._since(state.searched_at) >= PARAMS.rest_s / 2:
                self._decide(sample)
        elif state.clock >= state.learn_at:
            state.view, state.path, state.shown_s = _SAME.tolist(), 0.0, 0.0
            state.moved_at = state.stood_at = state.searched_at = state.clock
            self._learn(sample)

    def _decide(self, sample: Sample) -> None:
        """Until the camera rests or only shakes, and in a scene that is too plain, zones stay."""
        state, before = self.state, np.array(self.state.view)
        view, count = self._match(sample, searches=False) or (before, 0)
        state.searched_at, state.path = state.clock, state.path + displacement(before, view)
        self._move_to(view)
        gone = displacement(view, _SAME)
        rests = self._is_resting
        shakes = self._since(state.stood_at) >= PARAMS.shake_s and gone < state.path / 3
        if self.choice == "auto" and gone > (PARAMS.shake if count else PARAMS.shake / 3):
            state.zones_in = "image"
        elif count >= PARAMS.scene and (rests or shakes or (self.choice == "scene" and gone)):
            state.zones_in, state.support, state.matched_at = "scene", count, state.clock
            self._confirm(sample)
        elif rests:
            state.images, self.images, self._landmarks = [], {}, {}

    def _follow(self, sample: Sample, elapsed_s: float) -> None:
        state, before = self.state, np.array(self.state.view)
        marks, relative, _ = next(self._stored(before))
        count, still = marks.estimate(sample, relative)
        if still >= PARAMS.sure or (self._is_resting and count >= max(PARAMS.scene, state.support)):
            view = before
        elif state.coarse and self._since(state.searched_at) < PARAMS.search_s:
            return
        elif found := self._match(sample, searches=True):
            view, count = found
        elif self._is_unchanged(sample, before):
            view, count = before, 0
        else:
            if not self._is_in_doubt(sample, before):
                self._stay_lost(sample)
            return
        self._move_to(view)
        state.lost_at, state.coarse, state.shown_s = None, None, state.shown_s + elapsed_s
        state.matched_at = state.clock
        if stays := self._stays(view):
            state.support += (count - state.support) * elapsed_s / PARAMS.memory_s
        if len(state.kept) < len(state.images):
            if self._since(state.learned_at) >= PARAMS.rest_s:
                self._confirm(sample)
        elif count >= max(PARAMS.scene, state.support / 2):
            if state.clock >= state.learn_at:
                state.learn_s = PARAMS.learn_s[0]
            # What passes in front of the scene is not worth learning.
            state.learn_at = max(state.learn_at, state.clock + PARAMS.learn_s[0] / 2)
        elif stays and state.clock >= state.learn_at:
            self._learn(sample)

    def _stays(self, view: Array) -> bool:
        """A camera that shakes never rests, but stays near the image that it was matched to."""
        own = np.array(self.state.images[0][1])
        return self._is_resting or displacement(view, own) < PARAMS.shake / 2

    def _is_unchanged(self, sample: Sample, view: Array) -> bool:
        """In a frame that shows too little to be matched."""
        state = self.state
        if state.lost_at is None and self._stays(view):
            is_plain = _contrast(sample.small) < PARAMS.min_contrast
            if sample.is_filled or (is_plain and state.support < PARAMS.sure):
                return True
        stored = self._stored(view)
        return any(marks.resembles(sample, seen) >= PARAMS.similar for marks, seen, _ in stored)

    def _is_in_doubt(self, sample: Sample, view: Array) -> bool:
        """A video encoder wipes out the faint marks of a plain floor while traffic passes."""
        if self.state.lost_at is not None or self._since(self.state.matched_at) >= PARAMS.doubt_s:
            return False
        now, first = _contrast(sample.small), _contrast(self.images[min(self.images)])
        is_faint = first < 2 * PARAMS.min_contrast and now < 2 * first + PARAMS.min_contrast
        return is_faint and self._stays(view)

    def _stay_lost(self, sample: Sample) -> None:
        state = self.state
        if state.lost_at is None:
            state.lost_at = state.stood_at = state.clock
        if self._since(state.lost_at) < PARAMS.search_s:
            return  # After a knock, the next frame that is sharp should match.
        now = landmarks.coarse(sample.small)
        before = np.frombuffer(base64.b64decode(state.coarse or ""), np.uint8)
        if state.coarse and (
            landmarks.contrast(now) < PARAMS.min_contrast
            or landmarks.similarity(before.reshape(now.shape), now) >= PARAMS.standing
        ):
            state.stood_at = state.clock
        state.coarse, state.searched_at = base64.b64encode(now.tobytes()).decode(), state.clock
        patience_s = np.clip(state.shown_s, *PARAMS.patience_s)
        if self.choice == "auto" and self._since(state.stood_at) >= patience_s:
            state.zones_in, state.lost_at, state.coarse = "image", None, None

    def _await_return(self, sample: Sample) -> None:
        """A camera that comes to rest on its first view was only on a long patrol."""
        state = self.state
        if self._since(state.searched_at) < 2 * PARAMS.search_s:
            return
        state.searched_at, state.view = state.clock, _SAME.tolist()
        view, count = self._match(sample, searches=False) or (_SAME, 0)
        if count < PARAMS.scene or displacement(view, _SAME) > PARAMS.shake / 8:
            state.moved_at = state.clock
        elif self._since(state.moved_at) >= 3 * PARAMS.search_s:
            state.zones_in, state.support, state.shown_s = "scene", count, 0.0

    def _match(self, sample: Sample, searches: bool) -> tuple[Array, int] | None:
        """The view, and how many landmarks agree. A large object must not pass for the scene."""
        before = np.array(self.state.view)
        stored = list(self._stored(before))
        counts = [marks.agreement(sample, relative) for marks, relative, _ in stored]
        best = max(range(len(counts)), key=lambda at: sum(counts[at]))
        near, still = counts[best]
        # In a plain scene, some view always fits a little better than the true one.
        needed = max(PARAMS.sure, PARAMS.better * near if self._is_resting else near)
        for is_search in (False, True) if still < PARAMS.sure else ():
            for at, (marks, relative, own) in enumerate(stored):
                if is_search and (near >= PARAMS.sure or not searches):
                    break
                if self.holds_scene and str(self.state.images[at][0]) not in self.state.kept:
                    continue
                found = marks.search(sample) if is_search else marks.follow(sample, relative)
                if found is not None and (count := marks.agreement(sample, found).near) >= needed:
                    self._prefer(at)
                    return found @ own, count
        enough = np.clip(self.state.support / 4 or PARAMS.sure, PARAMS.likely, PARAMS.sure)
        if still < PARAMS.likely and near < enough:
            return None
        self._prefer(best)
        return before, near

    def _move_to(self, view: Array) -> None:
        before = self.state.view
        if view.tolist() != before:
            view = _SAME if displacement(view, _SAME) < PARAMS.same_view else view
            if displacement(view, np.array(before)) > PARAMS.same_view / 3:
                self.state.view = (view / view[2, 2]).tolist()
                self.state.moved_at = self.state.clock

    def _learn(self, sample: Sample) -> None:
        """The first image is never forgotten, since every other has its view from it."""
        state = self.state
        if len(state.images) >= PARAMS.max_images:
            first = min(self.images)
            unused = next(each for each in reversed(state.images) if each[0] != first)
            state.images = [each for each in state.images if each is not unused]
            del self.images[unused[0]]
            self._landmarks.pop(unused[0], None)
            state.kept = {at: each for at, each in state.kept.items() if int(at) != unused[0]}
        if state.frame not in self.images:
            self.images[state.frame] = sample.small
            state.images = [(state.frame, state.view), *state.images]
        state.learned_at, state.learn_at = state.clock, state.clock + state.learn_s
        state.learn_s = min(2 * state.learn_s, PARAMS.learn_s[1])

    def _confirm(self, sample: Sample) -> None:
        state = self.state
        stored = zip(state.images, list(self._stored(np.array(state.view))), strict=True)
        for (index, _), (marks, relative, _) in stored:
            if str(index) not in state.kept:
                state.kept = state.kept | {str(index): marks.confirmed(sample, relative)}
                del self._landmarks[index]

    def _stored(self, view: Array) -> Iterator[tuple[Landmarks, Array, Array]]:
        """Of each image: its landmarks, `view` as from that image, and the image's own view."""
        for index, own in self.state.images:
            if index not in self._landmarks:
                self._landmarks[index] = Landmarks(
                    self.images[index], self.state.kept.get(str(index))
                )
            yield self._landmarks[index], view @ np.linalg.inv(own), np.array(own)

    def _prefer(self, at: int) -> None:
        images = self.state.images
        self.state.images = [images[at], *images[:at], *images[at + 1 :]]

    def _since(self, moment: float) -> float:
        return self.state.clock - moment + 1e-6


def _contrast(small: Image) -> float:
    return landmarks.contrast(landmarks.coarse(small))
