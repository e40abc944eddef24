"""The capture node: reads a stream's source, and hands over the frame after a given one."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict

from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.sources import open_source
from contourflow.io.starts import check_inputs
from contourflow.pipeline.cores import on_any_core, step_aside
from contourflow.pipeline.duty import Duty
from contourflow.pipeline.feed import Feed, Shot, SourceFacts
from contourflow.pipeline.greeting import greeting
from contourflow.pipeline.launch import Launch
from contourflow.pipeline.placement import Process, endpoint_of
from contourflow.transports.codec import MessageError
from contourflow.transports.server import Request, Server


class DirectFeed(Feed):
    def __init__(self, launch: Launch, process: Process, duty: Duty) -> None:
        assert process.stream is not None
        stream = launch.streams[process.stream]
        self._source = open_source(
            stream.source,
            start=stream.start,
            every=stream.every,
            live=stream.live,
            wait=duty.wait_for_camera,
            keys=endpoint_of(launch, process, process.host).keyring,
        )
        self._frames: Iterator[Frame] | None = None
        self._latest = -1
        self._dropped = 0

    def facts(self) -> SourceFacts:
        return SourceFacts(self._source.name, float(self._source.fps), self._source.frame_count)

    def take(self, after: int | None) -> Shot | None:
        began, source = time.thread_time(), self._source
        position = -1 if after is None else after
        # A file goes back for a coordinator that was restarted; a live source cannot.
        moved = position > self._latest if source.live else position != self._latest
        if self._frames is None or moved:
            self._frames, self._latest = source.frames(after), position
        if (frame := next(self._frames, None)) is None:
            return None
        dropped, self._dropped = source.dropped - self._dropped, source.dropped
        self._latest = frame.index
        decoded = source.arrived or time.monotonic()
        return Shot(frame, decoded, dropped, time.thread_time() - began)

    def close(self) -> None:
        self._source.close()


def _answer(server: Server, request: Request, outcome: Shot | InputError | None) -> None:
    if isinstance(outcome, InputError):
        server.reply(request, {"text": str(outcome)}, "bad-input")
    else:
        server.reply(request, {"ended": True} if outcome is None else outcome.body())


def _read(feed: Feed, after: int | None) -> Shot | InputError | None:
    try:
        return feed.take(after)
    except InputError as error:
        return error


class _FileReader:
    """Reads the next frame as soon as one is handed over."""

    def __init__(self, feed: Feed, server: Server) -> None:
        self._feed, self._server = feed, server
        self._ahead: dict[int | None, Shot | InputError | None] = {}

    def ask(self, after: int | None, request: Request) -> None:
        outcome = self._ahead[after] if after in self._ahead else _read(self._feed, after)
        _answer(self._server, request, outcome)
        self._ahead = {}
        if isinstance(outcome, Shot):
            with on_any_core():
                self._ahead[outcome.frame.index] = _read(self._feed, outcome.frame.index)

    def advance(self) -> None:
        """No request is ever left waiting."""


class _LiveReader:
    """Reads in a thread, since a dead camera blocks for as long as it is dead."""

    def __init__(self, feed: Feed, server: Server) -> None:
        self._feed, self._server = feed, server
        self._thread = ThreadPoolExecutor(1, "reader")
        self._reading: tuple[int | None, Future[Shot | InputError | None]] | None = None
        self._asked: deque[tuple[int | None, Request]] = deque(maxlen=8)

    def ask(self, after: int | None, request: Request) -> None:
        self._asked.append((after, request))

    def advance(self) -> None:
        """Answer the oldest request if its frame is there, or see that it is being read."""
        if not self._asked or (self._reading is not None and not self._reading[1].done()):
            return
        after, request = self._asked[0]
        if self._reading is None or self._reading[0] != after:
            self._reading = (after, self._thread.submit(_read, self._feed, after))
            self._reading[1].add_done_callback(lambda _: self._server.wake())
            return
        outcome, self._reading = self._reading[1].result(), None
        self._asked.popleft()
        if self._asked:
            self._server.wake()
        _answer(self._server, request, outcome)


def serve_capture(launch: Launch, process: Process, duty: Duty) -> None:
    assert process.stream is not None
    stream = launch.streams[process.stream]
    if duty.run and not (stream.endless or duty.restarts or duty.resume):
        # The coordinator would find the same mistakes, but it takes longer to start.
        check_inputs(stream.source, stream, stream.start, stream.every)
    if not stream.drops_frames:
        step_aside()
    with (
        closing(Server(endpoint_of(launch, process, process.host))) as server,
        closing(DirectFeed(launch, process, duty)) as feed,
    ):
        hello = greeting(launch, process) | {"source": asdict(feed.facts())}
        reader = (_LiveReader if stream.drops_frames else _FileReader)(feed, server)
        duty.report("ready", {})
        while True:
            if request := server.receive(1):
                try:
                    if request.message.kind == "hello":
                        server.reply(request, hello)
                    elif request.message.kind == "next":
                        reader.ask(request.message.optional("after", int), request)
                    else:
                        raise MessageError(f"capture takes no {request.message.kind!r}")
                except MessageError as error:
                    server.refuse(request, str(error))
            reader.advance()
