"""Moves a stream's results when a launch file goes from one stream to several, or back."""

import json
import logging
from contextlib import suppress
from pathlib import Path

from contourflow.errors import InputError
from contourflow.io.digest import digest
from contourflow.io.live.credentials import redact
from contourflow.io.output import layout
from contourflow.pipeline.launch.model import Launch
from contourflow.transports.discovery import ENDPOINT_FILE

log = logging.getLogger(__name__)

# `source.json` comes last, so the next run completes a move that was cut short.
_MOVED = (
    *(layout.MASKS, layout.SNAPSHOTS, layout.ARCHIVE, layout.EXPORTS, layout.OVERLAY),
    *(layout.OBJECTS, layout.OBJECT_IMAGES, layout.RECORDINGS, ENDPOINT_FILE),
    *(layout.SUMMARY, layout.EVENTS, layout.PROMPTS, layout.TRACKS, layout.STATE, layout.SOURCE),
)


def take_over_results(launch: Launch, name: str, resume: bool) -> None:
    """Those that the stream has in `OUT` go to `OUT/NAME`, or the reverse. Only on `resume`."""
    folder = launch.out_of(name)
    earlier = launch.out / name if folder == launch.out else launch.out
    if (folder / layout.SOURCE).exists() or not (earlier / layout.SOURCE).exists():
        return
    if earlier == launch.out and _owner(launch, earlier) != name:
        return
    if not resume:
        raise InputError(f"{earlier}: already holds results; give --overwrite or --resume")
    lock = earlier / layout.STATE / layout.RUN_LOCK
    with layout.writing(folder), layout.exclusive(lock, earlier, layout.RUN_LOCK_PATIENCE_S):
        move_results(name, earlier, folder)
    with suppress(OSError):
        earlier.rmdir()


def move_results(name: str, earlier: Path, folder: Path) -> None:
    if folder.parent == earlier and (name in _MOVED or (folder / layout.SOURCE).exists()):
        raise InputError(f"{folder} is taken, so the results of {name} cannot move there")
    with layout.writing(folder):
        folder.mkdir(exist_ok=True)
        for path in (*earlier.glob(".*.draft"), *(earlier / each for each in _MOVED)):
            _move(path, folder / path.name)
    log.warning("moved the results of %s from %s to %s", name, earlier, folder)


def _move(path: Path, target: Path) -> None:
    if path.is_dir() and target.is_dir():
        for inner in list(path.iterdir()):
            _move(inner, target / inner.name)
        path.rmdir()
    elif path.exists():
        path.replace(target)


def _owner(launch: Launch, folder: Path) -> str | None:
    """The stream with the results' source, or else the one with their stream's name."""
    # Late, since the supervisor otherwise needs no array library.
    from contourflow.pipeline.coordinator.state_file import DoubleBufferedFile

    source = None
    with suppress(ValueError, KeyError):
        source = json.loads((folder / layout.SOURCE).read_bytes())["source"]
    saved = DoubleBufferedFile(folder / layout.STATE / "checkpoint", sync=False).read() or {}
    name = (saved.get("data") or saved.get("progress") or {}).get("recipe", {}).get("stream name")
    streams = launch.streams
    fit = {each: (redact(streams[each].source) == source, digest(each) == name) for each in streams}
    owner = max(fit, key=fit.__getitem__)
    return owner if any(fit[owner]) else None
