"""Settings of the motion stages and of automatic starts."""

from typing import Literal

from pydantic import Field

from contourflow.settings.base import Section


class MotionSettings(Section):
    search: Literal["pso", "particle-filter", "none"] = Field(
        default="pso", description="How an object is sought after abrupt motion, or when lost."
    )
    particles: int = Field(default=40, ge=2, le=10_000, description="In the swarm of `pso`.")


class AutoSettings(Section):
    mode: Literal["once", "continuous"] = Field(
        default="continuous", description="Whether `--auto` keeps starting and retiring objects."
    )
    finder: Literal["residual", "rectangles"] = Field(
        default="residual",
        description="How moving objects are found in optical flow. `rectangles` is Hu et al.'s.",
    )
    background: bool = Field(
        default=True, description="Whether a camera that proves fixed gets a background model."
    )


ForceName = Literal[
    "fused", "deep", "mixture", "patch", "independent", "length-prior", "mumford-shah"
]


class LevelSetSettings(Section):
    force: ForceName = Field(
        default="fused", description="What drives the contour; presets choose it."
    )
    backbone: str | None = Field(
        default=None, description="A folder with the `accurate` preset's `model.safetensors`."
    )


class ShapeSettings(Section):
    prior: Literal["auto", "adaptive", "dynamic", "autoregressive", "none"] = Field(
        default="auto",
        description="The shape prior. `auto` turns dynamic when motion proves periodic.",
    )
    output: Literal["visible", "whole"] = Field(
        default="visible",
        description="Whether outlines include the hidden parts that the prior restores.",
    )
    model: str | None = Field(
        default=None, description="A file from `shapes learn`; `--shapes` sets it."
    )
    update: bool = Field(
        default=True, description="Whether the prior keeps learning shapes while it tracks."
    )
    every: int = Field(
        default=2,
        ge=1,
        description="While an outline keeps its area, the prior looks at every Nth frame only.",
    )
    trim: bool = Field(
        default=False, description="Whether the prior also cuts off leaks into the background."
    )
