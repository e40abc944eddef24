"""One image topic of a ROS 1 bag, a ROS 2 bag or an MCAP file. `BAG#TOPIC` says which."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError, nearest_name
from contourflow.frames import DEFAULT_FPS
from contourflow.io.images import decode_image
from contourflow.io.ros_images import seconds_of, unpack_image
from contourflow.io.sources.base import Selection, Warn
from contourflow.io.sources.image_sequence import ImageSequence

_SUFFIXES = (".bag", ".mcap", ".db3")
_RAW, _COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_RATE_FRAMES = 25


def is_bag(path: Path) -> bool:
    bag, _ = _split_topic(path)
    if bag.is_dir():
        recorded = any(each.suffix in (*_SUFFIXES, ".zstd") for each in bag.glob("*"))
        return recorded and (bag / "metadata.yaml").exists()
    return bag.suffix in _SUFFIXES and bag.is_file()


def bag_named(path: Path) -> Path | None:
    """The bag, without its topic, that `path` may name here or on another machine."""
    bag, _ = _split_topic(path)
    if path.suffix or ("#" not in path.name and path.parent.exists()):
        bag = path  # The `#` is in a folder's name, since a topic has no dot and is no folder.
    if bag.exists():
        return bag if is_bag(path) else None
    return bag if bag.suffix in (*_SUFFIXES, "") else None


def _split_topic(path: Path) -> tuple[Path, str | None]:
    bag, mark, topic = str(path).rpartition("#")
    return (Path(bag), topic) if mark and not path.exists() else (path, None)


class Bag(ImageSequence):
    """Times are the stamps in the messages' headers, or the bag's own where those are zero."""

    def __init__(self, path: Path, selection: Selection, warn: Warn) -> None:
        try:
            from rosbags.highlevel import AnyReader
            from rosbags.typesys import Stores, get_typestore
        except ImportError:
            raise InputError(
                f"{path}: reading bags needs the `bags` extra: in contourflow's folder, "
                'run pip install ".[bags]"'
            ) from None
        self._path, topic = _split_topic(path)
        with self._error_context("the bag"):
            # Bags from before Iron do not hold the definitions of their messages.
            self._reader = AnyReader([self._path], default_typestore=get_typestore(Stores.LATEST))
            self._reader.open()
        try:
            self._connections = self._choose(topic)
            self._rewind()
            self.fps = self._rate()
            total = sum(connection.msgcount for connection in self._connections)
            super().__init__(str(path), total, selection, warn)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._reader.connections:
            self._reader.close()

    def _choose(self, wanted: str | None) -> list[Any]:
        images = [
            each
            for each in self._reader.connections
            if each.msgtype in (_RAW, _COMPRESSED) and each.msgcount
        ]
        topics = sorted({each.topic for each in images})
        if not topics:
            raise InputError(f"{self._path}: the bag holds no Image or CompressedImage messages")
        if wanted is None and len(topics) > 1:
            raise InputError(
                f"{self._path}: the bag has images on {', '.join(topics)}: "
                f"name one, as in '{self._path}#{topics[0]}'"
            )
        name = (wanted or topics[0]).strip("/")
        if chosen := [each for each in images if each.topic.strip("/") == name]:
            return chosen
        raise InputError(f"{self._path}: no images on {wanted!r}: {nearest_name(name, topics)}")

    def _rate(self) -> float:
        times_ns = []
        with suppress(Exception):  # Damage is reported when its turn comes.
            for _, time_ns, _ in islice(self._reader.messages(self._connections), _RATE_FRAMES):
                times_ns.append(time_ns)
        span_ns = max(times_ns, default=0) - min(times_ns, default=0)
        return (len(times_ns) - 1) * 1e9 / span_ns if span_ns else DEFAULT_FPS

    def _rewind(self) -> None:
        self._messages, self._position = self._walk(), 0

    def _walk(self) -> Iterator[Any]:
        """Each message in turn. In a damaged stretch, an error stands for each frame period."""
        start_ns = latest_ns = self._reader.start_time
        while start_ns < self._reader.end_time:
            try:
                for message in self._reader.messages(self._connections, start=start_ns):
                    latest_ns = message[1]
                    yield message
                return
            except Exception as error:
                period_ns = math.ceil(1e9 / self.fps)
                latest_ns += period_ns
                start_ns = latest_ns + period_ns // 2
                yield error

    def _read(self, index: int) -> tuple[Array, float]:
        # Bags seek by time alone, and times may repeat, so messages are counted from the start.
        if index < self._position:
            self._rewind()
        skipped, self._position = index - self._position, index + 1
        with self._error_context(f"frame {index}"):
            found = next(islice(self._messages, skipped, None), InputError("the bag lacks it"))
            if isinstance(found, Exception):
                raise found
            connection, logged_ns, data = found
            message: Any = self._reader.deserialize(data, connection.msgtype)
            if connection.msgtype == _RAW:
                pixels = unpack_image(message)
            else:
                pixels = decode_image(message.data.tobytes(), f"format {message.format!r}")
        return pixels, seconds_of(message.header.stamp) or logged_ns / 1e9

    @contextmanager
    def _error_context(self, part: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._path}: {part}: {error}") from None
        except Exception as error:  # Each storage and compression library has errors of its own.
            cause = " ".join(str(error).split()) or type(error).__name__
            raise InputError(f"{self._path}: {part} cannot be read: {cause}") from None
