"""The coordinator's socket for clients, served by a thread so that none can hold up the loop."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Protocol

from contourflow.io.output import layout
from contourflow.pipeline.coordinator.commands import COMMAND_KINDS, SHAPE_KINDS, Answer, Commands
from contourflow.pipeline.coordinator.result_buffer import ResultBuffer
from contourflow.pipeline.coordinator.status import StatusReporter
from contourflow.transports.codec import Body, Message, MessageError
from contourflow.transports.endpoint import Endpoint
from contourflow.transports.server import Request, Server

log = logging.getLogger(__name__)

_TICK_S = 0.25
_MAX_HOLD_S = 1  # Then a reader is told that nothing is new, and asks again.
_MAX_READERS = 256
_READ_KINDS = ("records", "events", "picture")
_LINGER_S = 3.0  # At the end, how long a reader may take to come back for the last results.
_PAGE_LINGER_S = 1.5  # For an open page to learn how the run ended.
_FILE_KINDS = (
    *("frame", "mask", "outline", "timeline", "prompts", "doubts"),
    *("edit", "erase", "merge", "split", "swap"),
)


class FileHandler(Protocol):
    @property
    def status(self) -> Callable[[], Body]: ...

    def takes(self, message: Message) -> bool: ...

    def submit(self, message: Message, answer: Answer) -> None: ...


class ControlServer:
    def __init__(
        self,
        endpoint: Endpoint,
        commands: Commands,
        reporter: StatusReporter,
        folder: Path,
        run: str,
    ) -> None:
        self.file: FileHandler | None = None  # Once a file's run has started.
        self.last_file_status: Body = {"file": None}  # In its place, before and after.
        # A file, so that the coordinator's successor in this run knows of the page.
        self._page_mark, self._run = folder / layout.STATE / ".page", run.encode()
        self.is_kept_open = bool(run) and self._page_mark.exists()
        self.is_kept_open = self.is_kept_open and self._page_mark.read_bytes() == self._run
        self._told_end = threading.Event()
        self._server, self._folder = Server(endpoint), folder
        self.commands, self.results, self.reporter = commands, ResultBuffer(), reporter
        reporter.events = self.results.events
        self._held: deque[tuple[float, Request]] = deque(maxlen=_MAX_READERS)
        self._answers: deque[tuple[Request, Body, str]] = deque()
        self._expected: dict[bytes, float] = {}  # Readers, and until when each is waited for.
        self._kinds_read: set[str] = set()
        self._closing = False
        self.results.on_update = self._wake_for_readers
        self._thread = threading.Thread(target=self._serve, name="control", daemon=True)
        self._thread.start()

    def announce_end(self, phase: str, wait_for_reader: bool) -> None:
        """A service may be too slow to start to see any of a short run, unless it is waited for."""
        self.reporter.phase = phase
        self.results.end()
        deadline = time.monotonic() + _LINGER_S
        awaited = {"records", "events"} if wait_for_reader else set()
        while not awaited <= self._kinds_read and time.monotonic() < deadline:
            time.sleep(0.02)
        if self.is_kept_open:
            self._told_end.wait(_PAGE_LINGER_S)

    def close(self) -> None:
        self._closing = True
        self._server.wake()
        self._thread.join()

    def _wake_for_readers(self) -> None:
        if self._held:
            self._server.wake()

    def _serve(self) -> None:
        with closing(self._server), closing(self.reporter):
            while not self._closing or (self.results.ended and self._expected):
                request = self._server.receive(0.02 if self._closing else _TICK_S)
                if request is not None:
                    self._take(request)
                while self._answers:
                    self._reply(*self._answers.popleft())
                self._serve_readers()
                self.reporter.check_peers()

    def _take(self, request: Request) -> None:
        kind = request.message.kind
        try:
            if kind in _READ_KINDS:
                self._held.append((time.monotonic() + _MAX_HOLD_S, request))
            elif self.file is not None and self.file.takes(request.message):
                self.file.submit(request.message, partial(self._answer_later, request))
            elif kind in _FILE_KINDS:
                self._server.reply(request, {"text": self._why_no_file()}, "bad-input")
            elif kind == "keep-open":
                layout.write_whole(self._page_mark, self._run)
                self.is_kept_open = True
                self._server.reply(request, {})
            elif kind in COMMAND_KINDS and (cause := self._why_no_command(kind)):
                self._server.reply(request, {"text": cause}, "bad-input")
            elif kind in COMMAND_KINDS:
                self.commands.submit(request.message, partial(self._answer_later, request))
            elif kind == "status":
                self._server.reply(request, self._status())
            elif kind == "snapshot":
                self._server.reply(request, self.results.events.snapshot(request.message))
            elif kind == "zones":
                self._server.reply(request, self._current_zones())
            elif kind == "ground":
                state, places = self.reporter.state, self.commands.log.places_on()
                size = state and state.first and state.first[1]
                self._server.reply(request, places.calibration | {"size": size})
            else:
                self._server.refuse(request, f"a coordinator takes no {kind!r}")
        except Exception as error:
            log.debug("a request failed", exc_info=True)
            self._server.refuse(request, f"{kind}: {error}")

    def _status(self) -> Body:
        file, phase = self.file, self.reporter.phase
        status = self.reporter.status() | (file.status() if file else self.last_file_status)
        status["folder"] = str(self._folder.absolute())
        if phase in ("finished", "interrupted"):
            self._told_end.set()
            status["state"] = phase
        return status

    def _why_no_file(self) -> str:
        if self.commands.stream.drops_frames:
            return "a live source keeps no frames, so it cannot be edited"
        return "the run is starting" if self.reporter.phase == "starting" else "the run has ended"

    def _why_no_command(self, kind: str) -> str | None:
        stream, state = self.commands.stream, self.reporter.source()["state"]
        if stream.endless and state == "connecting":
            return "no frame has come from the source yet"
        if stream.is_camera and state == "stalled" and kind in SHAPE_KINDS:
            return "the camera sends no frames, so no object can be marked"
        return None

    def _current_zones(self) -> Body:
        """In the current frame's pixels, as clients draw them and send them back."""
        places, size = self.commands.log.places_on(), self.reporter.size
        zones = places.regions if size is None else places.at(size)
        # Clients that know only zones and lines compare and pass on the whole reply.
        return {kind: each for kind, each in zones.tables().items() if each or kind != "ignore"}

    def _answer_later(self, request: Request, body: Body, kind: str) -> None:
        self._answers.append((request, body, kind))
        self._server.wake()

    def _reply(self, request: Request, body: Body, kind: str) -> None:
        if kind == "refused":
            self._server.refuse(request, body["text"])
        else:
            self._server.reply(request, body, kind)

    def _serve_readers(self) -> None:
        now = time.monotonic()
        # Each stays listed while it is looked at, so that a result posted meanwhile wakes us.
        for held in list(self._held):
            deadline, request = held
            reader, kind = request.route[0], request.message.kind
            try:
                body, is_new = self.results.poll(request.message)
            except MessageError as error:
                self._server.refuse(request, str(error))
                self._held.remove(held)
                continue
            self._kinds_read.add(kind)
            self._expected[reader] = now + _LINGER_S
            if is_new or now >= deadline:
                self._server.reply(request, body)
                self._held.remove(held)
                if body["ended"]:
                    del self._expected[reader]
        self._expected = {reader: until for reader, until in self._expected.items() if until > now}
