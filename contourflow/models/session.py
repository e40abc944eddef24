"""Runs ONNX graphs that have several named inputs and outputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from contourflow.algorithms.inference import has_onnxruntime, import_onnxruntime
from contourflow.errors import InputError


def require_onnxruntime() -> None:
    if not has_onnxruntime():
        raise InputError(
            "pretrained models need ONNX Runtime, which is not installed: "
            "pip install onnxruntime, on Python 3.14 or older"
        )


class Session:
    """A loaded graph. It runs on the calling thread alone, so results repeat bit for bit."""

    def __init__(self, graph: Path) -> None:
        require_onnxruntime()
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # A memory pattern is kept for every input shape that was ever seen.
        options.enable_mem_pattern = False
        # Errors are raised, so they need not be printed too.
        options.log_severity_level = 4
        self._session = runtime.InferenceSession(
            str(graph), options, providers=["CPUExecutionProvider"]
        )
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Return every output by its name, in the graph's order."""
        return dict(zip(self._outputs, self._session.run(None, dict(inputs)), strict=True))
