"""The latest records and frame, for readers that poll.

A reader names the last thing that it got by a cursor, so it misses nothing across restarts, and
one that stalls costs nothing.
"""

import json
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import cv2
import numpy as np

from contourflow.frames import Frame
from contourflow.pipeline.coordinator.event_feed import EventFeed
from contourflow.transports.codec import Body, Message, MessageError

KEPT_BYTES = 4 * 2**20
_KEPT_RECORDS = 1000
_JPEG_QUALITY = 80
_SIDES_PX = range(16, 16_385)


@dataclass(frozen=True, slots=True, eq=False)
class _Preview:
    frame: Frame
    line: bytes
    waiting: bool

    @property
    def key(self) -> int:
        """Tells the waiting first frame from the same frame once it is tracked."""
        return -2 if self.waiting else self.frame.index


class ResultBuffer:
    def __init__(self) -> None:
        self.on_update: Callable[[], None] = lambda: None
        self.ended = False
        self.events = EventFeed()
        self._lock = threading.Lock()
        self._epoch = ""
        self._opened_after = -1
        self._lines: deque[tuple[int, bytes]] = deque()
        self._bytes = 0
        self._preview: _Preview | None = None
        self._encoded: tuple[_Preview, int, np.ndarray] | None = None

    def open(self, epoch: str, written: Sequence[tuple[int, bytes]]) -> None:
        """`written` is the end of the log, for readers that an earlier process left behind."""
        with self._lock:
            for index, line in written:
                self._keep(index, line)
            self._epoch, self._opened_after = epoch, self._latest()

    def post(self, index: int, line: bytes, frame: Frame | None = None) -> None:
        with self._lock:
            if index <= self._latest():
                return  # Written again after an edit. Readers get each frame once, in order.
            self._keep(index, line)
            if frame is not None:
                self._preview = _Preview(frame, line, waiting=False)
        self.on_update()

    def show_waiting(self, frame: Frame) -> None:
        line = json.dumps({"frame": frame.index, "time": frame.time, "objects": []}).encode()
        self._preview = _Preview(frame, line, waiting=True)
        self.on_update()

    def end(self) -> None:
        self.ended = True
        self.on_update()

    def poll(self, request: Message) -> tuple[Body, bool]:
        """The reply to a reader, and whether it is worth sending at once."""
        ended = self.ended  # Read first: all that there will be is posted before it is set.
        cursor = request.optional("cursor", list)
        if cursor is not None and [type(part) for part in cursor] != [str, int]:
            raise MessageError("field 'cursor' is not one that this side gave")
        if request.kind == "events":
            body, is_new = self.events.poll(request, self._epoch, cursor)
            # Not with the last events, so that the reader comes back to say that it has them.
            return body | {"ended": ended and not body["events"]}, is_new or ended
        find = self._records if request.kind == "records" else self._newest_preview
        body, is_new = find(request, cursor)
        return body | {"ended": ended}, is_new or ended

    def _records(self, request: Message, cursor: list | None) -> tuple[Body, bool]:
        with self._lock:
            if cursor is None and not request.optional("backlog", bool):
                after = self._latest()
            else:
                after = cursor[1] if cursor and cursor[0] == self._epoch else self._opened_after
            unread = list(takewhile(lambda kept: kept[0] > after, reversed(self._lines)))
            position = [self._epoch, max(after, self._latest())]
        lines = np.frombuffer(b"".join(line for _, line in reversed(unread)), np.uint8)
        # Before the results are open, a reader's own cursor is the only true one.
        position = position if position[0] or cursor is None else cursor
        return {"cursor": position, "lines": lines}, bool(unread) or cursor is None

    def _newest_preview(self, request: Message, cursor: list | None) -> tuple[Body, bool]:
        side, preview = max_side_of(request), self._preview
        if preview is None or cursor == [self._epoch, preview.key]:
            return {"cursor": cursor}, False
        if self._encoded is None or self._encoded[:2] != (preview, side):
            self._encoded = (preview, side, encode_jpeg(preview.frame, side))
        return {
            "cursor": [self._epoch, preview.key],
            "jpeg": self._encoded[2],
            "line": np.frombuffer(preview.line, np.uint8),
            "size": list(preview.frame.size),
            "waiting": preview.waiting,
        }, True

    def _latest(self) -> int:
        return self._lines[-1][0] if self._lines else -1

    def _keep(self, index: int, line: bytes) -> None:
        self._lines.append((index, line))
        self._bytes += len(line)
        while len(self._lines) > _KEPT_RECORDS or self._bytes - len(line) > KEPT_BYTES:
            self._bytes -= len(self._lines.popleft()[1])


def max_side_of(request: Message) -> int:
    side = request.optional("max_side", int) or _SIDES_PX[-1]
    if side not in _SIDES_PX:
        raise MessageError(f"max_side must be {_SIDES_PX[0]} to {_SIDES_PX[-1]} pixels")
    return side


def encode_jpeg(frame: Frame, max_side: int) -> np.ndarray:
    image: np.ndarray = frame.image
    zoom = max_side / max(frame.size)
    if zoom < 1:
        size = [max(round(side * zoom), 1) for side in frame.size]
        image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].ravel()
