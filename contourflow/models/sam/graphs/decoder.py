"""The mask decoder, and the part of the prompt encoder that reads masks."""

import numpy as np

from contourflow.models.sam.graphs.builder import GraphBuilder, Linear, Value

DECODER = "mask_decoder"
HEADS = 8
MASKS = 4


def mask_prompt_encoder(g: GraphBuilder) -> dict[str, Value]:
    """From logits at stride 4 to what is added to the coarse features."""
    name = "prompt_encoder.mask_embed"
    x = g.input("logits", "rows", "columns", 1)
    for n in (1, 2):
        x = g.Gelu(g.norm(g.conv(x, f"{name}.conv{n}", stride=2), f"{name}.layer_norm{n}", 1e-6))
    return {"embedding": g.linear(x, f"{name}.conv3", exact=True)}


def mask_decoder(g: GraphBuilder) -> dict[str, Value]:
    """From features and prompts to four masks, each with a predicted IoU and an object pointer."""
    coarse = g.input("coarse", "rows", "columns", 256)
    positions = g.input("positions", 1, "cells", 256)
    learned = [g.weights[f"{DECODER}.{n}.weight"] for n in ("obj_score_token", "iou_token")]
    learned.append(g.weights[f"{DECODER}.mask_tokens.weight"])
    prompts = g.Concat(np.concatenate(learned)[None], g.input("points", 1, "count", 256), axis=1)
    tokens, image = _transformer(g, prompts, g.Reshape(coarse, [1, -1, 256]), positions)

    def token(first: int, count: int = 1) -> Value:
        return g.Slice(g.Squeeze(tokens, [0]), [first], [first + count])

    x = _upscale(g, g.reshape_like(image, coarse, 256), f"{DECODER}.upscale_conv1")
    x = g.Add(x, g.input("middle", "rows2", "columns2", 64))
    x = g.Gelu(g.norm(x, f"{DECODER}.upscale_layer_norm", 1e-6))
    x = _upscale(g, x, f"{DECODER}.upscale_conv2")
    x = g.Gelu(g.Add(x, g.input("fine", "rows4", "columns4", 32)))
    filters = [
        _head(g, token(2 + n), f"{DECODER}.output_hypernetworks_mlps.{n}") for n in range(MASKS)
    ]
    logits = g.Gemm(g.Concat(*filters, axis=0), g.Reshape(x, [-1, 32]), transB=1)
    return {
        "logits": g.Reshape(logits, g.Concat([MASKS], g.Shape(x, end=2), axis=0)),
        "ious": g.Sigmoid(_head(g, token(1), f"{DECODER}.iou_prediction_head")),
        "presence": _head(g, token(0), f"{DECODER}.pred_obj_score_head"),
        "pointers": _head(g, token(2, MASKS), "object_pointer_proj"),
    }


def _transformer(
    g: GraphBuilder, prompts: Value, image: Value, positions: Value
) -> tuple[Value, Value]:
    """Tokens and image attend to each other. It is a small part of the cost, so it is exact."""

    def attend(name: str, queries: Value, keys: Value, values: Value) -> Value:
        projected = [
            g.linear(x, f"{name}.{kind}_proj", exact=True)
            for x, kind in zip((queries, keys, values), "qkv", strict=True)
        ]
        return g.linear(g.attention(projected, HEADS), f"{name}.o_proj", exact=True)

    tokens, root = prompts, f"{DECODER}.transformer"
    for n in range(2):
        name = f"{root}.layers.{n}"
        if n == 0:
            tokens = attend(f"{name}.self_attn", tokens, tokens, tokens)
        else:
            placed = g.Add(tokens, prompts)
            tokens = g.Add(tokens, attend(f"{name}.self_attn", placed, placed, tokens))
        tokens = g.norm(tokens, f"{name}.layer_norm1")
        keys = g.Add(image, positions)
        read = attend(f"{name}.cross_attn_token_to_image", g.Add(tokens, prompts), keys, image)
        tokens = g.norm(g.Add(tokens, read), f"{name}.layer_norm2")
        hidden = g.Relu(g.linear(tokens, f"{name}.mlp.proj_in", exact=True))
        tokens = g.Add(tokens, g.linear(hidden, f"{name}.mlp.proj_out", exact=True))
        tokens = g.norm(tokens, f"{name}.layer_norm3")
        read = attend(f"{name}.cross_attn_image_to_token", keys, g.Add(tokens, prompts), tokens)
        image = g.norm(g.Add(image, read), f"{name}.layer_norm4")
    keys = g.Add(image, positions)
    read = attend(f"{root}.final_attn_token_to_image", g.Add(tokens, prompts), keys, image)
    return g.norm(g.Add(tokens, read), f"{root}.layer_norm_final_attn"), image


def _upscale(g: GraphBuilder, x: Value, name: str) -> Value:
    """A transposed 2×2 convolution of stride 2: a linear layer that gives four cells for one."""
    weight, bias = g.weights[f"{name}.weight"], g.weights[f"{name}.bias"]
    layer = Linear(weight.transpose(0, 2, 3, 1).reshape(len(weight), -1), np.tile(bias, 4))
    cells = g.Reshape(g.linear(x, layer, exact=True), [0, 0, 2, -1])
    shape = g.Concat(g.Mul(g.Shape(x, end=2), 2), [len(bias)], axis=0)
    return g.Reshape(g.Transpose(cells, perm=[0, 2, 1, 3]), shape)


def _head(g: GraphBuilder, x: Value, name: str) -> Value:
    for layer in ("proj_in", "layers.0"):
        x = g.Relu(g.linear(x, f"{name}.{layer}", exact=True))
    return g.linear(x, f"{name}.proj_out", exact=True)
