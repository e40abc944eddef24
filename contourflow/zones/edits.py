"""Which zone or line is which when they are edited, so that its visits and totals follow it."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from contourflow.zones.model import DEFAULT_OVERLAP, Place, ZoneOrLine, ZoneSet


def with_identities(before: ZoneSet, after: ZoneSet) -> ZoneSet:
    """`after`, which replaces `before`, with ids. New ones are random, so store the result."""

    def new_id(_: Place) -> str:
        return secrets.token_hex(4)

    zones = _identified(before.zones, after.zones, new_id)
    lines = _identified(before.lines, after.lines, new_id)
    return after.model_copy(update={"zones": zones, "lines": lines})


def with_launch_edits(drawn: ZoneSet, before: ZoneSet, after: ZoneSet) -> ZoneSet:
    """`drawn`, with what was added, changed or removed as the launch file went to `after`."""
    zones = _merged(drawn.zones, before.zones, after.zones)
    lines = _merged(drawn.lines, before.lines, after.lines)
    ignore = [each for each in drawn.ignore if each not in before.ignore or each in after.ignore]
    ignore += [each for each in after.ignore if each not in (*before.ignore, *ignore)]
    return drawn.model_copy(update={"zones": zones, "lines": lines, "ignore": tuple(ignore)})


def _merged(
    drawn: Sequence[ZoneOrLine], before: Sequence[ZoneOrLine], after: Sequence[ZoneOrLine]
) -> tuple[ZoneOrLine, ...]:
    names, known = {zone.name for zone in after}, [_stated(zone) for zone in before]
    kept = {zone.name: zone for zone in drawn if _stated(zone) not in known or zone.name in names}
    edited = {zone.name: zone for zone in after if _stated(zone) not in known}
    taken = {zone.key for zone in drawn}

    def new_id(place: Place) -> str:
        """The same at each start, since the launch file does not store it."""
        key = place.name
        while key in taken:
            key += "+"
        taken.add(key)
        return key

    return _identified(drawn, list((kept | edited).values()), new_id)


def _stated(zone: Place) -> dict[str, Any]:
    """Release 0.1.0 stored the default overlap with every zone."""
    return {"overlap": DEFAULT_OVERLAP} | zone.model_dump(exclude={"id", "renamed_from"})


def _has_only_a_new_name(old: Place, new: Place) -> bool:
    return _stated(old) | {"name": new.name} == _stated(new)


_SAME_PLACE: tuple[Callable[[Place, Place], bool], ...] = (  # The surest first.
    lambda old, new: _stated(old) == _stated(new),
    lambda old, new: old.name == new.renamed_from,
    _has_only_a_new_name,
    lambda old, new: old.name == new.name,
)


def _identified(
    before: Sequence[ZoneOrLine],
    after: Sequence[ZoneOrLine],
    new_id: Callable[[Place], str],
) -> tuple[ZoneOrLine, ...]:
    unmatched, keys = list(before), {}
    for is_same in _SAME_PLACE:
        for new in (each for each in after if each.name not in keys):
            candidates = [each for each in unmatched if is_same(each, new)]
            if len(candidates) == 1:
                unmatched.remove(candidates[0])
                keys[new.name] = candidates[0].key
    return tuple(_with_key(each, keys.get(each.name) or new_id(each)) for each in after)


def _with_key(place: ZoneOrLine, key: str) -> ZoneOrLine:
    return place.model_copy(update={"id": None if key == place.name else key, "renamed_from": None})
