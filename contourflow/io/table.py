"""The base of the launch file's tables, and how their paths are read."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from contourflow.errors import InputError


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def located(path: str | Path, folder: Path) -> Path:
    """A path as a launch file in `folder` means it, be it written on Windows or not."""
    text = str(path)
    if not text:
        raise InputError("is empty")
    if any(character < " " for character in text):
        raise InputError("holds a control character: write / in paths, or use 'single quotes'")
    literal = folder / os.path.expanduser(text)
    return literal if literal.exists() else folder / os.path.expanduser(text.replace("\\", "/"))


def _locate(path: Path, info: ValidationInfo) -> Path:
    return located(path, info.context["folder"]) if info.context else path


LocatedPath = Annotated[Path, AfterValidator(_locate)]
