"""Pushes a program's own frames to a tracker. Needs only numpy, pyzmq and msgpack."""

import logging
import os
import threading
import time as clock
from collections import deque
from pathlib import Path

import numpy as np

from contourflow.errors import InputError
from contourflow.io.live import KEYS_VARIABLE, PUSH_PREFIX
from contourflow.limits import check_frame_size
from contourflow.transports.client import Disconnected, RpcClient
from contourflow.transports.codec import Body, MessageError
from contourflow.transports.endpoint import DEFAULT_HOST, AddressError, Endpoint
from contourflow.transports.keys import Keyring, KeysError

log = logging.getLogger(__name__)

_POLL_S = 0.1


def push_endpoint(address: str, keys: str | Path | None, identity: str, host: str) -> Endpoint:
    """`host` names the key of the side that tracks, and `identity` the key of this side."""
    folder = keys or os.environ.get(KEYS_VARIABLE)
    keyring = Keyring.held(Path(folder), identity) if folder else None
    try:
        return Endpoint(address.removeprefix(PUSH_PREFIX), keyring, host)
    except AddressError as error:
        remedy = f" or in {KEYS_VARIABLE}" if "needs keys" in str(error) else ""
        raise InputError(f"{address}: {error}{remedy}") from None


def check_pixels(pixels: np.ndarray) -> None:
    colour = pixels.ndim == 3 and pixels.shape[2] in (3, 4)
    if not (colour or pixels.ndim == 2) or pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(
            "a pushed frame must be uint8 or uint16, and grey, BGR or BGRA, "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    check_frame_size(pixels.shape[1], pixels.shape[0], "a pushed frame")


class FrameSender:
    """Sends frames to a tracker, from a background thread. Either side may start first.

    Args:
        address: The tracker's source: `zmq+ipc:///PATH` or `zmq+tcp://MACHINE:PORT`.
        keys: A folder with this side's secret key and the tracker's public key. It is needed
            beyond loopback. The default is the variable CONTOURFLOW_KEYS.
        host: The name of the tracker's key in that folder.
    """

    def __init__(
        self, address: str, *, keys: str | Path | None = None, host: str = DEFAULT_HOST
    ) -> None:
        try:
            self._link = RpcClient(push_endpoint(address, keys, "sender", host))
        except KeysError as error:
            raise InputError(str(error)) from None
        self._changed = threading.Condition()
        # The message in flight, then the newest frame, then perhaps the end.
        self._queue: deque[tuple[str, Body]] = deque()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="sender", daemon=True)
        self._thread.start()

    def send(self, image: np.ndarray | bytes, time: float | None = None) -> None:
        """Never waits: while the tracker is down, the first and the newest frame are kept.

        `image` is an array as OpenCV gives, of 8 or 16 bits, or the bytes of a JPEG or PNG file.
        `time`, in seconds, comes back in the frame's record; the default is the current time.
        """
        if self._closed:
            raise InputError("the sender is closed")
        if not isinstance(image, bytes):
            image = np.array(image, order="C")  # A copy: cameras reuse their buffers.
            check_pixels(image)
        frame: Body = {"time": clock.time() if time is None else float(time), "missed": 0}
        if isinstance(image, bytes):
            frame["encoded"] = np.frombuffer(image, np.uint8)
        else:
            frame["image"] = image
        with self._changed:
            if len(self._queue) > 1:
                frame["missed"] = self._queue.pop()[1]["missed"] + 1
            self._queue.append(("frame", frame))
            self._changed.notify_all()

    def close(self, *, end: bool = False, timeout_s: float = 2.0) -> bool:
        """Wait up to `timeout_s` for delivery, and return whether it worked. `end` ends the run."""
        with self._changed:
            if end:
                self._queue.append(("end", {}))
                self._changed.notify_all()
            delivered = self._changed.wait_for(lambda: not self._queue, timeout_s)
            self._closed = True
            self._changed.notify_all()
        self._thread.join()
        return delivered

    def __enter__(self) -> "FrameSender":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._closed:
            self.close()

    def _run(self) -> None:
        while not self._closed:
            with self._changed:
                if not self._changed.wait_for(lambda: self._queue, _POLL_S):
                    continue
                kind, body = self._queue[0]
            if self._deliver(kind, body):
                with self._changed:
                    self._queue.popleft()
                    self._changed.notify_all()
        self._link.close()

    def _deliver(self, kind: str, body: Body) -> bool:
        """False if the message should be sent again."""
        address, was_refused = self._link.endpoint.address, self._link.refused
        try:
            self._link.send(kind, body)
            while not (reply := self._link.wait(_POLL_S)):
                if self._closed:
                    return False
        except Disconnected:
            if self._link.refused and not was_refused:
                log.warning("%s refuses this key: copy the public key to its folder", address)
            return False
        except MessageError as error:
            log.warning("a frame was not sent: %s", error)
            return True
        if reply.kind == "refused":
            log.warning("%s refused a frame: %s", address, reply.body.get("text"))
        return True
