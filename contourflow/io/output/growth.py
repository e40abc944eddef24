"""How fast a feed's results grow, and so how many days of them fit."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from contourflow.io.output import layout
from contourflow.io.output.rotation import KEPT_SHARE
from contourflow.io.recording.segments import DAY_S

_SAVED = Path(layout.STATE, "growth.json")
_FIRST_SAVE_S, _SAVE_EVERY_S = 2, 600
_MAX_STEP_S = 60  # A longer pause between records is an outage.


class Growth:
    def __init__(self, folder: Path, cap_bytes: int, keep_days: float | None) -> None:
        self._folder, self._limits = folder, {"cap_bytes": cap_bytes, "keep_days": keep_days}
        saved = _read(folder)
        self._bytes, self._seconds = saved.get("bytes", 0), saved.get("seconds", 0.0)
        self.video_bytes = 0  # Counted apart, by the recording's thread.
        self._time: float | None = None
        self._due_s = _FIRST_SAVE_S

    def add(self, length: int, time: float | None = None) -> None:
        """`time` is given with each record."""
        self._bytes += length
        if time is not None:
            step_s = 0 if self._time is None else time - self._time
            self._time, self._seconds = time, self._seconds + min(max(step_s, 0), _MAX_STEP_S)

    def save(self, if_due: bool = True) -> None:
        if self._seconds >= (self._due_s if if_due else _FIRST_SAVE_S):
            content = {"bytes": self._bytes + self.video_bytes, "seconds": self._seconds}
            content |= {"format": layout.FORMAT} | self._limits
            layout.write_json(self._folder / _SAVED, content)
            self._due_s = self._seconds + min(self._seconds / 4, _SAVE_EVERY_S)


def days_that_fit(folder: Path) -> float | None:
    """Under the cap and on the disk, at the rate so far. None until there is a rate."""
    if not (saved := _read(folder)).get("bytes"):
        return None
    days = saved["seconds"] / DAY_S
    bytes_a_day, cap = saved["bytes"] / days, KEPT_SHARE * saved["cap_bytes"]
    held = bytes_a_day * min(days, saved["keep_days"] or days)
    room = shutil.disk_usage(folder).free + held
    return float(f"{min(room, cap or room) / bytes_a_day:.3g}")


def _read(folder: Path) -> dict:
    with suppress(OSError, ValueError, KeyError):
        if (saved := json.loads((folder / _SAVED).read_bytes()))["format"] == layout.FORMAT:
            return dict(saved)
    return {}
