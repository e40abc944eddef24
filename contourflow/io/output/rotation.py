"""Keeps a result folder under a size cap, by archiving it in parts and deleting the oldest."""

import logging
import shutil
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from contourflow.io.output import layout
from contourflow.io.output.description import About
from contourflow.io.output.layout import ARCHIVE, MASKS, OVERLAY, OutputSpec, writing

log = logging.getLogger(__name__)

PARTS_UNDER_CAP = 8
SNAPSHOT_SHARE = 0.25  # Of the cap.
DISK_BLOCK_BYTES = 4096


def choose_cap_mb(spec: OutputSpec, earlier: About | None, has_records: bool) -> float | None:
    """The cap that is given, or else the folder's own. None if the folder does not state one."""
    if spec.max_mb is not None:
        return spec.max_mb
    if earlier is not None and earlier.max_mb is not None:
        return earlier.max_mb
    if not spec.endless:
        return 0
    if not has_records:
        return layout.ENDLESS_CAP_MB
    log.warning(
        "%s does not state its size cap, so nothing is deleted and it grows; "
        "give --max-mb or max_mb once (0 is no cap)",
        spec.folder,
    )
    return None


def on_disk(length: int) -> int:
    """A small mask still takes a whole block."""
    return -(-length // DISK_BLOCK_BYTES) * DISK_BLOCK_BYTES


def bytes_in(folder: Path) -> int:
    return sum(on_disk(path.stat().st_size) for path in folder.rglob("*") if path.is_file())


def archive_part(folder: Path) -> None:
    parts = layout.archived_parts(folder)
    number = int(parts[-1].name) + 1 if parts else 1
    with writing(folder / ARCHIVE):
        (folder / ARCHIVE / f"{number:08}{layout.MOVING}").mkdir(parents=True)
    finish_archiving(folder)


def finish_archiving(folder: Path) -> None:
    """Every step can be done again, so this also completes what a kill left half done."""
    with writing(folder / ARCHIVE):
        for part in (folder / ARCHIVE).glob(f"[0-9]*{layout.MOVING}"):
            for name in (MASKS, OVERLAY, layout.TRACKS):
                if (folder / name).exists():
                    (folder / name).rename(part / name)
            shutil.copyfile(folder / layout.SOURCE, part / layout.SOURCE)
            part.rename(part.with_suffix(""))
        for part in (folder / ARCHIVE).glob(f"[0-9]*{layout.DROPPING}"):
            shutil.rmtree(part)


def _keep_snapshots(folder: Path, max_bytes: float, cap: str) -> int:
    """Deletes all but the newest that fit, and gives their size."""
    paths = [path for _, path in layout.snapshots_in(folder)]
    sizes = list(accumulate(on_disk(path.stat().st_size) for path in reversed(paths)))
    kept = bisect_right(sizes, max_bytes)
    if oldest := paths[: len(paths) - kept]:
        with writing(folder / layout.SNAPSHOTS):
            for path in oldest:
                path.unlink()
        log.warning("deleted the %d oldest in %s %s", len(oldest), folder / layout.SNAPSHOTS, cap)
    return sizes[kept - 1] if kept else 0


def delete_oldest(folder: Path, cap_bytes: int) -> None:
    """Snapshots past their share go first, then video and masks, then records. Logs stay."""
    parts = layout.archived_parts(folder)
    # Room for the open part, which exceeds its limit by up to a frame.
    room = cap_bytes - 2 * cap_bytes // PARTS_UNDER_CAP
    room -= on_disk((folder / layout.EVENTS).stat().st_size)
    room -= on_disk((folder / layout.OBJECTS).stat().st_size)
    cap = f"to stay under {round(cap_bytes / 2**20, 3):g} MB"
    room -= _keep_snapshots(folder, min(SNAPSHOT_SHARE * cap_bytes, room), cap)
    excess = sum(map(bytes_in, parts)) - room
    for part in parts:
        media = [part / name for name in (OVERLAY, MASKS) if (part / name).exists()]
        if excess > 0 and media:
            with writing(part):
                excess -= bytes_in(part)
                for path in media:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                excess += bytes_in(part)
            log.warning("deleted %s %s", " and ".join(map(str, media)), cap)
    # The newest log always stays: it tells a restart which frames are done.
    for part in parts[:-1]:
        if excess > 0:
            with writing(part):
                excess -= bytes_in(part)
                shutil.rmtree(part.rename(part.with_suffix(layout.DROPPING)))
            log.warning("deleted the records in %s %s; their events stay", part, cap)
