"""Settings of the shape stage."""

from typing import Literal

from pydantic import Field

from contourflow.settings.section import Section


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
