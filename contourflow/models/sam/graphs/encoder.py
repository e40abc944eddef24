"""The image encoder: a Hiera backbone (Ryali et al., 2023) and a feature pyramid."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from contourflow.models.sam.graphs.builder import GraphBuilder, Value

BACKBONE = "vision_encoder.backbone"
NECK = "vision_encoder.neck.convs"
RGB_MEAN = np.array([0.485, 0.456, 0.406]).reshape(3, 1, 1)
RGB_DEVIATION = np.array([0.229, 0.224, 0.225]).reshape(3, 1, 1)
EPSILON = 1e-6
HEAD_CHANNELS = 96


class Block(NamedTuple):
    window: Value | list[int] | None  # Tokens a side that attend to each other; None for all.
    pools: bool = False  # It halves the grid and doubles the channels.


def image_encoder(g: GraphBuilder) -> dict[str, Value]:
    """From RGB pixels to features at strides 4, 8 and 16.

    As published, attention windows at stride 16 are 14 tokens wide, and the grid is padded to
    fit them. On a small image the padding doubles their cost. So the width is an input here,
    and must divide the grid.
    """
    planes = g.Cast(
        g.input("pixels", 3, "height", "width", dtype=TensorProto.UINT8), to=TensorProto.FLOAT
    )
    planes = g.Mul(g.Sub(planes, 255 * RGB_MEAN), 1 / (255 * RGB_DEVIATION))
    x = g.Transpose(planes, perm=[1, 2, 0])
    x = g.conv(x, f"{BACKBONE}.patch_embed.projection", stride=4, pad=3)
    x = g.Add(x, g.input("positions", "rows", "columns", 96))
    window = g.input("window", 1, dtype=TensorProto.INT64)
    stages = (
        [Block([8])],
        [Block([8], pools=True), Block([4])],
        [Block([4], pools=True), *[Block(window), Block(None)] * 3],
        [Block(window, pools=True), Block(g.Div(window, 2))],
    )
    levels, index = [], 0
    for stage in stages:
        for block in stage:
            x = _block(g, x, f"{BACKBONE}.blocks.{index}", block)
            index += 1
        levels.append(x)

    top = g.linear(levels[3], f"{NECK}.0", exact=True)
    top = g.Resize(top, "", np.array([2.0, 2.0, 1.0]), mode="nearest")
    # The decoder's first use of the two fine levels is linear, so it is folded in here.
    fine = g.layer(f"{NECK}.3").then(g.layer("mask_decoder.conv_s0"))
    middle = g.layer(f"{NECK}.2").then(g.layer("mask_decoder.conv_s1"))
    return {
        "fine": g.linear(levels[0], fine, exact=True),
        "middle": g.linear(levels[1], middle, exact=True),
        "coarse": g.Add(g.linear(levels[2], f"{NECK}.1", exact=True), top),
    }


def _block(g: GraphBuilder, x: Value, name: str, block: Block) -> Value:
    normed = g.norm(x, f"{name}.layer_norm1", EPSILON)
    if block.pools:
        x = _pool(g, g.linear(normed, f"{name}.proj"), len(g.layer(f"{name}.proj").bias))
    x = g.Add(x, _attention(g, normed, f"{name}.attn", block))
    hidden = g.linear(g.norm(x, f"{name}.layer_norm2", EPSILON), f"{name}.mlp.proj_in")
    return g.Add(x, g.linear(g.Gelu(hidden), f"{name}.mlp.proj_out"))


def _attention(g: GraphBuilder, x: Value, name: str, block: Block) -> Value:
    layers = g.layer(f"{name}.qkv").split(3)
    channels = len(layers[0].bias)
    queries, keys, values = (g.linear(x, layer) for layer in layers)
    heads = channels // HEAD_CHANNELS
    if block.window is None:
        tokens = [g.Reshape(each, [1, -1, channels]) for each in (queries, keys, values)]
        return g.linear(g.reshape_like(g.attention(tokens, heads), x, channels), f"{name}.proj")

    def shape(*first: int, last: Value) -> Value:
        return g.Concat(list(first), last, axis=0)

    def partition(grid: Value, side: Value) -> tuple[Value, Value]:
        """As (windows across, windows down, the rest), and as (windows, tokens, channels)."""
        row = g.Mul(side, channels)
        strips = g.Transpose(g.Reshape(grid, shape(0, -1, last=row)), perm=[1, 0, 2])
        windows = g.Reshape(strips, shape(0, -1, last=g.Mul(side, row)))
        return windows, g.Reshape(windows, g.Concat([-1], g.Mul(side, side), [channels], axis=0))

    side = g.Identity(block.window)
    keys, values = (partition(each, side)[1] for each in (keys, values))
    if block.pools:
        queries, side = _pool(g, queries, channels), g.Div(side, 2)
    windows, queries = partition(queries, side)
    mixed = g.reshape_like(g.attention((queries, keys, values), heads), windows, -1)
    strips = g.Reshape(mixed, shape(0, -1, last=g.Mul(side, channels)))
    grid = g.Reshape(g.Transpose(strips, perm=[1, 0, 2]), [0, -1, channels])
    return g.linear(grid, f"{name}.proj")


def _pool(g: GraphBuilder, x: Value, channels: int) -> Value:
    """The maximum of each 2×2 tokens."""
    x = g.Max(*(g.Slice(x, [first], [2**31], [0], [2]) for first in (0, 1)))
    pairs = g.Reshape(x, [0, -1, 2, channels])
    return g.Max(*(g.Gather(pairs, which, axis=2) for which in (0, 1)))
