"""Runs ONNX graphs: with ONNX Runtime, or with OpenCV on a Python for which that has no build."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import cv2

from contourflow.algorithms.arrays import FloatMap

# The one input -> the outputs, in the graph's order.
Net = Callable[[FloatMap], Sequence[FloatMap]]


def has_onnxruntime() -> bool:
    return find_spec("onnxruntime") is not None


def import_onnxruntime(module: str = "onnxruntime") -> ModuleType:
    """Its builds send usage events to Microsoft, unless this variable is set before they load."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module(module)


def open_net(model: Path) -> Net:
    return with_onnxruntime(model) if has_onnxruntime() else with_opencv(model)


def with_onnxruntime(model: Path) -> Net:
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # A memory pattern is kept for every input shape, and windows come in hundreds.
    options.enable_mem_pattern = False
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda values: session.run(None, {name: values})


def with_opencv(model: Path) -> Net:
    net = cv2.dnn.readNetFromONNX(str(model))
    outputs = net.getUnconnectedOutLayersNames()

    def run(values: FloatMap) -> Sequence[FloatMap]:
        net.setInput(values)
        return net.forward(outputs)

    return run


# Cues as (cue, row, column) -> log-odds per cell, and the expected overlap with the ground truth.
Fusion = Callable[[FloatMap], tuple[FloatMap, float]]
WEIGHTS = Path(__file__).parents[1] / "weights"


class FusionNet:
    def __init__(self, model: Path) -> None:
        self._model = model

    @cached_property
    def _net(self) -> Net:
        """Opened late: the coordinator builds stages, but runs no net."""
        return open_net(self._model)

    def __call__(self, cues: FloatMap) -> tuple[FloatMap, float]:
        logits, quality = self._net(cues[None])
        return logits[0, 0], 0.5 + 0.5 * math.tanh(quality.item() / 2)
