"""Decides which object each target is, once it is in clear view again.

While objects touch, an outline or a detection may pass from one to another, and one that is lost
may come back as a new target. So each target's last clear views are scored against its own
identity, and against all that are in doubt. An identity then passes to the target that fits it.
"""

from dataclasses import replace
from typing import Any

from contourflow.tracking.life_cycle.matching import Matcher
from contourflow.tracking.life_cycle.memory import TRUSTED
from contourflow.tracking.life_cycle.population import SILENT_S, Population
from contourflow.tracking.life_cycle.target import CERTAIN, Target
from contourflow.tracking.measurement import Measurement

# What passes with an identity. The rest stays with what is seen.
_OF_IDENTITY = (
    "id",
    "since",
    "origin",
    "drawn",
    "votes",
    "first",
    "usual",
    "last_sure",
    "earlier",
    "age_s",
    "left",
)
MOVE, RELEASE = 1.0, -1.5  # The log-odds at which an identity passes to a target, and leaves one.


def views_of(frame: Population) -> dict[int, Measurement]:
    """Of the targets that were clearly seen on this frame."""
    return {
        key: Measurement(
            source="views",
            index=frame.tick.index,
            box=each.box,
            colours=each.lately.mean,
            seconds=each.lately.seconds,
            owner=key,
        )
        for key, each in frame.targets.items()
        if each.lately
        and not each.unsampled_s
        and key in frame.shown
        and not frame.shown[key].is_sure
    }


def recognise(frame: Population, unnamed_existence: float) -> None:
    """`unnamed_existence` is the most for a target that loses its identity."""
    targets, views = frame.targets, views_of(frame)
    matcher = Matcher(dict(targets), frame.tick.size)
    for key, seen in views.items():
        target = targets[key]
        log_odds = matcher.log_odds(key, seen) + frame.prior(key, not target.doubted)
        # Its path and its pose match less as time passes, but what touches nothing stays itself.
        was_strong = target.doubted and target.recognised > TRUSTED
        is_kept = was_strong and target.undetected_s > SILENT_S and not frame.contact(key)
        frame.change(key, recognised=max(log_odds, target.recognised) if is_kept else log_odds)
    pairs = [
        (matcher.log_odds(key, seen) + frame.prior(key, is_followed=False), key, other)
        for key, target in targets.items()
        if target.last_sure and target.id and (key not in frame.shown or target.identity < TRUSTED)
        for other, seen in views.items()
        if other != key and _may_be(targets[other], target)
    ]
    moves: dict[int, tuple[int, float]] = {}  # By the key of the identity.
    for log_odds, key, other in sorted(pairs, reverse=True):
        is_other = targets[other].is_apart_from(targets[key])
        theirs = targets[other].identity if is_other else 0
        is_best = log_odds > MOVE + max(theirs, targets[key].identity if key in views else 0, 0)
        if is_best and key not in moves and all(other != taken for taken, _ in moves.values()):
            moves[key] = other, log_odds
    released = [key for key in views if targets[key].recognised < RELEASE]
    _rearrange(frame, moves, released, unnamed_existence)


def _may_be(other: Target, target: Target) -> bool:
    if other.sources == ("lookalike",):
        return False  # It was picked for its looks, so they prove nothing.
    if other.is_apart_from(target):
        return other.last_sure is not None
    return other.existence < CERTAIN


def _rearrange(
    frame: Population, moves: dict[int, tuple[int, float]], released: list[int], existence: float
) -> None:
    """A key stays with its identity, so what is seen moves between keys."""
    before, shown = dict(frame.targets), dict(frame.shown)
    taken = {other: key for key, (other, _) in moves.items()}
    for key in sorted({*moves, *taken, *released}):
        target = before[key]
        frame.drop(key)
        if key in shown and key not in taken and target.sources:
            frame.shown[frame.add(_unnamed(target, frame.tick.index, existence))] = shown[key]
        # What has appeared since the object was last seen was that object all along.
        is_duplicate = key in taken and not target.is_apart_from(before[taken[key]])
        if target.id is not None and not is_duplicate:
            path = target.last_sure.filter if target.last_sure else target.filter
            frame.targets[key] = replace(target, filter=path, lately=None)
    for key, (other, log_odds) in moves.items():
        seen, identity = before[other], before[key]
        kept: dict[str, Any] = {name: getattr(identity, name) for name in _OF_IDENTITY}
        kept["existence"] = max(identity.existence, min(seen.existence, existence))
        kept["sources"] = tuple(dict.fromkeys(identity.sources + seen.sources))
        frame.targets[key] = replace(
            seen, followed=log_odds, recognised=log_odds, doubted=True, **kept
        )
        frame.outline_anew(key, replace(shown[other], source="views"), in_contact=False)
        # If it had another id, its crossings since were counted under that.
        if seen.id is not None or identity.is_off_path(seen.box):
            frame.jumped.add(key)


def _unnamed(target: Target, index: int, existence: float) -> Target:
    return replace(
        target.as_sure(),
        id=None,
        since=index,
        origin="detector" if "detector" in target.sources else "motion",
        drawn=False,
        votes={},
        existence=min(target.existence, existence),
        first=target.lately,
        usual=target.lately,
    )
