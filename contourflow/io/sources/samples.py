"""A few dozen frames that are spread over a whole file."""

import math
from collections.abc import Generator
from contextlib import suppress
from itertools import islice

from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.sources import open_source

MOST, FEWEST_KEY_FRAMES = 32, 12


def sample_frames(path: str) -> Generator[Frame, None, None]:
    """They cost at most one pass of decoding. Damage ends them, and is left to the run to name."""
    with suppress(InputError):
        with open_source(path, warn=lambda _: None) as source:
            total, group = source.frame_count or 0, source.longest_seek()
            if total >= FEWEST_KEY_FRAMES * group:
                # Key frames usually come at a fixed interval.
                for index in range(0, total, group * math.ceil(total / group / MOST)):
                    if frame := next(source.frames(index - 1 if index else None), None):
                        yield frame
                return
        if total:
            with open_source(path, every=math.ceil(total / MOST), warn=lambda _: None) as source:
                yield from islice(source.frames(), MOST)
