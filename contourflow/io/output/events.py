"""`events.jsonl`: every event of a run. It stays when a cap deletes the records."""

import json
import logging
import os
from pathlib import Path
from typing import Any

from contourflow.io.output import layout
from contourflow.io.output.append_file import AppendOnlyFile, log_end

log = logging.getLogger(__name__)


def event_lines(record: dict[str, Any]) -> bytes:
    when = {"frame": record["frame"], "time": record["time"]}
    lines = (json.dumps(when | event, separators=(",", ":")) for event in record.get("events", ()))
    return "".join(f"{line}\n" for line in lines).encode()


def open_events(folder: Path, last_index: int | None) -> AppendOnlyFile:
    """Opens the file for adding, without the events that a kill left with no record."""
    path = folder / layout.EVENTS
    if not path.exists():
        _collect(folder)
    while True:
        length, frame = log_end(path)
        if frame is None or (last_index is not None and frame <= last_index):
            return AppendOnlyFile(path, length)
        with layout.writing(path):
            os.truncate(path, length - 1)  # The last line is now torn, and `log_end` passes it.


def _collect(folder: Path) -> None:
    """From the records, for a folder that was written without this file."""
    path = folder / layout.EVENTS
    with layout.writing(path):
        with layout.draft_of(path).open("wb") as draft:
            for part in (*layout.archived_parts(folder), folder):
                with (part / layout.TRACKS).open("rb") as records:
                    # Parsing every record's contours would take long.
                    for line in (line for line in records if b'"type"' in line):
                        try:
                            draft.write(event_lines(json.loads(line)))
                        except (ValueError, KeyError):
                            log.warning("%s: passed over a damaged record", records.name)
            draft.flush()
            os.fsync(draft.fileno())
        layout.draft_of(path).replace(path)
