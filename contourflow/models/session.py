"""Runs ONNX graphs that have several named inputs and outputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from contourflow.algorithms.inference import has_onnxruntime, import_onnxruntime
from contourflow.errors import InputError

CPU = "CPUExecutionProvider"


def require_onnxruntime() -> None:
    if not has_onnxruntime():
        raise InputError(
            "pretrained models need ONNX Runtime, which is not installed: "
            "pip install onnxruntime, on Python 3.14 or older"
        )


class Session:
    """A loaded graph. On the CPU's provider it uses one thread, so results repeat bit for bit."""

    def __init__(self, graph: Path, provider: str = CPU) -> None:
        require_onnxruntime()
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # A memory pattern is kept for every input shape that was ever seen.
        options.enable_mem_pattern = False
        # Errors are raised, so they need not be printed too.
        options.log_severity_level = 4
        provider = _full_name(provider, runtime.get_available_providers())
        # Otherwise a provider that fails is silently replaced by the CPU's.
        self._session = runtime.InferenceSession(
            str(graph), options, providers=[provider], enable_fallback=False
        )
        if provider not in self._session.get_providers():
            raise InputError(f"{provider} cannot start: its libraries or its device are missing")
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Return every output by its name, in the graph's order."""
        return dict(zip(self._outputs, self._session.run(None, dict(inputs)), strict=True))


def _full_name(provider: str, available: list[str]) -> str:
    """Case does not matter, and "ExecutionProvider" may be left out."""
    for name in available:
        if provider.lower() in (name.lower(), name.lower().removesuffix("executionprovider")):
            return name
    raise InputError(
        f"this ONNX Runtime has no provider {provider!r}, only {', '.join(available)}: "
        "install the build that has it, such as onnxruntime-gpu or onnxruntime-openvino"
    )
