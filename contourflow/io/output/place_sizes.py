"""Keeps zones and lines on the same part of the scene when the frame size changes."""

from collections.abc import Sequence
from typing import Any, TypeVar

from contourflow.io.output.description import About, Size, StoredPlace
from contourflow.io.zones import Line, Zone
from contourflow.results import rescaled

Place = TypeVar("Place", bound=Zone | Line)


class PlaceSizes:
    """The coordinates of a zone or line refer to the first frame that it was applied to."""

    def __init__(self, about: About | None) -> None:
        self._sizes = {_key(p): p.size or about.size for p in about.places} if about else {}

    def scaled(self, place: Place, size: Size) -> Place:
        """`place` in the pixels of a frame of `size`."""
        drawn_on = self._sizes.get(_key(place), size)
        if drawn_on == size:
            return place
        name = "polygon" if isinstance(place, Zone) else "points"
        points = [rescaled(point, drawn_on, size) for point in getattr(place, name)]
        # Not validated again: rounding could make edges that nearly touch count as crossing.
        fields: dict[str, Any] = place.model_dump() | {name: tuple(points)}
        scaled: Any = type(place).model_construct(**fields)
        return scaled

    def keep(self, places: Sequence[Zone | Line], size: Size) -> list[dict[str, Any]]:
        """Give `size` to the new places, forget the removed, and return all as they are stored."""
        self._sizes = {_key(place): self._sizes.get(_key(place), size) for place in places}
        return [place.model_dump() | {"size": self._sizes[_key(place)]} for place in places]


def _key(place: Zone | Line | StoredPlace) -> tuple[object, ...]:
    return place.name, getattr(place, "polygon", ()), getattr(place, "points", ())
