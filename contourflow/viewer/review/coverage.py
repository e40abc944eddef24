"""Which minutes of a recording have video. A month has too many segments to list each time."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.io.recording.segments import DAY_S, path_of

_CACHED_DAYS = 4096


def recorded_minutes(folder: Path, start: float, end: float) -> Array:
    """The start of each minute in which a segment begins, on the days from `start` to `end`."""
    found = [np.empty(0)]
    for midnight in range(int(start // DAY_S) * DAY_S, int(end) + 1, DAY_S):
        day = path_of(folder, midnight, 0, None).parent
        with suppress(FileNotFoundError):
            found.append(midnight + 60.0 * _minutes_of(day, day.stat().st_mtime_ns))
    return np.concatenate(found)


@lru_cache(_CACHED_DAYS)
def _minutes_of(day: Path, _changed_ns: int) -> Array:
    clocks = {name[:4] for name in os.listdir(day)}  # noqa: PTH208 - speed
    hours, minutes = divmod(np.array(sorted(filter(str.isdecimal, clocks)), np.int16), 100)
    return 60 * hours + minutes
