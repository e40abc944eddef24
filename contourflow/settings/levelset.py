"""Settings of the level-set stage."""

from typing import Literal

from pydantic import Field

from contourflow.settings.section import Section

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
