"""Everything that decides a run's masks: a preset, then changes named `section.key`."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field, ValidationError

from contourflow.errors import InputError, nearest_name
from contourflow.settings.base import Section
from contourflow.settings.presets import PRESETS
from contourflow.settings.sections import (
    AutoSettings,
    LevelSetSettings,
    MotionSettings,
    ShapeSettings,
)


class Settings(Section):
    preset: str = "default"
    seed: int = Field(default=0, ge=0, lt=2**63, description="Seeds every random draw.")
    motion: MotionSettings = MotionSettings()
    levelset: LevelSetSettings = LevelSetSettings()
    shape: ShapeSettings = ShapeSettings()
    auto: AutoSettings = AutoSettings()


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
