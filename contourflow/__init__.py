"""Follow the exact outline of objects in video, in real time on an ordinary CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from contourflow.errors import InputError

if TYPE_CHECKING:
    from contourflow.conversion import to_supervision
    from contourflow.results import TrackedObject
    from contourflow.tracker import Tracker

__all__ = ["InputError", "TrackedObject", "Tracker", "to_supervision"]

_HOMES = {
    "Tracker": "contourflow.tracker",
    "TrackedObject": "contourflow.results",
    "to_supervision": "contourflow.conversion",
}


def __getattr__(name: str) -> object:
    # Late, so that the supervisor and light clients never load OpenCV or numba.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
