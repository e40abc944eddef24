"""One pass through a video file: numbers and times its frames, and goes on past damage."""

import heapq
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import av
import av.logging
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream

# Frames leave a decoder up to this many packets after they enter it.
REORDER_FRAMES = 16
MAX_FAILED_READS = 1000
MAX_GAP_S = 600
FfmpegLog = list[tuple[int, str, str]]  # Level, component, and the text.


@contextmanager
def capture_ffmpeg_log() -> Iterator[FfmpegLog]:
    """Collect FFmpeg's errors on this thread. Much damage is logged, and never raised."""
    if av.logging.get_level() is None:
        # What is logged outside this block is noise from cameras, and may quote a password.
        logging.getLogger("libav").addHandler(logging.NullHandler())
        logging.getLogger("libav").propagate = False
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
    with av.logging.Capture() as logs:
        yield logs


def read_packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet | None]:
    """The stream's packets, with None wherever the container is damaged."""
    packets, failures = container.demux(stream), 0
    while failures < MAX_FAILED_READS:
        try:
            with capture_ffmpeg_log() as logs:
                packet = next(packets, None)
        except (av.FFmpegError, IndexError) as error:  # IndexError: damage made up a new stream.
            if isinstance(error, av.error.ExitError):  # A server stopped sending.
                failures = MAX_FAILED_READS
            packets, failures = container.demux(stream), failures + 1
            yield None
            continue
        # The parser logs under the codec's name, and loses no packet.
        if any(name == container.format.name for _, name, _ in logs) or (
            packet is not None and packet.is_corrupt
        ):
            yield None
        if packet is None:
            return
        if packet.size:
            failures = 0
            yield packet


@dataclass(frozen=True, slots=True)
class Decoded:
    index: int
    time: float
    picture: av.VideoFrame
    damaged: bool  # It, or something just before it, could not be read completely.


class Decoder:
    """Frames lost to damage keep their numbers, so later ones match the undamaged file.

    `packet_is_frame` says that counting packets counts frames. `first_pts` is the stamp of
    frame 0; packets before it never give a frame.
    """

    def __init__(
        self,
        stream: VideoStream,
        fps: float,
        packet_is_frame: bool,
        first_pts: int | None,
        threads: int = 1,
    ) -> None:
        self._codec = stream.codec_context
        # Threads conceal damage differently on each run, and report it late.
        self._codec.thread_count, self._codec.thread_type = threads, "AUTO"
        self._tick_s = stream.time_base or 0
        self._fps = fps
        self._packet_is_frame = packet_is_frame
        self._first_pts = first_pts
        self._pending_pts: list[int] = []  # A heap, for the frames that are still to come.
        self._recount_frames = self._retime_frames = 0
        # AVI stores no presentation times, so FFmpeg's are shuffled where frames are reordered.
        self._by_dts = stream.container.format.name == "avi" and self._codec.has_b_frames
        self._time: float | None = None
        self._gap = (0.0, 0.0)  # The times around the latest lost frames.
        self._from_pts: int | None = None  # Until the frame of `begin_at` has come.
        self._key_pts: int | None = None
        self.is_exact = True  # Whether that frame is as a full pass gives it.
        self.errors: FfmpegLog = []  # About the latest packet.
        self.index = -1
        self.damaged = False  # Since the latest frame.

    def yields_frame(self, packet: av.Packet) -> bool:
        if packet.pts is None or self._first_pts is None:
            return not packet.is_discard
        leading = self.index < REORDER_FRAMES and packet.pts < self._first_pts
        return not packet.is_discard and not leading

    def skip(self, packets: list[av.Packet]) -> None:
        """Count a group of pictures without decoding it."""
        self.index += sum(map(self.yields_frame, packets))
        self._recount_frames = REORDER_FRAMES

    def begin_at(self, index: int, pts: int, key_pts: int) -> None:
        """The packets start at a key frame. Give nothing before frame `index`, with stamp `pts`."""
        self.index, self._from_pts, self._key_pts = index - 1, pts, key_pts
        self.is_exact = False

    def decode(self, packet: av.Packet | None) -> list[Decoded]:
        if packet is None:
            self.damaged, self._retime_frames = True, REORDER_FRAMES
            return []
        if self._from_pts is not None and packet.pts is not None:
            if packet.pts < (self._key_pts or 0):
                return []  # It refers to the group before.
            # In other codecs, a higher temporal layer may refer to a "non-reference" frame.
            is_unused = packet.pts < self._from_pts and self._codec.name == "h264"
            self._codec.skip_frame = "NONREF" if is_unused else "DEFAULT"
            if packet.pts < self._from_pts:
                return self._send(packet)
        if self._packet_is_frame and packet.pts is not None and self.yields_frame(packet):
            heapq.heappush(self._pending_pts, packet.pts)
        return self._send(packet)

    def decode_all(self, packets: Iterable[av.Packet | None]) -> Iterator[Decoded]:
        for packet in packets:
            yield from self.decode(packet)
        yield from self.finish()

    def finish(self) -> list[Decoded]:
        """The frames that were held back. They came before whatever is wrong with the end."""
        ends_damaged, self.damaged = self.damaged, False
        rest = self._send(None)
        self.damaged |= ends_damaged
        return rest

    def _send(self, packet: av.Packet | None) -> list[Decoded]:
        with capture_ffmpeg_log() as self.errors:
            try:
                pictures, failed = self._codec.decode(packet), False
            except av.FFmpegError:
                pictures, failed = [], True
        # After a seek, an open group drops references that were never decoded.
        errors = [text for *_, text in self.errors if self._key_pts is None or "mmco" not in text]
        if failed or errors:
            self._recount_frames = REORDER_FRAMES
        self.damaged |= failed
        if self._from_pts is not None:
            pictures = [each for each in pictures if self._is_wanted(each)]
        return [self._number(each) for each in pictures if not self._is_late(each)]

    def _is_wanted(self, picture: av.VideoFrame) -> bool:
        # A key frame that only begins a gradual refresh never gives the exact image.
        self.is_exact |= picture.pts == self._key_pts and picture.pict_type == PictureType.I
        self.is_exact &= not self._recount_frames
        if picture.pts is not None and self._from_pts is not None and picture.pts < self._from_pts:
            return False
        self._from_pts, self._codec.skip_frame = None, "DEFAULT"
        return True

    def _is_late(self, picture: av.VideoFrame) -> bool:
        """After damage a frame can come out of order, when it was already counted as lost."""
        return bool(self._retime_frames) and self._gap[0] < self._time_of(picture) < self._gap[1]

    def _number(self, picture: av.VideoFrame) -> Decoded:
        time = self._time_of(picture)
        completed = 0
        while self._pending_pts and picture.pts is not None and self._pending_pts[0] <= picture.pts:
            heapq.heappop(self._pending_pts)
            completed += 1
        step = 1
        if self._retime_frames or (self._recount_frames and not self._packet_is_frame):
            if self._time is not None and time - self._time < MAX_GAP_S:
                step = round((time - self._time) * self._fps)
        elif self._recount_frames:
            step = completed
        if step <= 1:
            self._recount_frames = max(self._recount_frames - 1, 0)
            self._retime_frames = max(self._retime_frames - 1, 0)
        elif self._time is not None:
            self._gap = self._time, time
        self.index, self._time = self.index + max(step, 1), time
        damaged, self.damaged = self.damaged or picture.is_corrupt or step > 1, False
        return Decoded(self.index, time, picture, damaged)

    def _time_of(self, picture: av.VideoFrame) -> float:
        stamp = picture.dts if self._by_dts or picture.pts is None else picture.pts
        if stamp is not None:
            return float(stamp * self._tick_s)
        return 0.0 if self._time is None else self._time + 1 / self._fps
