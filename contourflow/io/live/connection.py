"""One connection to a camera or feed through PyAV, and its error messages."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import av
from av.container import InputContainer

from contourflow.errors import InputError, nearest_name
from contourflow.io.live import DEVICE
from contourflow.io.live.credentials import redact, reveal
from contourflow.io.sources.decoder import capture_ffmpeg_log
from contourflow.io.sources.network import CertificateError, Trust, open_url
from contourflow.io.sources.video import DECODER_OPTIONS, LENIENT_METADATA

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "srt", "udp", "tcp")
# FFmpeg cuts off the rest, and the camera would just refuse the password.
_MAX_RTSP_LOGIN = 127

_CAUSES: dict[type[Exception], str] = {
    av.error.HTTPUnauthorizedError: "the user name or password was refused",
    av.error.HTTPForbiddenError: "access is forbidden",
    av.error.HTTPNotFoundError: "the server has no such stream",
    av.error.ExitError: "no answer in time",
    av.error.InvalidDataError: "what it sends is not video",
    av.error.EOFError: "the stream ended",
    av.error.PermissionError: "permission denied; is this user in the group 'video'?",
    av.error.OSError: "the host is unknown, or the connection broke",
}


@dataclass(frozen=True, slots=True)
class ReadParams:
    open_timeout_s: float = 5.0
    poll_s: float = 0.005
    no_frame_s: float = 20.0  # Longer than the time between key frames that cameras offer.
    # If decoding takes more than this fraction of the time, frames pile up in the network.
    max_decoding_fraction: float = 0.8
    max_backlog_s: float = 0.15  # Packets are skipped once the excess adds up to this.


PARAMS = ReadParams()
OnPacket = Callable[[av.Packet, bool], None]  # With whether it will be decoded.


class CameraError(Exception):
    """Says why no frames come. PyAV's own errors quote the URL, password and all."""

    def __init__(self, cause: str, refused: bool = False) -> None:
        super().__init__(cause)
        self.refused = refused  # The camera is there, but one side's credentials are refused.

    @classmethod
    def of(cls, error: av.FFmpegError) -> "CameraError":
        if isinstance(error, CertificateError):
            return cls(str(error.strerror), refused=True)
        refused = isinstance(error, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError)
        return cls(_CAUSES.get(type(error)) or str(error.strerror).lower(), refused)


class Stalled(CameraError):
    """The connection is open, but no frames arrive."""


def connect(address: str, stall_s: float, trust: Trust) -> InputContainer:
    """Reads on the result fail after `stall_s` of silence."""
    target, demuxer, options = ffmpeg_target(address)
    try:
        # FFmpeg's log may quote the URL too.
        with capture_ffmpeg_log() as logs:
            container = open_url(
                target,
                trust,
                logs,
                format=demuxer,
                # By default FFmpeg holds back seconds of video to study it.
                container_options={"analyzeduration": "200000", "fpsprobesize": "0", **options},
                options=DECODER_OPTIONS.copy(),
                timeout=(max(PARAMS.open_timeout_s, stall_s), stall_s),
                **LENIENT_METADATA,
            )
    except av.error.ProtocolNotFoundError:  # SRT, unless the user built PyAV with it.
        failure: Exception = InputError(
            f"{redact(address)}: PyAV's FFmpeg lacks this protocol; "
            "relay the feed as RTSP, for example with mediamtx"
        )
    except av.FFmpegError as error:
        failure = CameraError.of(error)
    else:
        if container.streams.video:
            return container
        container.close()
        failure = CameraError("it sends no video")
    # Raised out here, so that no traceback can show PyAV's error as its context.
    raise failure


def decode_frames(
    container: InputContainer, stall_s: float, on_packet: OnPacket | None = None
) -> Iterator[tuple[av.VideoFrame, int]]:
    """Each frame, with how many were skipped before it. Ends only with a `CameraError`."""
    try:
        yield from _decode(container, stall_s, on_packet)
        failure = CameraError("the stream ended")
    except av.error.ExitError:
        failure = Stalled(_CAUSES[av.error.ExitError])
    except av.FFmpegError as error:
        failure = CameraError.of(error)
    raise failure


def _decode(
    container: InputContainer, stall_s: float, on_packet: OnPacket | None
) -> Iterator[tuple[av.VideoFrame, int]]:
    video = container.streams.video[0]
    if video.codec_context is None:
        raise CameraError("its codec is not supported; set the camera to H.264")
    video.codec_context.thread_count = 1
    video.codec_context.options = {**DECODER_OPTIONS}
    read_at = packet_at = frame_at = time.monotonic()
    backlog_s = 0.0
    # The H.265 decoder makes up grey images when it joins between key frames.
    skipped, skipping, started = 0, video.codec_context.name == "hevc", False
    # All streams, since sound that goes on while the image has stopped resets PyAV's timer.
    for packet in _packets(container, stall_s):
        now = time.monotonic()
        # When a read times out, FFmpeg hands over the old frame that its parser was holding.
        if now - read_at >= stall_s:
            raise Stalled(_CAUSES[av.error.ExitError])
        if packet.stream_index == video.index and packet.size:
            packet_at = now
            # Decoding cannot start again before a key frame.
            skipping = backlog_s > PARAMS.max_backlog_s or (skipping and not packet.is_keyframe)
            skipped += skipping and started
            if on_packet:
                on_packet(packet, not skipping)
            for picture in () if skipping else _decode_packet(packet):
                yield picture, skipped
                skipped, frame_at, started = 0, now, True
        if now - packet_at > stall_s or now - frame_at > PARAMS.no_frame_s + stall_s:
            raise Stalled("it sends no frames")
        done = time.monotonic()
        allowed_s = PARAMS.max_decoding_fraction * (done - read_at)
        backlog_s = max(0.0, backlog_s + (done - now) - allowed_s)
        read_at = done


def _packets(container: InputContainer, stall_s: float) -> Iterator[av.Packet]:
    """Waits on behalf of devices such as AVFoundation's, which answer EAGAIN between frames."""
    read_at = time.monotonic()
    while time.monotonic() - read_at < stall_s:
        try:
            for packet in container.demux():
                yield packet
                read_at = time.monotonic()
            return
        except av.error.BlockingIOError:
            time.sleep(PARAMS.poll_s)
    raise Stalled(_CAUSES[av.error.ExitError])


def _decode_packet(packet: av.Packet) -> list[av.VideoFrame]:
    try:
        return [frame for frame in packet.decode() if isinstance(frame, av.VideoFrame)]
    except av.error.InvalidDataError:
        return []  # Usual when joining between key frames, and no reason to reconnect.


def ffmpeg_target(address: str) -> tuple[str, str | None, dict[str, str]]:
    if DEVICE.fullmatch(address):
        if sys.platform == "darwin":
            return f"{address}:none", "avfoundation", {"framerate": "30"}
        return f"/dev/video{address}" if address.isdigit() else address, "v4l2", {}
    scheme, _, rest = reveal(address).partition("://")
    scheme = scheme.lower()
    if scheme not in SCHEMES:
        hint = nearest_name(scheme, [*SCHEMES, "zmq+ipc", "zmq+tcp"])
        raise InputError(f"{redact(address)}: unknown kind of address: {hint}")
    if scheme.startswith("rtsp") and len(rest.split("/")[0].rpartition("@")[0]) > _MAX_RTSP_LOGIN:
        raise InputError(
            f"{redact(address)}: user name and password must fit in {_MAX_RTSP_LOGIN} "
            "characters, where a symbol counts as 3"
        )
    # Over UDP, lost packets smear the image. Cameras without TCP still get UDP.
    options = {"rtsp_flags": "prefer_tcp"} if scheme.startswith("rtsp") else {}
    return f"{scheme}://{rest}", None, options
