"""The stages of `--in-process`: direct calls, with the same attempts and checkpoints."""

from collections.abc import Mapping
from typing import Any

from contourflow.algorithms.portable import flatten, restore
from contourflow.nodes.stage import Ports, Stage
from contourflow.pipeline.attempts import attempt
from contourflow.pipeline.compiling import reporting_compilation
from contourflow.pipeline.duty import Report
from contourflow.pipeline.local import LocalStages
from contourflow.pipeline.stream.history import History, Stages


class DirectStages(Stages):
    def __init__(self, stages: Mapping[str, Stage], report: Report) -> None:
        self._stages, self._report = stages, report
        self._committed: dict[str, Any] = {}

    def prepare(self) -> None:
        with reporting_compilation(self._report):
            self._local = LocalStages(self._stages)

    def __call__(self, name: str, inputs: Ports) -> tuple[Ports, float]:
        return attempt(name, lambda: self._local(name, inputs))

    def commit(self) -> None:
        self._committed = dict(self._local.states)

    def roll_back(self) -> None:
        self._local.states = dict(self._committed)

    def save(self) -> dict[str, History]:
        return {name: History(flatten(state)) for name, state in self._committed.items()}

    def load(self, histories: Mapping[str, History]) -> None:
        for name, history in histories.items():
            self._local.states[name] = restore(history.snapshot)
            for inputs in history.backlog:
                self._local(name, restore(inputs))
        self.commit()
