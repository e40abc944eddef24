"""Builds DETR (Carion et al., 2020) as two ONNX graphs: the ResNet-50, and the transformer."""

import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.photographs import photograph
from contourflow.models.cache import Weights, quantise_convolutions, quantise_matmuls
from contourflow.models.detection.detr import BACKBONE_FILE, TRANSFORMER_FILE, WIDTH, normalise

RESNET = "model.backbone.conv_encoder.model"
BLOCKS_PER_STAGE = (3, 4, 6, 3)
HEADS = 8
LAYERS = 6
BATCH_NORM_EPSILON = 1e-5
CALIBRATION_IMAGES = ("astronaut", "chelsea", "coffee", "rocket", "camera")
CALIBRATION_SIZE = (320, 320)

Shapes = dict[str, list[int | str]]


def write_quantised(weights: Weights, directory: Path) -> None:
    images = (
        cv2.resize(photograph(name), CALIBRATION_SIZE, interpolation=cv2.INTER_AREA)
        for name in CALIBRATION_IMAGES
    )
    with tempfile.TemporaryDirectory(dir=directory) as temporary:
        exact = Path(temporary)
        write_float(weights, exact)
        quantise_convolutions(
            exact / BACKBONE_FILE,
            directory / BACKBONE_FILE,
            ({"image": normalise(image)} for image in images),
        )
        quantise_matmuls(exact / TRANSFORMER_FILE, directory / TRANSFORMER_FILE)


def write_float(weights: Weights, directory: Path) -> None:
    onnx.save(_Backbone(weights).build(), directory / BACKBONE_FILE)
    onnx.save(_Transformer(weights).build(), directory / TRANSFORMER_FILE)


class _Graph:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | Array, output: str = "", **attributes: Any) -> str:
        """Append a node and return its output's name. Arrays among the inputs become constants."""
        name = f"{operator}{len(self._nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(helper.make_node(operator, names, [output or name], name, **attributes))
        return output or name

    def _constant(self, values: Array) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values, name))
        return name

    def model(self, inputs: Shapes, outputs: Shapes) -> onnx.ModelProto:
        sources, results = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, side[name]) for name in side]
            for side in (inputs, outputs)
        )
        graph = helper.make_graph(self._nodes, "detr", sources, results, self._constants)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


class _Backbone(_Graph):
    def build(self) -> onnx.ModelProto:
        maps = self.add("Relu", self._convolve("image", f"{RESNET}.conv1", f"{RESNET}.bn1", 2))
        maps = self.add("MaxPool", maps, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, blocks in enumerate(BLOCKS_PER_STAGE, 1):
            for block in range(blocks):
                stride = 2 if stage > 1 and block == 0 else 1
                maps = self._bottleneck(maps, f"{RESNET}.layer{stage}.{block}", stride)
        self.add("Transpose", maps, perm=[0, 2, 3, 1], output="features")
        return self.model(
            {"image": [1, 4, "height", "width"]}, {"features": [1, "rows", "columns", 2048]}
        )

    def _bottleneck(self, source: str, name: str, stride: int) -> str:
        inner = self.add("Relu", self._convolve(source, f"{name}.conv1", f"{name}.bn1", 1))
        inner = self.add("Relu", self._convolve(inner, f"{name}.conv2", f"{name}.bn2", stride))
        inner = self._convolve(inner, f"{name}.conv3", f"{name}.bn3", 1)
        if f"{name}.downsample.0.weight" in self.weights:
            source = self._convolve(source, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", self.add("Add", inner, source))

    def _convolve(self, source: str, name: str, norm: str, stride: int) -> str:
        """A convolution with its batch normalisation folded in."""
        gain, offset, mean, variance = (
            self.weights[f"{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
        kernel = self.weights[f"{name}.weight"] * gain[:, None, None, None]
        # The image has a fourth plane of zeros: see `normalise`.
        kernel = np.pad(kernel, [(0, 0), (0, -kernel.shape[1] % 4), (0, 0), (0, 0)])
        pads = [kernel.shape[2] // 2] * 4
        return self.add(
            "Conv", source, kernel, offset - mean * gain, strides=[stride] * 2, pads=pads
        )


class _Transformer(_Graph):
    """Takes one row for each cell of the feature map, and gives one for each query."""

    def build(self) -> onnx.ModelProto:
        memory = self._linear("features", "model.input_projection")
        for layer in range(LAYERS):
            name = f"model.encoder.layers.{layer}"
            keys = self.add("Add", memory, "positions")
            memory = self._attend(memory, keys, keys, memory, f"{name}.self_attn")
            memory = self._feed_forward(memory, name)
        memory_keys = self.add("Add", memory, "positions")

        embeddings = self.weights["model.query_position_embeddings.weight"]
        state = self.add("Identity", np.zeros_like(embeddings))
        for layer in range(LAYERS):
            name = f"model.decoder.layers.{layer}"
            queries = self.add("Add", state, embeddings)
            state = self._attend(state, queries, queries, state, f"{name}.self_attn")
            queries = self.add("Add", state, embeddings)
            state = self._attend(state, queries, memory_keys, memory, f"{name}.encoder_attn")
            state = self._feed_forward(state, name)
        state = self._normalise(state, "model.decoder.layernorm")

        logits = self._linear(state, "class_labels_classifier", exact=True)
        self.add("Softmax", logits, output="probabilities")
        for layer in range(2):
            state = self._linear(state, f"bbox_predictor.layers.{layer}", exact=True)
            state = self.add("Relu", state)
        state = self._linear(state, "bbox_predictor.layers.2", exact=True)
        self.add("Sigmoid", state, output="boxes")
        return self.model(
            {"features": ["cells", 2048], "positions": ["cells", WIDTH]},
            {"probabilities": [len(embeddings), 92], "boxes": [len(embeddings), 4]},
        )

    def _attend(self, state: str, queries: str, keys: str, values: str, name: str) -> str:
        depth = WIDTH // HEADS

        def heads(source: str, order: list[int]) -> str:
            split = self.add("Reshape", source, np.array([-1, HEADS, depth], np.int64))
            return self.add("Transpose", split, perm=order)

        # These two place the boxes: in integers they cause most of the transformer's error.
        queries = self._linear(queries, f"{name}.q_proj", gain=depth**-0.5, exact=True)
        keys = self._linear(keys, f"{name}.k_proj", exact=True)
        queries, keys = heads(queries, [1, 0, 2]), heads(keys, [1, 2, 0])
        values = heads(self._linear(values, f"{name}.v_proj"), [1, 0, 2])
        attention = self.add("Softmax", self.add("MatMul", queries, keys))
        mixed = self.add("Transpose", self.add("MatMul", attention, values), perm=[1, 0, 2])
        mixed = self.add("Reshape", mixed, np.array([-1, WIDTH], np.int64))
        update = self._linear(mixed, f"{name}.out_proj")
        return self._normalise(self.add("Add", state, update), f"{name}_layer_norm")

    def _feed_forward(self, state: str, name: str) -> str:
        update = self._linear(self.add("Relu", self._linear(state, f"{name}.fc1")), f"{name}.fc2")
        return self._normalise(self.add("Add", state, update), f"{name}.final_layer_norm")

    def _linear(self, source: str, name: str, gain: float = 1.0, exact: bool = False) -> str:
        bias = self.weights[f"{name}.bias"] * gain
        matrix = self.weights[f"{name}.weight"].reshape(len(bias), -1) * gain
        if exact:
            # The quantiser would rewrite a MatMul or a Gemm, and leaves this alone.
            product = self.add("Einsum", source, matrix, equation="ni,oi->no")
        else:
            product = self.add("MatMul", source, matrix.T)
        return self.add("Add", product, bias)

    def _normalise(self, source: str, name: str) -> str:
        gain, offset = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.add("LayerNormalization", source, gain, offset)
