"""Prepares clips for the shape priors: training on other frames, then noise or ellipses."""

from dataclasses import replace
from pathlib import Path

from benchmarks.papers.footage import Clip
from benchmarks.papers.trials import Method
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.shape.model_file import encode_shape_model
from contourflow.algorithms.shape.training import train
from tests.support.occlusions import covered, ellipse_covers, salted

# The walking people and animals of DAVIS 2016's training set, SegTrack and SBI.
WALKERS = ("bear", "hike", "kite-walk", "lucia", "stroller", "segtrack-girl", "sbi-ibm-walk")


def with_prior(prior: str, preset: str = "hu2013", **shape: object) -> Method:
    return Method(preset, {"shape": {"prior": prior, "output": "whole", **shape}})


def trained(clip: Clip, scratch: Path, frames: int | None = None) -> Clip:
    """The rest of the clip, with a model of its first `frames`, or of its first half."""
    frames = frames or len(clip.images) // 2
    model = train([Outline.of_mask(mask) for mask in clip.objects[0][:frames] if mask.any()])
    path = scratch / f"{clip.name}.shapes"
    path.write_bytes(encode_shape_model(model))
    return replace(clip.part(slice(frames, None)), shapes=path)


def under_ellipses(clip: Clip) -> Clip:
    return replace(clip, images=list(covered(clip.images, ellipse_covers(clip.objects[0]))))


def under_noise(clip: Clip) -> Clip:
    return replace(clip, images=list(salted(clip.images)))
