"""The base of the launch file's tables, and how their paths are read."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def located(path: str | Path, folder: Path) -> Path:
    """A path as a launch file in `folder` means it, be it written on Windows or not."""
    text = str(path)
    if not text:
        raise ValueError("is empty")
    if any(character < " " for character in text):
        raise ValueError("holds a control character: write / in paths, or use 'single quotes'")
    literal = folder / Path(text).expanduser()
    return literal if literal.exists() else folder / Path(text.replace("\\", "/")).expanduser()


def _locate(path: Path, info: ValidationInfo) -> Path:
    return located(path, info.context["folder"]) if info.context else path


LocatedPath = Annotated[Path, AfterValidator(_locate)]
