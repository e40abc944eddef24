"""Reads what a user's ONNX file declares, without preparing it to run."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from contourflow.errors import InputError
from contourflow.limits import MAX_MODEL_BYTES, check_file_size

# A dimension is None where the file leaves it open.
Shape = tuple[int | None, ...]


@dataclass(frozen=True, slots=True)
class Tensor:
    name: str
    shape: Shape
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        sizes = "x".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name!r} {self.dtype} {sizes}"


@dataclass(frozen=True, slots=True)
class OnnxHeader:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    metadata: dict[str, str]
    weight_shapes: dict[str, tuple[int, ...]]


def read_header(path: Path) -> OnnxHeader:
    if not find_spec("onnx"):
        raise InputError(f"{path} needs the detect extra: pip install '.[detect]' in the checkout")
    import onnx
    from google.protobuf.message import DecodeError

    def tensor(value: onnx.ValueInfoProto) -> Tensor:
        kind = value.type.tensor_type
        shape = tuple(size.dim_value if size.dim_value > 0 else None for size in kind.shape.dim)
        return Tensor(value.name, shape, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))

    try:
        check_file_size(path, MAX_MODEL_BYTES)
        model = onnx.load(path, format="protobuf", load_external_data=False)
        weights = {each.name: tuple(each.dims) for each in model.graph.initializer}
        # Old exporters list the weights among the inputs.
        inputs = tuple(tensor(each) for each in model.graph.input if each.name not in weights)
        outputs = tuple(map(tensor, model.graph.output))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (DecodeError, KeyError):  # A KeyError is an input or output that is not a tensor.
        inputs = outputs = ()
    if not inputs or not outputs:
        raise InputError(f"{path} is damaged, or is not a detector in ONNX format")
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return OnnxHeader(inputs, outputs, metadata, weights)
