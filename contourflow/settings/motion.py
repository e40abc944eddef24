"""Settings of the motion stages and of automatic starts."""

from typing import Literal

from pydantic import Field

from contourflow.settings.section import Section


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
