"""A stage in a process of its own, serving any number of streams.

It keeps each stream's latest state only as a cache, under a token that the coordinator chose.
When the token asked for is not the one held, it says `miss`, and the coordinator replays.
"""

import gc
import time
from contextlib import closing
from typing import Any

from contourflow.algorithms.portable import from_plain, to_plain
from contourflow.errors import InputError, error_context
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.engine import stream_options
from contourflow.pipeline.executors.local import one_thread, prepare_stages, reporting_compilation
from contourflow.pipeline.graph import stage_class
from contourflow.pipeline.handshake import hello_reply, spec_of
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.launch.processes import endpoint_of, make_socket_folder
from contourflow.pipeline.watchdog import (
    MAX_CALL_NAME,
    CrashRecord,
    StageFailed,
    describe,
    retry,
)
from contourflow.transports.codec import Body, Message, MessageError
from contourflow.transports.server import Request, Server

_IDLE_S = 60


class Worker:
    def __init__(self, launch: Launch, process: Process, run_context: RunContext) -> None:
        self._node = process.node
        self._hello = hello_reply(launch, process)
        self._states: dict[str, tuple[str, Any, float]] = {}  # With when it was made.
        with error_context(launch.file):
            kind = stage_class(process.node, spec_of(launch, process.node))
        self._upstream = [
            spec for stream in launch.streams for spec in launch.graph_of(stream).nodes.items()
        ]
        self._stage = kind(launch.full_settings)
        with reporting_compilation(run_context.report):
            served = [s for s in launch.streams if process.node in launch.graph_of(s).nodes]
            prepare_stages([self._stage], [stream_options(launch.streams[s]) for s in served])
        crash_file = make_socket_folder(launch) / f"{process.name}.crash"
        self._crashes = CrashRecord(crash_file, launch.hang_seconds, run_context.after_crash)

    def answer(self, server: Server, request: Request) -> None:
        message = request.message
        try:
            if message.kind == "hello":
                server.reply(request, self._hello)
            elif message.kind != "step":
                raise MessageError(f"a worker takes no {message.kind!r}")
            elif (stepped := self._step(message)) is None:
                server.reply(request, {}, "miss")
            else:
                self._deliver(server, request, stepped)
        except MessageError as error:
            server.refuse(request, str(error))
        except InputError as error:
            server.reply(request, {"text": str(error)}, "bad-input")
        except StageFailed as error:
            server.reply(request, {"text": str(error)}, "failed")

    def _step(self, message: Message) -> Body | None:
        stream, token = message.field("stream", str), message.field("token", str)
        if stream not in self._states:  # Streams come and go while it runs.
            idle = time.monotonic() - _IDLE_S
            self._states = {name: held for name, held in self._states.items() if held[2] > idle}
        if len(token) > MAX_CALL_NAME or not (token.isascii() and token.isalnum()):
            raise MessageError(f"a token is up to {MAX_CALL_NAME} letters and digits")
        if (base := message.optional("base", str)) is None:
            state = self._restore(message.body.get("state"))
        else:
            held, state, _ = self._states.get(stream, (None, None, 0))
            if held != base:
                return None
        inputs = self._restore(message.field("inputs", dict))
        with self._crashes.guarding(self._node, token):
            began = time.thread_time()
            state, outputs = retry(self._node, lambda: self._stage.step(state, inputs))
            stepped = {"outputs": outputs, "cpu_s": time.thread_time() - began}
        self._states[stream] = (token, state, time.monotonic())
        if state is None or message.optional("snapshot", bool):
            stepped["state"] = state
        return stepped

    def _deliver(self, server: Server, request: Request, stepped: Body) -> None:
        try:
            server.reply(request, to_plain(stepped))
        except (TypeError, MessageError) as error:
            raise StageFailed(f"{self._node} gave what cannot be sent: {describe(error)}") from None

    def _restore(self, plain: Any) -> Any:
        try:
            return from_plain(plain)
        except ValueError as error:
            if not self._upstream:
                raise MessageError(str(error)) from None
        # A value may be of a class that another stage's module declares. Loading every stage
        # only now keeps the usual worker small.
        upstream, self._upstream = self._upstream, []
        for name, spec in upstream:
            stage_class(name, spec)
        return self._restore(plain)


def serve_worker(launch: Launch, process: Process, run_context: RunContext) -> None:
    with closing(Server(endpoint_of(launch, process, process.host))) as server:
        worker = Worker(launch, process, run_context)
        gc.freeze()  # Spares each full collection a walk through numba's objects.
        run_context.report("ready", {})
        with one_thread():
            while True:
                if request := server.receive(1):
                    worker.answer(server, request)
