"""Builds an ONNX graph of ResNet-18's first three layers from timm's weights."""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.inference import import_onnxruntime
from contourflow.algorithms.photographs import photograph
from contourflow.algorithms.segmentation.deep.features import LAYER_CHANNELS, network_input

BATCH_NORM_EPSILON = 1e-5
CALIBRATION_PICTURES = ("astronaut", "chelsea", "coffee", "rocket", "camera")


class _Builder:
    def __init__(self, tensors: Mapping[str, Array]) -> None:
        self.tensors = tensors
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str, **attributes: list[int]) -> str:
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, inputs, [name], name, None, None, None, **attributes)
        )
        return name

    def convolve(self, source: str, name: str, norm: str, stride: int) -> str:
        """A convolution with its batch normalisation folded in."""
        gain, offset, mean, variance = (
            self.tensors[f"{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
        kernel = self.tensors[f"{name}.weight"] * gain[:, None, None, None]
        self.constants += [
            numpy_helper.from_array(kernel, f"{name}.weight"),
            numpy_helper.from_array(offset - mean * gain, f"{name}.bias"),
        ]
        pads = [kernel.shape[2] // 2] * 4
        return self.add(
            "Conv", source, f"{name}.weight", f"{name}.bias", strides=[stride] * 2, pads=pads
        )

    def block(self, source: str, name: str, stride: int) -> str:
        inner = self.add("Relu", self.convolve(source, f"{name}.conv1", f"{name}.bn1", stride))
        inner = self.convolve(inner, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            source = self.convolve(source, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", self.add("Add", inner, source))


def float_graph(tensors: Mapping[str, Array]) -> onnx.ModelProto:
    """Gives each layer's features as (1, rows, columns, channels)."""
    build = _Builder(tensors)
    maps = build.add("Relu", build.convolve("picture", "conv1", "bn1", 2))
    maps = build.add("MaxPool", maps, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    outputs = []
    for layer, channels in enumerate(LAYER_CHANNELS, 1):
        maps = build.block(maps, f"layer{layer}.0", 1 if layer == 1 else 2)
        maps = build.block(maps, f"layer{layer}.1", 1)
        name = build.add("Transpose", maps, perm=[0, 2, 3, 1])
        outputs.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, None, channels])
        )
    picture = helper.make_tensor_value_info("picture", TensorProto.FLOAT, [1, 3, "rows", "columns"])
    graph = helper.make_graph(build.nodes, "resnet18", [picture], outputs, build.constants)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


class _Calibration:
    """What the quantiser takes as a `CalibrationDataReader`."""

    def __init__(self) -> None:
        self._feeds = self._pictures()

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)

    @staticmethod
    def _pictures() -> Iterator[dict[str, Array]]:
        for name in CALIBRATION_PICTURES:
            small = cv2.resize(photograph(name), (192, 192), interpolation=cv2.INTER_AREA)
            yield {"picture": network_input(small)}


def write_exact(tensors: Mapping[str, Array], path: Path) -> None:
    path.write_bytes(float_graph(tensors).SerializeToString())


def write_quantised(tensors: Mapping[str, Array], path: Path) -> None:
    quantization = import_onnxruntime("onnxruntime.quantization")
    # The quantiser advises, through the root logger, a step that this graph does not need.
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            write_exact(tensors, Path(folder, "float.onnx"))
            quantization.quantize_static(
                Path(folder, "float.onnx"),
                path,
                _Calibration(),
                per_channel=True,
                # Without VNNI, products of full 8-bit weights overflow.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
    finally:
        logging.disable(logging.NOTSET)
