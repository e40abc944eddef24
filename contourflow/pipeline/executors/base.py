"""A stage's state as the coordinator holds it: a snapshot, and the inputs since."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from contourflow.nodes.stage import Ports


@dataclass(frozen=True, slots=True, eq=False)
class ReplayLog:
    """Both parts are in the plain form. Stages are deterministic, so replay is exact."""

    snapshot: Any = None
    backlog: tuple[Any, ...] = ()
    token: str | None = None  # Under which a worker may hold the resulting state.
    replay_s: float = 0.0  # The CPU time that replaying the backlog takes.


class Executor(ABC):
    """An `engine.Call` whose states can be saved, and rolled back after a frame that fails."""

    want_snapshots = False  # Set on a frame that a checkpoint follows, which keeps that small.

    @abstractmethod
    def prepare(self) -> None:
        """Wait until every stage is ready."""

    @abstractmethod
    def __call__(self, name: str, inputs: Ports) -> tuple[Ports, float]:
        """Raises StageFailed for a frame that the stage cannot process."""

    @abstractmethod
    def commit(self) -> None:
        """Keep what the calls since the last commit did."""

    @abstractmethod
    def roll_back(self) -> None:
        """Forget what they did."""

    @abstractmethod
    def save(self) -> dict[str, ReplayLog]:
        """The committed states."""

    @abstractmethod
    def load(self, logs: Mapping[str, ReplayLog]) -> None:
        """Undo `save`, of either kind of stages. Follows `prepare`."""

    def serving(self, node: str) -> str:
        """The name of the process that ran the node last."""
        return node

    def close(self) -> None:  # noqa: B027 - direct calls hold nothing open.
        """Let go of connections."""
