"""Watches and controls a running graph. It needs only numpy, pyzmq and msgpack.

Nothing that a client does, or fails to do, holds up tracking. See docs/protocol.md.
"""

import json
import math
import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from contourflow.errors import InputError, nearest_name
from contourflow.transports.client import Disconnected, RpcClient
from contourflow.transports.codec import Body, Message, MessageError
from contourflow.transports.discovery import advertised
from contourflow.transports.endpoint import DEFAULT_HOST, AddressError, Endpoint
from contourflow.transports.keys import Keyring, KeysError

Record = dict[str, Any]
Target = str | Path | Endpoint
_POLL_S = 0.2  # How soon a waiting call notices `close`.


class Unavailable(TimeoutError):
    """The graph does not answer: it has not started, is restarting, or has ended."""


@dataclass(frozen=True, slots=True)
class Picture:
    record: Record  # Of this very frame, in the frame's own coordinates.
    jpeg: bytes  # Scaled down.
    frame_size: tuple[int, int]  # Width and height before scaling.
    waiting: bool  # Whether this is the first frame, held until an object is picked.


class Client:
    """One stream of a running graph. Methods are thread-safe, and wait while nodes restart.

    Args:
        target: The graph's results folder, its launch file, or its coordinator's address.
        stream: The stream's name, if the graph has several.
        keys: The folder of CURVE keys, for an address or in place of the launch file's.
        host: The name of the coordinator's key in `keys`, for an address.
        timeout: Seconds that a request waits for its reply before it raises `Unavailable`.
        backlog: Whether `records` begins with the past records that the coordinator still has.
    """

    def __init__(
        self,
        target: Target,
        stream: str | None = None,
        *,
        keys: str | Path | None = None,
        host: str = DEFAULT_HOST,
        timeout: float = 10.0,
        backlog: bool = False,
    ) -> None:
        found = find_streams(target, keys=keys, host=host)
        if stream is None and len(found) > 1:
            raise InputError(f"{target} has several streams: name one of {', '.join(found)}")
        if stream is not None and stream not in found and "" not in found:
            raise InputError(f"{target} has no stream {stream!r}: {nearest_name(stream, found)}")
        self.endpoint = found.get(stream or "") or next(iter(found.values()))
        self.timeout = timeout
        self._backlog = backlog
        self._closed = threading.Event()

    def records(self, *, timeout: float | None = None) -> Iterator[Record]:
        """Each frame's record, as in `tracks.jsonl`, until the run ends.

        It starts with the next frame, or with those still kept if the client has `backlog`.
        With `timeout`, a graph that is silent for so many seconds raises `Unavailable`.
        """
        for reply in self._follow("records", {"backlog": self._backlog}, timeout):
            yield from map(json.loads, reply["lines"].tobytes().splitlines())

    def events(
        self, *, reader: str | None = None, alerts: bool = False, timeout: float | None = None
    ) -> Iterator[Record]:
        """Each new event, as in `events.jsonl`, until the run ends. `timeout` is as for `records`.

        The stream remembers how far a named `reader` has got, through any restart. An event counts
        as read when the next is asked for, so a program that is killed misses none.
        With `alerts`, each confirmed object's `appear` and `end` come among them.
        """
        for reply in self._follow("events", {"reader": reader, "alerts": alerts}, timeout):
            yield from reply["events"]

    def snapshot(self, path: str) -> bytes | None:
        """The JPEG that an event's `snapshot` names, or None if the size cap has deleted it."""
        reply = self._ask("snapshot", {"path": path})
        return reply["jpeg"].tobytes() if "jpeg" in reply else None

    def pictures(
        self, *, max_side: int = 960, max_fps: float = 25, timeout: float | None = None
    ) -> Iterator[Picture]:
        """Yield the newest frame as a JPEG with its record, skipping frames if read slowly.

        Images are scaled down to `max_side` pixels, and come at most `max_fps` times a second.
        `timeout` is as for `records`.
        """
        for reply in self._follow("picture", {"max_side": max_side}, timeout):
            if "jpeg" in reply:
                due = time.monotonic() + 1 / max_fps
                yield _picture(reply)
                self._closed.wait(due - time.monotonic())

    def add(self, *, label: str | None = None, **shape: ArrayLike) -> int:
        """Start an object on the next frame, and return its id.

        Give one shape, in pixels: `box` (x, y, width, height), `point` (x, y), `polygon` (its
        corners as x, y) or `mask` (an array of the frame's size, nonzero on the object). Lists of
        points to `include` and `exclude` may go with it. `label` names its class.
        """
        return int(self._command("add", _shape_fields(shape) | {"label": label})["object"])

    def correct(self, object_id: int, *, label: str | None = None, **shape: ArrayLike) -> None:
        """Reinitialise the object `object_id` from a shape, given as for `add`. It keeps its id."""
        self._command("correct", {"object": int(object_id), "label": label, **_shape_fields(shape)})

    def refine(
        self, object_id: int, include: ArrayLike | None = None, exclude: ArrayLike | None = None
    ) -> None:
        """Add the parts under the x, y points `include`, and remove those under `exclude`."""
        points = _shape_fields({"include": include, "exclude": exclude})
        self._command("refine", {"object": int(object_id), **points})

    def remove(self, object_id: int) -> None:
        """Stop tracking the object `object_id`."""
        self._command("remove", {"object": int(object_id)})

    def keep_open(self) -> None:
        """Have a file's run wait for edits after its last frame, until it is stopped."""
        self._ask("keep-open", {})

    def frame(self, index: int, max_side: int = 1280) -> Picture:
        """Any frame of a file, scaled down to `max_side` pixels, with its objects after all edits.

        The record also has `fixed`, the ids that the user marked on this frame, and `pending`,
        which says that tracking has yet to reach it.
        """
        return _picture(self._ask("frame", {"frame": int(index), "max_side": int(max_side)}))

    def mask(self, index: int, object_id: int) -> np.ndarray:
        """The object `object_id` on frame `index`, as booleans of the frame's size."""
        return np.asarray(self._ask("mask", _place(index, object_id))["mask"])

    def outline(self, index: int, object_id: int | None = None, **shape: ArrayLike) -> list[Record]:
        """What `edit` would make of the same arguments. Nothing is stored.

        Gives the candidates, best first, each with `contours`, `bbox` and `area`.
        """
        body = _place(index, object_id) | _shape_fields(shape)
        return list(self._ask("outline", body)["candidates"])

    def edit(
        self,
        index: int,
        object_id: int | None = None,
        candidate: int = 0,
        *,
        label: str | None = None,
        **shape: ArrayLike,
    ) -> int:
        """Mark an object on a frame of a file, track it both ways from there, and return its id.

        Args:
            index: The frame.
            object_id: The object to correct. Without it, the object is new.
            candidate: Which of the candidates of `outline` to take.
            label: The object's class, on all its frames.
            shape: As for `add`. `include` and `exclude` alone change the outline that is there.
        """
        body = _place(index, object_id) | {"candidate": int(candidate)} | _shape_fields(shape)
        return int(self._command("edit", body | {"label": label})["object"])

    def erase(
        self, object_id: int, index: int | None = None, *, onward: bool = False, up_to: bool = False
    ) -> None:
        """Remove an object from frame `index` up to its next correction, or else from every frame.

        With `onward` it is removed from all later frames, whatever was marked on them. With `up_to`
        it is removed from that frame and all earlier ones instead.
        """
        ways = {"onward": bool(onward), "up_to": bool(up_to)}
        self._command("erase", _place(index, object_id) | ways)

    def merge(self, object_id: int, other: int) -> None:
        """Two ids of a file are one object: the frames of `other` go to `object_id`."""
        self._command("merge", {"object": int(object_id), "other": int(other)})

    def split(self, object_id: int, index: int) -> int:
        """From frame `index` of a file on, it is another object. Returns that one's new id."""
        return int(self._command("split", _place(index, object_id))["object"])

    def swap(self, object_id: int, other: int, index: int) -> None:
        """Two objects of a file exchange their ids from frame `index` on."""
        self._command("swap", _place(index, object_id) | {"other": int(other)})

    def label(self, object_id: int, label: str) -> None:
        """Name its class: on all frames of a file, or from a feed's next. "" takes it away."""
        self._command("label", {"object": int(object_id), "label": label})

    def doubts(self, limit: int = 100) -> list[Record]:
        """The moments of a file at which an id may be wrong, worst first.

        Each has a `frame`, `ids`, a `doubt` from 0 to 1, a `reason`, and the likely `fix` or None.
        """
        while not (reply := self._ask("doubts", {"limit": int(limit)}))["complete"]:
            pass  # Each request reads on for a moment.
        return list(reply["doubts"])

    def fix(self, fix: Mapping[str, Any]) -> None:
        """Make the edit that one of the `doubts` offers."""
        self._command(fix["kind"], dict(fix))

    def undo(self) -> int | None:
        """Take back the last command. On a file, returns its frame if it has one."""
        index: int | None = self._command("undo", {})["frame"]
        return index

    def redo(self) -> int | None:
        """Do again what was last undone. Returns as `undo` does."""
        index: int | None = self._command("redo", {})["frame"]
        return index

    def prompts(self) -> list[Record]:
        """A file's prompts, oldest first: `frame`, `id`, `kind`, `scope` and any coordinates."""
        return list(self._ask("prompts", {})["prompts"])

    def timeline(self, bins: int = 1000) -> Record:
        """Each object's presence and confidence along a file, in at most `bins` equal parts."""
        reply = self._ask("timeline", {"bins": int(bins)})
        for key in ("presence", "confidence"):
            for each, row in zip(reply["objects"], reply.pop(key).tolist(), strict=True):
                each[key] = [None if math.isnan(value) else round(value, 3) for value in row]
        return reply

    def pause(self) -> None:
        """Pause a run on a file until `play`, so that shapes can be drawn on a still frame."""
        self._ask("pause", {})

    def play(self) -> None:
        self._ask("play", {})

    def zones(self) -> dict[str, list[Record]]:
        """`zones`, `lines` and any `ignore`, each a list of tables as in the launch file."""
        return self._ask("zones", {})

    def set_zones(
        self,
        zones: Sequence[Mapping[str, Any]] = (),
        lines: Sequence[Mapping[str, Any]] = (),
        ignore: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Replace all `zones` and `lines`, and `ignore` if given: tables as in the launch file."""
        body = {"zones": list(zones), "lines": list(lines)}
        self._command("set-zones", body if ignore is None else body | {"ignore": list(ignore)})

    def ground(self) -> Record:
        """`ground` or `scale` as in the launch file, if any, and the `size` of the first frame."""
        return self._ask("ground", {})

    def set_ground(
        self, ground: Mapping[str, Any] | None = None, scale: Mapping[str, Any] | None = None
    ) -> None:
        """Replace the calibration with one of these tables, or remove it."""
        self._command("set-ground", {"ground": ground, "scale": scale})

    def status(self) -> Record:
        """The state of the stream, its source and each node: see docs/protocol.md."""
        return self._ask("status", {})

    def close(self) -> None:
        """Ends `records`, `events` and `pictures`, in whichever threads they run."""
        self._closed.set()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _command(self, kind: str, body: Body) -> Body:
        # The token lets the coordinator apply a request once, even if it is sent twice.
        return self._ask(kind, {**body, "token": secrets.token_hex(8)})

    def _ask(self, kind: str, body: Body) -> Body:
        with self._connect() as link:
            reply = self._exchange(link, kind, body, self.timeout)
        if reply is None:
            raise Unavailable("the client is closed")
        return reply

    def _follow(self, kind: str, body: Body, timeout: float | None) -> Iterator[Body]:
        cursor = None
        with self._connect() as link:
            while reply := self._exchange(link, kind, {**body, "cursor": cursor}, timeout):
                yield reply
                if reply["ended"]:
                    return
                cursor = reply["cursor"]

    def _connect(self) -> closing[RpcClient]:
        try:
            return closing(RpcClient(self.endpoint))
        except KeysError as error:
            raise InputError(str(error)) from None

    def _exchange(
        self, link: RpcClient, kind: str, body: Body, timeout: float | None
    ) -> Body | None:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        sent = False
        while not self._closed.is_set():
            try:
                if not sent:
                    link.send(kind, body)
                    sent = True
                if reply := link.wait(min(_POLL_S, deadline - time.monotonic())):
                    return _accepted(reply)
            except Disconnected:
                sent = False
            except MessageError as error:
                raise InputError(str(error)) from None
            if link.refused:
                raise InputError(f"{self.endpoint.address} refuses this side's key, or lack of one")
            if body.get("cursor") and self.endpoint.is_gone:
                break  # The run ended while this reader was busy elsewhere.
            if time.monotonic() >= deadline:
                raise Unavailable(f"no answer from {self.endpoint.address} in {timeout:g} s")
        return None


def find_streams(
    target: Target, *, keys: str | Path | None = None, host: str = DEFAULT_HOST
) -> dict[str, Endpoint]:
    """Coordinators by stream name, which is empty for an address. Arguments as for `Client`."""
    if isinstance(target, Endpoint):
        return {"": target}
    if "://" in str(target):
        try:
            keyring = Keyring.held(Path(keys), host) if keys else None
            return {"": Endpoint(str(target), keyring, host)}
        except AddressError as error:
            raise InputError(str(error)) from None
    if Path(target).is_file():
        # Late, since reading launch files needs more than a bare client has.
        from contourflow.pipeline.launch import load_launch

        launch = load_launch(target)
        folder = Path(keys) if keys else launch.keys
        return {
            each.stream: Endpoint(
                each.address, Keyring.held(folder, each.host) if folder else None, each.host
            )
            for each in launch.processes.values()
            if each.role == "coordinator" and each.stream
        }
    if found := advertised(Path(target)):
        return found
    raise InputError(f"{target}: no graph is running with its results there")


def _picture(reply: Body) -> Picture:
    record, (width, height) = json.loads(reply["line"].tobytes()), reply["size"]
    return Picture(record, reply["jpeg"].tobytes(), (width, height), reply.get("waiting", False))


def _place(index: int | None, object_id: int | None) -> Body:
    given = {"frame": index, "object": object_id}
    return {key: int(value) for key, value in given.items() if value is not None}


def _shape_fields(shape: Mapping[str, ArrayLike | None]) -> Body:
    fields = {name: value for name, value in shape.items() if value is not None}
    for name, value in fields.items():
        if name not in (known := ("box", "point", "polygon", "mask", "include", "exclude")):
            raise InputError(f"unknown shape {name!r}: {nearest_name(name, known)}")
        try:
            is_pixels = name == "mask" and np.asarray(value).dtype.kind in "biu"
            fields[name] = np.asarray(value) != 0 if is_pixels else np.asarray(value, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"{name} must hold numbers only") from None
    return fields


def _accepted(reply: Message) -> Body:
    if reply.kind != "ok":
        raise InputError(str(reply.body.get("text")))
    return reply.body
