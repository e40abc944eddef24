"""Calls a slow stage beside a live stream's loop, which never waits for it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from contourflow.algorithms.arrays import Image
from contourflow.errors import InputError
from contourflow.pipeline.engine import LateResult
from contourflow.pipeline.executors.base import Executor
from contourflow.pipeline.executors.local import one_thread
from contourflow.pipeline.watchdog import StageFailed, describe
from contourflow.tracking.types import Ports

log = logging.getLogger(__name__)

_KEPT_FRAMES, _KEPT_BYTES = 12, 64 * 2**20
_LATE_S = 2.0
_RETRY_S = 1.0


class BackgroundCall:
    """An `engine.Background` for one node, with one call in flight.

    Each call has a thread of its own, so nothing is left to close. `executor` is used by those
    alone. `on_call` gets the name of the process that answered, and the seconds that it took.
    The program's exit waits for a call unless it is a `daemon`, as one to a dead node must be.
    """

    def __init__(
        self,
        node: str,
        executor: Executor,
        cpu_budget: float,
        on_call: Callable[[str, float], None] = lambda *_: None,
        daemon: bool = True,
    ) -> None:
        self._node, self._executor, self._on_call = node, executor, on_call
        self._cpu_budget, self._daemon = cpu_budget, daemon
        self._answers: deque[tuple[Ports, float]] = deque()
        self.began: float | None = None  # Of the call in flight.
        self._earliest = 0.0  # When the next call may begin.
        self._first: dict[int, Image] = {}
        self._later: deque[tuple[int, Image]] = deque(maxlen=_KEPT_FRAMES)
        self.failure: str | None = None
        self._refusal: InputError | None = None
        self._ready = threading.Event()
        self._in_thread(self._prepare)

    def wait_until_ready(self, timeout_s: float | None) -> None:
        """Raises InputError if the stage cannot be prepared."""
        self._ready.wait(timeout_s)
        if self._refusal is not None:
            raise self._refusal

    @property
    def is_free(self) -> bool:
        return self.began is None and time.monotonic() >= self._earliest

    @property
    def problem(self) -> str | None:
        if (began := self.began) is not None and (late_s := time.monotonic() - began) > _LATE_S:
            return f"no answer for {late_s:.0f} s; tracking goes on without it"
        return self.failure

    def start(self, inputs: Ports, index: int, image: Image) -> None:
        self.began, self._first = time.monotonic(), {index: image}
        self._in_thread(lambda: self._serve(inputs))

    def poll(self, index: int, image: Image) -> LateResult | None:
        if self.began is None:
            return None
        if not self._answers:
            self._later.append((index, image))
            if len(self._later) * image.nbytes > _KEPT_BYTES:
                self._later.popleft()
            return None
        outputs, cpu_s = self._answers.popleft()
        result = LateResult(outputs, cpu_s, self._first | dict(self._later))
        self._earliest = self.began + (_RETRY_S if self.failure else cpu_s / self._cpu_budget)
        self.began, self._first = None, {}
        self._later.clear()
        return result

    def _in_thread(self, work: Callable[[], None]) -> None:
        threading.Thread(target=work, name=self._node, daemon=self._daemon).start()

    def _prepare(self) -> None:
        try:
            self._executor.prepare()
        except InputError as error:
            self._refusal = error
        finally:
            self._ready.set()

    def _serve(self, inputs: Ports) -> None:
        self._ready.wait()
        with one_thread():
            answer = self._call(inputs)
        self._answers.append(answer)

    def _call(self, inputs: Ports) -> tuple[Ports, float]:
        began = time.monotonic()
        try:
            answer = self._executor(self._node, inputs)
        except Exception as error:
            failure = str(error) if isinstance(error, InputError | StageFailed) else describe(error)
            if failure != self.failure:
                log.warning("tracking goes on without %s: %s", self._node, failure)
            self.failure = failure
            self._executor.roll_back()
            return {}, 0.0
        self.failure = None
        self._executor.commit()
        self._on_call(self._executor.serving(self._node), time.monotonic() - began)
        return answer
