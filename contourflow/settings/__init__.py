"""Everything that decides a run's masks: a preset, then changes named `section.key`."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import Field, ValidationError

from contourflow.errors import InputError, nearest_name
from contourflow.settings.base import ConfigModel


class MotionSettings(ConfigModel):
    search: Literal["pso", "particle-filter", "none"] = Field(
        default="pso",
        description="How an object is found after abrupt motion, or when lost.",
    )
    particles: int = Field(default=40, ge=2, le=10_000, description="In the swarm of `pso`.")


class AutoSettings(ConfigModel):
    mode: Literal["once", "continuous"] = Field(
        default="continuous", description="Whether `--auto` keeps starting and retiring objects."
    )
    finder: Literal["residual", "rectangles"] = Field(
        default="residual",
        description="How moving objects are found in optical flow. `rectangles` is Hu et al.'s.",
    )
    background: bool = Field(
        default=True, description="Whether automatic starts use a fixed camera's background."
    )


ForceName = Literal[
    "fused", "deep", "mixture", "patch", "independent", "length-prior", "mumford-shah"
]


class LevelSetSettings(ConfigModel):
    force: ForceName = Field(
        default="fused", description="What drives the contour; presets choose it."
    )
    backbone: str | None = Field(
        default=None, description="A folder with SAM 2.1's `model.safetensors`."
    )


class PromptSettings(ConfigModel):
    model: Literal["auto", "builtin", "sam"] = Field(
        default="auto",
        description="What outlines a box or a click. `auto` is `builtin`, but SAM takes the clicks"
        " of the page, clients and feeds if it is installed.",
    )


class KeyframeSettings(ConfigModel):
    every: int = Field(
        default=14, ge=1, description="On files, the most frames between two keyframes."
    )
    cpu_budget: float = Field(
        default=1.0, gt=0, le=1, description="On feeds, the keyframes' fraction of a core."
    )


class DetectSettings(ConfigModel):
    every: int = Field(
        default=15, ge=1, description="On files, the most frames between two runs of the detector."
    )
    cpu_budget: float = Field(
        default=0.5, gt=0, le=1, description="On feeds, the detector's fraction of a core."
    )
    weights: str | None = Field(
        default=None, description="A folder with the pretrained detector's `model.safetensors`."
    )
    input: Literal[
        "auto", "rgb-0-1", "bgr-0-1", "rgb-0-255", "bgr-0-255", "rgb-imagenet", "bgr-imagenet"
    ] = Field(default="auto", description="The pixel values that your own model wants.")
    provider: str = Field(
        default="cpu", description="The ONNX Runtime execution provider that runs your own model."
    )


class TrackSettings(ConfigModel):
    lost_seconds: float = Field(
        default=4.0,
        ge=0,
        description="How long an object that a detector or motion started may stay lost.",
    )
    missed_seconds: float = Field(
        default=1.5,
        ge=0,
        description="How long an object keeps its outline while a running detector misses it.",
    )
    tentative_seconds: float = Field(
        default=1.0,
        gt=0,
        description="How long a weak detection, or a start from optical flow, awaits confirmation.",
    )
    hindsight: bool = Field(default=True, description="Whether a file's objects get a second look.")


class ShapeSettings(ConfigModel):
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


PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "accurate": {"levelset.force": "deep", "prompt.model": "sam"},
    "hu2013": {
        "levelset.force": "mixture",
        "shape.output": "whole",
        "shape.trim": True,
        "shape.every": 1,
        "auto.finder": "rectangles",
        "auto.background": False,
    },
    "damlsm": {"levelset.force": "patch", "motion.search": "none", "shape.prior": "none"},
}


class Settings(ConfigModel):
    preset: str = "default"
    seed: int = Field(default=0, ge=0, lt=2**63, description="Seeds every random draw.")
    motion: MotionSettings = MotionSettings()
    levelset: LevelSetSettings = LevelSetSettings()
    shape: ShapeSettings = ShapeSettings()
    auto: AutoSettings = AutoSettings()
    detect: DetectSettings = DetectSettings()
    tracks: TrackSettings = TrackSettings()
    prompt: PromptSettings = PromptSettings()
    keyframe: KeyframeSettings = KeyframeSettings()

    @property
    def uses_sam(self) -> bool:
        return self.levelset.force == "deep" or self.prompt.model == "sam"


def dotted(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested tables, as (`section.key`, value)."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def make_settings(preset: str = "default", changes: Mapping[str, Any] | None = None) -> Settings:
    """Apply `changes`, nested or dotted, to a preset. Values may be text, as from `--set`."""
    if preset not in PRESETS:
        raise InputError(f"unknown preset {preset!r}: {nearest_name(preset, PRESETS)}")
    tree = Settings(preset=preset).model_dump()
    known = {key for key, _ in dotted(tree)} - {"preset"}
    for key, value in (PRESETS[preset] | dict(dotted(changes or {}))).items():
        if key not in known:
            raise InputError(f"unknown setting {key!r}: {nearest_name(key, known)}")
        section, _, name = key.rpartition(".")
        (tree[section] if section else tree)[name] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        reason = fault["msg"].removeprefix("Input ")
        raise InputError(f"setting {key} is {fault['input']!r}, but {reason}") from None
