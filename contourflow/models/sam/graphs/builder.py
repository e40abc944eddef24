"""The layers that SAM's graphs are made of."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from contourflow.algorithms.arrays import Array
from contourflow.models.cache import Weights

Value = str  # A tensor's name in the graph.

RUNTIME_DOMAIN = "com.microsoft"
RUNTIME_OPERATORS = frozenset({"DynamicQuantizeMatMul", "FusedMatMul", "MultiHeadAttention"})
# Without VNNI, x86 adds two products of 8-bit numbers in 16 bits. 2 × 255 × 64 still fits.
MAX_INTEGER_WEIGHT = 64


class Linear(NamedTuple):
    """x @ weight + bias."""

    weight: Array
    bias: Array

    def then(self, other: "Linear") -> "Linear":
        return Linear(self.weight @ other.weight, self.bias @ other.weight + other.bias)

    def split(self, count: int) -> list["Linear"]:
        parts = np.split(self.weight, count, axis=1), np.split(self.bias, count)
        return [Linear(*part) for part in zip(*parts, strict=True)]


class GraphBuilder:
    """Each ONNX operator is a method, such as `Add(x, y)`. Arrays and lists become constants."""

    def __init__(self, weights: Weights, quantised: bool) -> None:
        self.weights = weights
        self._quantised = quantised
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return partial(self._add_node, operator)

    def input(self, name: str, *shape: int | str, dtype: int = TensorProto.FLOAT) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def save(self, outputs: Mapping[str, Value], path: Path) -> None:
        nodes = self._nodes + [helper.make_node("Identity", [v], [k]) for k, v in outputs.items()]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(nodes, path.stem, self._inputs, results, self._constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)

    def layer(self, name: str) -> Linear:
        """The weights of a linear layer, or of a 1×1 convolution."""
        weight = self.weights[f"{name}.weight"]
        return Linear(weight.reshape(len(weight), -1).T, self.weights[f"{name}.bias"])

    def linear(self, x: Value, layer: Linear | str, exact: bool = False) -> Value:
        """In integers, unless the layer or the whole graph is to be exact."""
        weight, bias = self.layer(layer) if isinstance(layer, str) else layer
        if exact or not self._quantised:
            return self.Add(self.MatMul(x, weight), bias)
        scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / MAX_INTEGER_WEIGHT
        integers = np.rint(weight / scale).astype(np.int8)
        return self.DynamicQuantizeMatMul(x, integers, scale, "", bias)

    def norm(self, x: Value, name: str, epsilon: float = 1e-5) -> Value:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.LayerNormalization(x, gain, bias, epsilon=epsilon)

    def conv(self, x: Value, name: str, stride: int = 1, pad: int = 0, groups: int = 1) -> Value:
        """From (rows, columns, channels) to the same layout."""
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        x = self.Transpose(self.Unsqueeze(x, [0]), perm=[0, 3, 1, 2])
        x = self.Conv(x, weight, bias, strides=[stride] * 2, pads=[pad] * 4, group=groups)
        return self.Squeeze(self.Transpose(x, perm=[0, 2, 3, 1]), [0])

    def attention(self, inputs: Sequence[Value], heads: int) -> Value:
        """`inputs` are queries, keys and values, each as (batch, tokens, channels)."""
        return self.MultiHeadAttention(*inputs, num_heads=heads)

    def reshape_like(self, x: Value, other: Value, *last: int) -> Value:
        """Give `x` the first two axes of `other`, followed by `last`."""
        return self.Reshape(x, self.Concat(self.Shape(other, end=2), list(last), axis=0))

    def _add_node(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{operator}_{len(self._nodes)}"
        domain = RUNTIME_DOMAIN if operator in RUNTIME_OPERATORS else ""
        self._nodes.append(
            helper.make_node(operator, names, [output], output, domain=domain, **attributes)
        )
        return output

    def _constant(self, value: Any) -> Value:
        array = np.asarray(value, None if isinstance(value, np.ndarray) else np.int64)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name
