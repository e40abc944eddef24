"""Immutable values that can leave a process, and their plain form.

The plain form holds only None, bool, int, float, str, bytes, lists, dicts with text keys and
arrays. A round trip keeps every type, since a float32 that came back as a float would change
later results.
"""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

T = TypeVar("T")
TAG = "$"
UNREADABLE = "not a portable value"
_CLASSES: dict[str, type] = {}
_FIELDS: dict[type, tuple[str, ...]] = {}
_LEAVES = frozenset({type(None), bool, int, float, str, bytes, np.ndarray})

if TYPE_CHECKING:
    from dataclasses import replace as replace

    from typing_extensions import dataclass_transform
else:

    def replace(value, **changes):
        """As `dataclasses.replace` for a portable value, at a tenth of its cost."""
        names, old, new = _FIELDS[type(value)], vars(value), object.__new__(type(value))
        # More than its fields are cached properties, which would be out of date.
        vars(new).update(old if len(old) == len(names) else {n: old[n] for n in names}, **changes)
        if len(vars(new)) != len(names):
            raise TypeError(f"{type(value).__name__} lacks one of the fields {[*changes]}")
        return new

    def dataclass_transform(**_):
        return lambda function: function


@dataclass_transform(frozen_default=True, eq_default=False)
def portable(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that `from_plain` may rebuild. Its name is its tag in messages."""
    known = _CLASSES.get(cls.__name__)
    if known is not None and known.__module__ != cls.__module__:
        raise TypeError(f"{cls.__name__} is already a portable class of {known.__module__}")
    made = dataclass(frozen=True, eq=False)(cls)
    _CLASSES[cls.__name__] = made
    _FIELDS[made] = tuple(field.name for field in fields(made))  # type: ignore[arg-type]
    return made


def to_plain(value: Any) -> Any:
    """Give the plain form. Arrays are shared, not copied."""
    kind = type(value)
    if kind in _LEAVES:
        return value
    if kind in _FIELDS:
        plain = {TAG: kind.__name__}
        for name in _FIELDS[kind]:
            # This runs on every hop of every frame, and most fields need no call.
            item = getattr(value, name)
            plain[name] = item if type(item) in _LEAVES else to_plain(item)
        return plain
    if kind is list:
        return [to_plain(item) for item in value]
    if kind is tuple:
        return {TAG: "tuple", "items": [to_plain(item) for item in value]}
    if kind is dict:
        if all(type(key) is str and key != TAG for key in value):
            return {key: to_plain(item) for key, item in value.items()}
        return {TAG: "dict", "items": [[to_plain(k), to_plain(v)] for k, v in value.items()]}
    if isinstance(value, np.generic):
        return {TAG: "scalar", "items": np.array([value])}
    raise TypeError(f"{kind.__name__} cannot leave a process: declare it with @portable")


def from_plain(plain: Any) -> Any:
    """Undo `to_plain`. Raises ValueError for anything that it did not write."""
    try:
        return _from_plain(plain)
    except (KeyError, IndexError, TypeError, RecursionError) as error:
        raise ValueError(f"{UNREADABLE}: {error!r}") from error


def _from_plain(plain: Any) -> Any:
    if type(plain) is list:
        return [_from_plain(item) for item in plain]
    if type(plain) is not dict:
        return plain
    content = {
        key: item if type(item) in _LEAVES else _from_plain(item) for key, item in plain.items()
    }
    match content.pop(TAG, None):
        case None:
            return content
        case "tuple":
            return tuple(content["items"])
        case "dict":
            return dict(content["items"])
        case "scalar":
            return content["items"][0]
        case name:
            return _CLASSES[name](**content)
