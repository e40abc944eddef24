"""The frames that a stream tracks, read forwards or backwards from any of them."""

import math
from collections import deque
from collections.abc import Iterator

from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.pipeline.capture.base import CapturedFrame
from contourflow.pipeline.context import StopSignal
from contourflow.pipeline.coordinator.loop import FrameQueue
from contourflow.pipeline.launch.model import StreamConfig

# Video decodes only forwards, so going backwards takes one seek for each batch of this size.
_BATCH_BYTES = 192 * 2**20
_FIRST_BATCH_FRAMES, _RECENT_FRAMES = 32, 64
_SLOW_SEEK_FRAMES = 2000
_READ_ON_FRAMES = 32  # To a nearer frame it is quicker to read on than to seek.


class FileFrames:
    def __init__(
        self,
        frames: FrameQueue,
        stream: StreamConfig,
        first: tuple[int, tuple[int, int]],
        stop: StopSignal,
        held: int | None,
    ) -> None:
        """`held` is the last frame that has results, which a later limit does not take away."""
        self._source, self._held = stream.source, held or 0
        self._frames, self._stop, self.every = frames, stop, stream.every
        self.first, self.size = first
        self._limit = max(self._index(stream.frames), self._held) if stream.frames else None
        self._expected = max(self._index(frames.reporter.frame_count or 1), self._held)
        self._latest: Frame | None = None  # That `at` gave.
        self._reads, self._reads_s = 0, 0.0  # Of the next frame.
        self._seek_frames = 0.0  # The last seek took as long as so many reads.
        self._position: int | None = None
        self._recent: deque[CapturedFrame] = deque()  # Of a sweep.
        self.end: int | None = None  # The last frame, once that is known.

    @property
    def last(self) -> int:
        """Until the end has been reached, this is the file's own estimate."""
        return self._expected if self.end is None else self.end

    @property
    def cheap_backwards(self) -> float:
        """How many frames back a sweep can be left. Some files are sought from their start."""
        return len(self._recent) - 1 if self._seek_frames > _SLOW_SEEK_FRAMES else math.inf

    @property
    def indices(self) -> range:
        return range(self.first, self.last + 1, self.every)

    def includes(self, index: int) -> bool:
        ends = [end for end in (self.end, self._limit) if end is not None]
        on_grid = index >= self.first and (index - self.first) % self.every == 0
        return on_grid and all(index <= end for end in ends)

    def after(self, index: int | None) -> Iterator[CapturedFrame]:
        """`index` is a frame that exists."""
        while (captured := self._take(index)) is not None:
            index = captured.frame.index
            yield captured
        self.end = index

    def at(self, index: int) -> Frame:
        """A frame that has results."""
        latest = self._latest
        if latest is None or latest.index != index:
            reach = max(self._seek_frames, _READ_ON_FRAMES) * self.every
            is_near = latest and 0 < index - latest.index <= reach
            frames = self.after(latest.index) if latest and is_near else self.starting_at(index)
            latest = next((each.frame for each in frames if each.frame.index >= index), None)
        if latest is None or latest.index != index:
            raise self._lacks(index)
        self._latest = latest
        return latest

    def ends_at(self, index: int | None) -> bool:
        return next(self.after(index), None) is None

    def starting_at(self, index: int) -> Iterator[CapturedFrame]:
        if (captured := self._take(index - self.every if index > self.first else None)) is not None:
            yield captured
            yield from self.after(captured.frame.index)

    def sweep(self) -> Iterator[Frame]:
        """All of them. Meanwhile, going `backwards` a little way needs no seek."""
        self._recent = deque(maxlen=min(self._batch_frames // 2 + 1, _RECENT_FRAMES))
        try:
            for captured in self.starting_at(self.first):
                self._recent.append(captured)
                yield captured.frame
        finally:
            self._recent.clear()

    def backwards(self, start: int, end: int) -> Iterator[CapturedFrame | None]:
        """None comes while a batch is being decoded, so that the reader may stop."""
        longest, top = self._batch_frames, start
        for recent in reversed(self._recent):
            if recent.frame.index == top >= end:
                yield recent
                top -= self.every
        while top >= end:
            # Short ones first, since most passes soon meet the results that are there.
            span = min(max((start - top) // self.every, _FIRST_BATCH_FRAMES), longest) * self.every
            batch = []
            for captured in self.starting_at(max(top - span + self.every, end)):
                if captured.frame.index <= top:
                    batch.append(captured)
                if captured.frame.index >= top:
                    break
                yield None
            while batch:
                yield batch.pop()
            top -= span

    @property
    def _batch_frames(self) -> int:
        return max(_BATCH_BYTES // (3 * self.size[0] * self.size[1]), 1)

    def _lacks(self, index: int) -> InputError:
        return InputError(
            f"{self._source}: it has no frame {index}, so it is not the source that was tracked; "
            "the results stay as they are"
        )

    def _index(self, count: int) -> int:
        return self.first + (count - 1) * self.every

    def _take(self, after: int | None) -> CapturedFrame | None:
        if after is not None and not self.includes(after + self.every):
            return None
        with self._stop.interruptible():
            captured = self._frames.read(after)
        self._frames.reader.ask_ahead()
        if captured is None and (after is None or after < self._held):
            raise self._lacks(self._held)
        if captured is not None:
            self._expected = max(self._expected, captured.frame.index)
            self._note_cost(after, captured)
        return captured

    def _note_cost(self, after: int | None, captured: CapturedFrame) -> None:
        if after is not None and after == self._position:
            self._reads += 1
            self._reads_s += captured.cpu_s
        elif self._reads > _READ_ON_FRAMES:
            self._seek_frames = captured.cpu_s * self._reads / max(self._reads_s, 1e-6)
        self._position = captured.frame.index
