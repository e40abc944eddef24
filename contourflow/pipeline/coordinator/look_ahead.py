"""Shows automatic starts what the objects on a file's frame hide."""

import logging
from collections.abc import Callable
from itertools import count, takewhile

import numpy as np

from contourflow.algorithms.arrays import Image
from contourflow.algorithms.scene.empty_scene import empty_scene
from contourflow.algorithms.scene.grid import scene_window
from contourflow.algorithms.scene.model import small_of
from contourflow.algorithms.scene.regions import EmptyScene
from contourflow.algorithms.scene.registration import register
from contourflow.algorithms.window import View, crop
from contourflow.frames import Frame
from contourflow.pipeline.capture.base import FrameReader
from contourflow.pipeline.engine import LoopState, at_size
from contourflow.pipeline.launch.model import StreamConfig
from contourflow.settings import Settings

log = logging.getLogger(__name__)


class LookAhead:
    """Its answers follow from the file and the frame alone, so a resumed run gets the same."""

    def __init__(self, sample: Callable[[int], Frame | None], count: int | None) -> None:
        """`sample` gives the Nth of some frames spread over the file. It holds `count` objects."""
        self._sample, self._count = sample, count
        self._samples: list[Image] | None = None

    def empty_scene(
        self, loop: LoopState, frame: Frame, following: Frame | None
    ) -> EmptyScene | None:
        """For the first frame of a still camera, and whenever the background has begun anew."""
        note = loop.notes.get("levelset")
        if following is None and not (isinstance(note, dict) and note.get("wants_look_ahead")):
            return None
        size = loop.size or frame.size
        window = scene_window(size, self._count is not None)

        def view_of(frame: Frame) -> View:
            return crop(at_size(frame, size), window)

        view, nothing = view_of(frame), np.zeros(window.shape, bool)
        if following is not None:
            first, second = small_of(view.pixels), small_of(view_of(following).pixels)
            if not register(first, second, nothing).still:
                return None
        is_first = self._samples is None
        if self._samples is None:
            frames = takewhile(bool, map(self._sample, count()))
            self._samples = [view_of(each).pixels for each in frames if each]
        empty = empty_scene(view, self._samples, self._count)
        if is_first and empty and self._count and empty.usual_count > self._count:
            text = "the count is %d, but %d objects are usually seen; the others are not tracked"
            log.warning(text, self._count, empty.usual_count)
        return empty


def look_ahead_of(
    stream: StreamConfig, settings: Settings, reader: FrameReader
) -> LookAhead | None:
    is_wanted = stream.auto and settings.tracks.hindsight and settings.auto.background
    if stream.drops_frames or not is_wanted:
        return None
    return LookAhead(lambda n: got.frame if (got := reader.sample(n)) else None, stream.count)
