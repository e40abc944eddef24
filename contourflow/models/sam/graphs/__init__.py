"""Writes SAM 2.1's ONNX graphs, and fills them with the published weights.

Tensors have their channels last, and the graphs take images of any size that `Sam.encode` does.
"""

from pathlib import Path

import numpy as np

from contourflow.models.cache import Weights
from contourflow.models.sam.graphs.builder import GraphBuilder
from contourflow.models.sam.graphs.decoder import mask_decoder, mask_prompt_encoder
from contourflow.models.sam.graphs.encoder import image_encoder
from contourflow.models.sam.graphs.memory import memory_attention, memory_encoder

GRAPHS = (image_encoder, mask_prompt_encoder, mask_decoder, memory_encoder, memory_attention)
# The small tables that `Embeddings` looks up outside the graphs.
EMBEDDINGS = {
    "background": "vision_encoder.backbone.pos_embed",
    "window": "vision_encoder.backbone.pos_embed_window",
    "frequencies": "shared_image_embedding.positional_embedding",
    "point_labels": "prompt_encoder.point_embed.weight",
    "no_point": "prompt_encoder.not_a_point_embed.weight",
    "no_mask": "prompt_encoder.no_mask_embed.weight",
    "no_object": "no_object_pointer",
    "no_memory": "no_memory_embedding",
    "memory_ages": "memory_temporal_positional_encoding",
    "pointer_age_weight": "temporal_positional_encoding_projection_layer.weight",
    "pointer_age_bias": "temporal_positional_encoding_projection_layer.bias",
    "mask_weight": "mask_downsample.weight",
    "mask_bias": "mask_downsample.bias",
}


def write_graphs(weights: Weights, directory: Path, quantised: bool = True) -> None:
    for define in GRAPHS:
        graph = GraphBuilder(weights, quantised)
        graph.save(define(graph), directory / f"{define.__name__}.onnx")
    tables = {name: np.squeeze(weights[key]) for name, key in EMBEDDINGS.items()}
    np.savez(directory / "embeddings.npz", allow_pickle=False, **tables)
