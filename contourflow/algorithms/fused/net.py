"""Runs nets with ONNX Runtime."""

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from contourflow.algorithms.arrays import Field

# Cues as (cue, row, column) -> log-odds per cell, and the expected overlap with the truth.
Fusion = Callable[[Field], tuple[Field, float]]

WEIGHTS = Path(__file__).parents[2] / "weights"


def open_session(model: Path | bytes) -> Any:
    # Late: the coordinator builds stages, but runs no net.
    from contourflow.algorithms.quiet_onnxruntime import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # A memory pattern is kept for every input shape, and windows come in hundreds.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class FusionNet:
    def __init__(self, model: Path) -> None:
        self._model = model

    @cached_property
    def _session(self) -> Any:
        return open_session(self._model)

    def __call__(self, cues: Field) -> tuple[Field, float]:
        log_odds, quality = self._session.run(None, {"cues": cues[None]})
        return log_odds[0, 0], 0.5 + 0.5 * math.tanh(quality.item() / 2)
