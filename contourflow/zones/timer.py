"""Waits until a change has lasted long enough to count. Timers are plain data."""

from contourflow.zones.params import PARAMS

# Since when the object has been past an edge, and since when far past it.
Timer = list[float | None]
_ROUNDING_S = 1e-5  # Records round their times.


def has_lasted(since: float | None, clock: float, seconds: float) -> bool:
    return since is not None and clock - since >= seconds - _ROUNDING_S


def advance(timer: Timer | None, clock: float, past: bool, far: bool) -> Timer | None:
    if not past:
        return None
    since, far_since = timer or (clock, None)
    return [since, (clock if far_since is None else far_since) if far else None]


def is_due(timer: Timer | None, clock: float, far_s: float) -> bool:
    since, far_since = timer or (None, None)
    return has_lasted(since, clock, PARAMS.near_s) or has_lasted(far_since, clock, far_s)
