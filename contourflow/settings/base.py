"""The base class of settings and launch-file tables, and how their paths are read."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo

from contourflow.errors import InputError, nearest_name


class ConfigModel(BaseModel):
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


Model = TypeVar("Model", bound=BaseModel)


def check_table(model: type[Model], table: Mapping[str, Any], folder: Path, key: str = "") -> Model:
    """Build `model` from the table at `key`. Values are never quoted: they may be passwords."""
    try:
        return model.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling says more.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    location = [part for part in problem["loc"] if part != "[key]"]
    steps = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
    name = (key + steps).lstrip(".")
    if problem["type"] == "extra_forbidden":
        hint = nearest_name(str(location[-1]), _keys_at(model, location[:-1]))
        raise InputError(f"unknown key {name!r}: {hint}")
    if problem["type"] == "missing":
        raise InputError(f"{name} is missing")
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    raise InputError(f"{name}: {reason}" if name else reason)


def _keys_at(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    kind: Any = model
    for part in location:
        if _is_model(kind):
            kind = kind.model_fields[part].annotation
        else:
            kind = next(inner for inner in reversed(get_args(kind)) if inner is not ...)
        if type(None) in get_args(kind):
            kind = get_args(kind)[0]
    return list(kind.model_fields)


def _is_model(kind: Any) -> bool:
    return not get_args(kind) and issubclass(kind, BaseModel)
