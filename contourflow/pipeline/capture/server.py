"""The capture node: reads a stream's source, and sends the frame after a given index."""

import math
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from itertools import islice

import numpy as np

from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.live.base import LiveSource
from contourflow.io.prompts.schedule import check_inputs
from contourflow.io.recording.packets import Cursor, Packet
from contourflow.io.sources import open_source
from contourflow.io.sources.samples import sample_frames
from contourflow.pipeline.capture.base import CapturedFrame, FrameReader, SourceInfo
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.handshake import hello_reply
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.launch.processes import endpoint_of
from contourflow.transports.codec import Body, MessageError
from contourflow.transports.server import Request, Server

# A file's small frames travel a few at a time, since each request costs most of a millisecond.
_BATCH_FRAMES, _BATCH_BYTES = 4, 6 * 2**20
_POLL_S = 1

ReadResult = list[CapturedFrame] | InputError  # Empty at the end of the source.


class LocalFrameReader(FrameReader):
    def __init__(self, launch: Launch, process: Process, run_context: RunContext) -> None:
        assert process.stream is not None
        stream = launch.streams[process.stream]
        self._source = open_source(
            stream.source,
            start=stream.start,
            every=stream.every,
            live=stream.live,
            wait=run_context.wait_for_camera,
            keys=endpoint_of(launch, process, process.host).keyring,
            ca_file=stream.ca_file,
            insecure=stream.insecure,
        )
        self._frames: Iterator[Frame] | None = None
        self._latest = -1
        self._clock_s = 0.0  # Is added to the file's own times.
        if stream.start_time is not None:
            with open_source(stream.source, warn=lambda _: None) as whole:
                self._clock_s = stream.start_time - next(whole.frames()).time
        self._dropped = 0
        self._path, self._sampled = stream.source, math.inf
        self._samples: Iterator[Frame] = iter(())
        self._cursor: Cursor | None = None
        if stream.record_mode != "off" and isinstance(self._source, LiveSource):
            self._source.keep_packets()

    def facts(self) -> SourceInfo:
        source = self._source
        return SourceInfo(source.name, float(source.fps), source.frame_count, source.live)

    def take(self, after: int | None) -> CapturedFrame | None:
        began, source = time.thread_time(), self._source
        position = -1 if after is None else after
        # A file goes back for a coordinator that was restarted; a live source cannot.
        moved = position > self._latest if source.live else position != self._latest
        if self._frames is None or moved:
            self._frames, self._latest = source.frames(after), position
        if (frame := next(self._frames, None)) is None:
            return None
        dropped, self._dropped = source.dropped - self._dropped, source.dropped
        self._latest, frame = frame.index, replace(frame, time=frame.time + self._clock_s)
        decoded = source.arrived or time.monotonic()
        return CapturedFrame(frame, decoded, dropped, time.thread_time() - began)

    def sample(self, number: int) -> CapturedFrame | None:
        if number != self._sampled + 1:
            self._samples = islice(sample_frames(self._path), number, None)
        frame, self._sampled = next(self._samples, None), number
        return CapturedFrame(frame, time.monotonic(), 0, 0.0) if frame else None

    def problem(self) -> str | None:
        return self._source.problem

    def packets(self) -> list[Packet]:
        packets, has_more = list[Packet](), True
        while has_more:
            more, self._cursor, has_more = self.packets_from(self._cursor)
            packets += more
        return packets

    def packets_from(self, cursor: Cursor | None) -> tuple[list[Packet], Cursor | None, bool]:
        if not isinstance(self._source, LiveSource):
            return [], None, False
        packets, cursor, has_more = self._source.packets(cursor)
        return [replace(each, time=each.time + self._clock_s) for each in packets], cursor, has_more

    def close(self) -> None:
        self._source.close()


def _answer(server: Server, request: Request, reading: ReadResult) -> None:
    if isinstance(reading, InputError):
        server.reply(request, {"text": str(reading)}, "bad-input")
    else:
        server.reply(request, {"frames": [captured.body() for captured in reading]})


def _packets_reply(reader: LocalFrameReader, cursor: list | None) -> Body:
    if cursor is not None and [type(each) for each in cursor] != [str, int]:
        raise MessageError("field 'cursor' must be that of the last reply")
    packets, following, has_more = reader.packets_from((cursor[0], cursor[1]) if cursor else None)
    plain = [asdict(each) | {"data": np.frombuffer(each.data, np.uint8)} for each in packets]
    return {"packets": plain, "cursor": following, "has_more": has_more}


def _read(reader: FrameReader, after: int | None) -> ReadResult:
    try:
        return [captured] if (captured := reader.take(after)) else []
    except InputError as error:
        return error


class _FileReader:
    """Reads the next few frames as soon as a batch is sent."""

    def __init__(self, reader: FrameReader, server: Server) -> None:
        self._reader, self._server = reader, server
        self._ahead: dict[int | None, ReadResult] = {}  # By the index that it follows.
        self._last_sent: Frame | None = None

    def ask(self, after: int | None, request: Request) -> None:
        if after not in self._ahead:
            self._ahead = {after: _read(self._reader, after)}
        reading = self._ahead[after]
        _answer(self._server, request, reading)
        self._last_sent = reading[-1].frame if isinstance(reading, list) and reading else None

    def advance(self) -> None:
        """Read what follows the frames that were sent, unless it has been read already."""
        if self._last_sent is None or self._last_sent.index in self._ahead:
            return
        after, batch = self._last_sent.index, list[CapturedFrame]()
        count = min(max(_BATCH_BYTES // self._last_sent.image.nbytes, 1), _BATCH_FRAMES)
        self._ahead = {after: batch}
        for _ in range(count):
            reading = _read(self._reader, after)
            if isinstance(reading, InputError) or not reading:
                self._ahead[after] = reading  # The frames before it are tracked first.
                return
            batch += reading
            after = batch[-1].frame.index
            if batch[-1].frame.size != self._last_sent.size:
                return  # Several frames of the new size may not fit in a message.


class _LiveReader:
    """Reads in a thread, since a read blocks while the camera is down."""

    def __init__(self, reader: FrameReader, server: Server) -> None:
        self._reader, self._server = reader, server
        self._thread = ThreadPoolExecutor(1, "reader")
        self._reading: tuple[int | None, Future[ReadResult]] | None = None
        self._asked: deque[tuple[int | None, Request]] = deque(maxlen=8)
        self._asked_at = 0.0

    def ask(self, after: int | None, request: Request) -> None:
        self._asked.append((after, request))
        self._asked_at = time.monotonic()

    def advance(self) -> None:
        """Answer the oldest request if its frame is there, or start reading it."""
        if not self._asked:
            return
        if self._reading is not None and not self._reading[1].done():
            if time.monotonic() >= self._asked_at + _POLL_S and (problem := self._reader.problem()):
                self._server.reply(self._asked.popleft()[1], {"problem": problem})  # It asks again.
            return
        after, request = self._asked[0]
        if self._reading is None or self._reading[0] != after:
            self._reading = (after, self._thread.submit(_read, self._reader, after))
            self._reading[1].add_done_callback(lambda _: self._server.wake())
            return
        # The reading stays, since a coordinator that has died meanwhile is followed by another.
        outcome = self._reading[1].result()
        self._asked.popleft()
        if self._asked:
            self._server.wake()
        _answer(self._server, request, outcome)


def serve_capture(launch: Launch, process: Process, run_context: RunContext) -> None:
    assert process.stream is not None
    stream = launch.streams[process.stream]
    is_new = run_context.run and not (run_context.restarts or run_context.resume)
    if is_new and not stream.endless and stream.at is None:
        # The coordinator would find the same mistakes, but it takes longer to start.
        check_inputs(stream.source, stream, stream.start, stream.every)
        if stream.detector:
            from contourflow.models.detection import describe_detector

            describe_detector(stream.detector).select(stream.classes)
    with (
        closing(Server(endpoint_of(launch, process, process.host))) as server,
        closing(LocalFrameReader(launch, process, run_context)) as source,
    ):
        hello = hello_reply(launch, process) | {"source": asdict(source.facts())}
        reader = (_LiveReader if stream.drops_frames else _FileReader)(source, server)
        run_context.report("ready", {})
        while True:
            if request := server.receive(_POLL_S):
                try:
                    if request.message.kind == "hello":
                        server.reply(request, hello)
                    elif (number := request.message.optional("sample", int)) is not None:
                        if stream.drops_frames or number < 0:
                            raise MessageError("only a file has samples, counted from 0")
                        found = source.sample(number)
                        _answer(server, request, [found] if found else [])
                    elif request.message.kind == "next":
                        reader.ask(request.message.optional("after", int), request)
                    elif request.message.kind == "packets":
                        cursor = request.message.optional("cursor", list)
                        server.reply(request, _packets_reply(source, cursor))
                    else:
                        raise MessageError(f"capture takes no {request.message.kind!r}")
                except MessageError as error:
                    server.refuse(request, str(error))
            reader.advance()
