"""What image folders and TIFF stacks share: frames that can be read in any order."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.channels import as_bgr
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.depth import Levels, spread_over
from contourflow.io.source import Selection, Source, Warn


class Stills(Source):
    def __init__(self, name: str, total: int, selection: Selection, warn: Warn) -> None:
        self.name = name
        self._total = total
        self._selection = selection
        self._warn = warn
        self._levels: Levels | None = None
        self.frame_count = selection.count(total)
        if not self.frame_count:
            raise selection.past_end(name, total)
        # Starts refer to the first frame, so no other can stand in for it.
        self.size = self._frame(selection.start).size

    @abstractmethod
    def _read(self, index: int) -> tuple[Array, float]:
        """A frame's grey or BGR pixels at any depth, and its time. May raise `InputError`."""

    def frames(self, after: int | None = None) -> Iterator[Frame]:
        first = self._selection.first_after(after)
        for index in range(first, self._total, self._selection.every):
            try:
                frame = self._frame(index)
            except InputError as error:
                self._warn(f"{error}; going on without frame {index}")
            else:
                yield frame

    def _frame(self, index: int) -> Frame:
        pixels, time = self._read(index)
        if pixels.dtype != np.uint8:
            self._levels = self._levels or Levels.spanning(self._deep_samples())
            pixels = self._levels.to_bytes(pixels)
        return Frame(index, time, as_bgr(pixels))

    def _deep_samples(self) -> Iterator[Array]:
        for index in spread_over(self._total):
            with suppress(InputError):  # Reported when its turn comes.
                yield self._read(index)[0]
