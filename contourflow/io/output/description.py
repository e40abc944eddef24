"""`source.json`: what a run remembers about its source, its cap and its zones."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS
from contourflow.io.output import layout
from contourflow.io.prompts.text import read_text
from contourflow.zones import Ground

Size = tuple[int, int]


class StoredZone(BaseModel):
    name: str
    id: str | None = None
    polygon: tuple[tuple[float, float], ...] = ()
    points: tuple[tuple[float, float], ...] = ()
    labels: tuple[str, ...] = ()
    stay_seconds: float | None = None
    directions: dict[str, str] | None = None  # The names of "left" and "right".
    size: Size | None = None  # Of the frame that its coordinates refer to; by default the first.


class About(BaseModel):
    source: str
    size: Size  # Of the run's first frame.
    first_time: float | None = None  # Of the first record. Older folders do not state it.
    fingerprint: str | None = None  # Of a path, by its first tracked frame. Older folders lack it.
    fps: float = DEFAULT_FPS
    endless: bool = False
    max_mb: float | None = None  # None in a folder that does not state its cap.
    places: list[StoredZone] = []
    ground: Ground | None = None


def read_about(folder: Path) -> About:
    try:
        return About.model_validate(read_versioned(folder / layout.SOURCE))
    except ValidationError as error:
        raise InputError(f"{folder / layout.SOURCE}: {first_problem(error)}") from None


def earlier_about(folder: Path) -> About | None:
    """None before the run's first frame, or if a power cut has left the file empty."""
    path = folder / layout.SOURCE
    return read_about(folder) if path.exists() and path.stat().st_size else None


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    version = content.get("format") if isinstance(content, dict) else None
    if version != layout.FORMAT:
        raise InputError(
            f"{path}: its format is {version!r}, but this release reads {layout.FORMAT}"
        )
    return content


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
