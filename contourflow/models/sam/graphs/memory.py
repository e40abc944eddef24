"""The memory encoder, and the attention that reads memories."""

import numpy as np

from contourflow.models.sam.graphs.builder import GraphBuilder, Linear, Value

CHANNELS = 256
MEMORY_CHANNELS = 64
LAYERS = 4


def memory_encoder(g: GraphBuilder) -> dict[str, Value]:
    """From coarse features, and the object's probability at every pixel, to a memory."""
    name = "memory_encoder.mask_downsampler"
    x = g.input("probability", "height", "width")
    x = g.Unsqueeze(g.Sub(g.Mul(x, np.array(20.0)), np.array(10.0)), [2])
    for n in range(4):
        x = g.conv(x, f"{name}.layers.{n}.conv", stride=2, pad=1)
        x = g.Gelu(g.norm(x, f"{name}.layers.{n}.layer_norm", 1e-6))
    coarse = g.input("coarse", "rows", "columns", CHANNELS)
    x = g.Add(
        g.linear(x, f"{name}.final_conv"), g.linear(coarse, "memory_encoder.feature_projection")
    )
    for n in range(2):
        name = f"memory_encoder.memory_fuser.layers.{n}"
        y = g.conv(x, f"{name}.depthwise_conv", pad=3, groups=CHANNELS)
        y = g.Gelu(g.linear(g.norm(y, f"{name}.layer_norm", 1e-6), f"{name}.pointwise_conv1"))
        scale = Linear(np.diag(g.weights[f"{name}.scale"]), np.zeros(CHANNELS))
        x = g.Add(x, g.linear(y, g.layer(f"{name}.pointwise_conv2").then(scale)))
    return {"memory": g.linear(x, "memory_encoder.projection", exact=True)}


def memory_attention(g: GraphBuilder) -> dict[str, Value]:
    """Conditions coarse features on memories.

    There is one head, so each value layer is folded into its output layer. The memories are
    then mixed at their own 64 channels, and not at 256.
    """
    x = g.input("features", 1, "cells", CHANNELS)
    memory = g.input("memory", 1, "entries", MEMORY_CHANNELS)
    placed = g.Add(memory, g.input("memory_positions", 1, "entries", MEMORY_CHANNELS))
    own = [g.input(name, "cells", CHANNELS) for name in ("cos", "sin")]
    stored = [g.input(name, "entries", CHANNELS) for name in ("memory_cos", "memory_sin")]

    def attend(name: str, x: Value, keys: Value, values: Value, rotation: list[Value]) -> Value:
        queries = _rotated(g, x, g.layer(f"{name}.q_proj"), *own)
        keys = _rotated(g, keys, g.layer(f"{name}.k_proj"), *rotation)
        weights = g.Softmax(g.FusedMatMul(queries, keys, transB=1, alpha=CHANNELS**-0.5))
        output = g.layer(f"{name}.v_proj").then(g.layer(f"{name}.o_proj"))
        return g.linear(g.MatMul(weights, values), output)

    for n in range(LAYERS):
        name = f"memory_attention.layers.{n}"
        y = g.norm(x, f"{name}.layer_norm1")
        x = g.Add(x, attend(f"{name}.self_attn", y, y, y, own))
        y = g.norm(x, f"{name}.layer_norm2")
        x = g.Add(x, attend(f"{name}.cross_attn_image", y, placed, memory, stored))
        y = g.Relu(g.linear(g.norm(x, f"{name}.layer_norm3"), f"{name}.linear1"))
        x = g.Add(x, g.linear(y, f"{name}.linear2"))
    return {"conditioned": g.norm(x, "memory_attention.layer_norm")}


def _rotated(g: GraphBuilder, x: Value, layer: Linear, cos: Value, sin: Value) -> Value:
    """A linear layer, then the rotary position embedding.

    As published, neighbouring channels rotate together. Here the pairs are half the channels
    apart, which is faster and leaves the products of queries and keys as they are.
    """
    order = np.arange(CHANNELS).reshape(-1, 2).T.ravel()
    x = g.linear(x, Linear(layer.weight[:, order], layer.bias[order]))
    swapped = g.Gather(g.Reshape(x, [-1, 2, CHANNELS // 2]), [1, 0], axis=1)
    return g.Add(g.Mul(x, cos), g.Mul(g.Reshape(swapped, [-1, CHANNELS]), sin))
