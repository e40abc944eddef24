"""Makes outlines less often when a feed has too little CPU, so that it need not drop frames."""

from dataclasses import dataclass

_BUSY, _IDLE = 0.8, 0.45  # The fractions of a frame's period that tracking may take.
_MAX_EVERY = 6
_FRAMES = 6  # Over which the load is averaged.


@dataclass(slots=True)
class Pace:
    outline_every: int = 1
    _load: float = 0.0
    _frames: int = 0

    def note(self, spent_s: float, period_s: float) -> None:
        """One slow frame is no lack of CPU, so it counts as no more than two periods."""
        self._load += min(spent_s / period_s, 2) / _FRAMES
        self._frames += 1
        if self._frames == _FRAMES:
            step = (self._load > _BUSY) - (self._load < _IDLE)
            self.outline_every = min(max(self.outline_every + step, 1), _MAX_EVERY)
            self._load, self._frames = 0.0, 0
