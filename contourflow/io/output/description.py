"""`source.json`: what a run remembers about its source, its cap and its zones."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.text import read_text

Size = tuple[int, int]


class StoredPlace(BaseModel):
    name: str
    polygon: tuple[tuple[float, float], ...] = ()
    points: tuple[tuple[float, float], ...] = ()
    size: Size | None = None  # Of the frame that its coordinates refer to; by default the first.


class About(BaseModel):
    source: str
    size: Size  # Of the run's first frame.
    endless: bool = False
    max_mb: float | None = None  # None in a folder that does not state its cap.
    places: list[StoredPlace] = []


def read_about(folder: Path) -> About:
    try:
        return About.model_validate(read_versioned(folder / layout.SOURCE))
    except ValidationError as error:
        raise InputError(f"{folder / layout.SOURCE}: {first_fault(error)}") from None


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


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
