"""ONNX Runtime without its telemetry. Import it only from here.

Its builds send usage events to Microsoft unless this variable is set before they load.
"""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

__all__ = ["onnxruntime"]
