"""The small net that fuses cues."""

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from contourflow.algorithms.arrays import Field
from contourflow.algorithms.nets import Net, open_net

# Cues as (cue, row, column) -> log-odds per cell, and the expected overlap with the truth.
Fusion = Callable[[Field], tuple[Field, float]]
WEIGHTS = Path(__file__).parents[2] / "weights"


class FusionNet:
    def __init__(self, model: Path) -> None:
        self._model = model

    @cached_property
    def _net(self) -> Net:
        """Opened late: the coordinator builds stages, but runs no net."""
        return open_net(self._model)

    def __call__(self, cues: Field) -> tuple[Field, float]:
        log_odds, quality = self._net(cues[None])
        return log_odds[0, 0], 0.5 + 0.5 * math.tanh(quality.item() / 2)
