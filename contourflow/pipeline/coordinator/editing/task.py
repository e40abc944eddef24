"""What a file's coordinator is working on."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Task:
    name: Literal["tracking", "hindsight", "saving", "overlay"]
    first: int
    last: int  # Below `first` for a backward pass.
    frame: int | None = None  # The latest that was worked on.
    has_begun: bool = True  # If not, `frame` is from the task before.

    @property
    def progress(self) -> float:
        if self.frame is None or not self.has_begun:
            return 0.0
        return min((abs(self.frame - self.first) + 1) / (abs(self.last - self.first) + 1), 1.0)
