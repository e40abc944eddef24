"""Frames that a user's own program pushes in over ZeroMQ."""

import math
import socket
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.channels import as_bgr
from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS
from contourflow.io.images import decode_image
from contourflow.io.live.base import LiveFrame, LiveSource
from contourflow.io.live.frame_numbering import FrameNumbering
from contourflow.io.live.sender import check_pixels, push_endpoint
from contourflow.io.sources.base import Warn
from contourflow.io.sources.bit_depth import Levels
from contourflow.transports.codec import Message, MessageError
from contourflow.transports.endpoint import DEFAULT_HOST, AddressError
from contourflow.transports.keys import Keyring, KeysError
from contourflow.transports.server import Server

_POLL_S = 0.1
_STALL_S, _STALL_PERIODS = 5.0, 10
_MAX_MISSED = 2**31


class PushedSource(LiveSource):
    """Ends when a sender says so. Times are the sender's."""

    def __init__(self, address: str, every: int, warn: Warn, keyring: Keyring | None) -> None:
        super().__init__(address, DEFAULT_FPS, every)
        self._warn = warn
        self._levels: Levels | None = None
        host = keyring.identity if keyring else DEFAULT_HOST
        endpoint = push_endpoint(address, keyring.folder if keyring else None, host, host)
        if endpoint.address.startswith("ipc://"):
            _refuse_taken_path(Path(endpoint.address.removeprefix("ipc://")))
        try:
            self._server = Server(endpoint)
        except (AddressError, KeysError) as error:
            raise InputError(str(error)) from None

    def close(self) -> None:
        if self._reader is None and not self._closed.is_set():
            self._server.close()  # Otherwise the reading thread does, as the socket is its own.
        super().close()

    def _receive(self) -> Iterator[LiveFrame]:
        numbering = FrameNumbering(self.fps)
        last_frame_at, stalled = time.monotonic(), False
        with closing(self._server) as server:
            while not self._closed.is_set():
                request = server.receive(_POLL_S)
                silence_s = time.monotonic() - last_frame_at
                if request is None:
                    if not stalled and silence_s > max(_STALL_S, _STALL_PERIODS / self.fps):
                        self._warn(f"{self.name}: no frames are being sent; waiting")
                        stalled = True
                    continue
                if request.message.kind == "end":
                    server.reply(request, {})
                    return
                try:
                    received = self._parse(request.message, numbering)
                except (MessageError, InputError) as error:
                    server.refuse(request, str(error))
                    continue
                server.reply(request, {})
                if stalled:
                    self._warn(f"{self.name}: back after {silence_s:.1f} s")
                last_frame_at, stalled, self.fps = time.monotonic(), False, 1 / numbering.period_s
                yield received

    def _parse(self, message: Message, numbering: FrameNumbering) -> LiveFrame:
        if message.kind != "frame":
            raise MessageError(f"a source takes 'frame' and 'end', not {message.kind!r}")
        stamp, missed = message.body.get("time", time.time()), message.optional("missed", int) or 0
        if type(stamp) not in (int, float) or not math.isfinite(stamp):
            raise MessageError("field 'time' must be a finite number of seconds")
        if not 0 <= missed < _MAX_MISSED:
            raise MessageError("field 'missed' must be a count of frames")
        if (encoded := message.optional("encoded", np.ndarray)) is None:
            pixels = message.field("image", np.ndarray)
        else:
            pixels = decode_image(encoded.tobytes(), "a pushed frame")
        check_pixels(pixels)
        number, _ = numbering.assign(stamp, missed)
        return LiveFrame(number, float(stamp), partial(self._bgr, pixels), missed)

    def _bgr(self, pixels: Array) -> Array:
        if pixels.dtype != np.uint8:
            pixels = pixels[..., :3] if pixels.ndim == 3 else pixels  # Alpha is no brightness.
            self._levels = self._levels or Levels.spanning([pixels])
            pixels = self._levels.to_bytes(pixels)
        return as_bgr(pixels)


def _refuse_taken_path(path: Path) -> None:
    # ZeroMQ deletes whatever is at the path that it binds.
    if path.exists() and not path.is_socket():
        raise InputError(f"{path}: it exists and is not a socket; choose another path")
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) == 0:
            raise InputError(f"{path}: another program is listening there; choose another path")
