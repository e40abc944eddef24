"""Keeps a result folder under a size cap, by archiving it in parts and deleting the oldest."""

import logging
import shutil
from bisect import bisect_right
from collections import deque
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from contourflow.io.output import layout
from contourflow.io.output.append_file import log_end
from contourflow.io.output.description import About
from contourflow.io.output.layout import ARCHIVE, MASKS, OVERLAY, RECORDINGS, OutputSpec, writing
from contourflow.io.recording.segments import segments_in

log = logging.getLogger(__name__)

PARTS_UNDER_CAP = 8
# Of the cap. The rest is for the open part, and for the video since the cap was last applied.
KEPT_SHARE = 1 - 2 / PARTS_UNDER_CAP
SNAPSHOT_SHARE = 0.25  # Of the cap.
RECORDS_SHARE = 0.5  # Of what records and video may take together.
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
    sizes = list(accumulate(map(_bytes_of, reversed(paths))))
    kept = bisect_right(sizes, max_bytes)
    if oldest := paths[: len(paths) - kept]:
        with writing(folder / layout.SNAPSHOTS):
            for path in oldest:
                path.unlink()
        log.warning("deleted the %d oldest in %s %s", len(oldest), folder / layout.SNAPSHOTS, cap)
    return sizes[kept - 1] if kept else 0


def delete_oldest(folder: Path, cap_bytes: int) -> None:
    """Snapshots past their share go first, then overlays and masks, then video, then records.

    The logs of events and objects stay.
    """
    parts = layout.archived_parts(folder)
    logs = (folder / name for name in (layout.EVENTS, layout.OBJECTS))
    room = KEPT_SHARE * cap_bytes - sum(map(_bytes_of, logs))
    cap = f"to stay under {round(cap_bytes / 2**20, 3):g} MB"
    room -= _keep_snapshots(folder, min(SNAPSHOT_SHARE * cap_bytes, room), cap)
    video = deque((each, _bytes_of(each.path)) for each in segments_in(folder))
    video_bytes = sum(length for _, length in video)
    excess = sum(map(bytes_in, parts)) + video_bytes - room
    for part in parts:
        media = [part / name for name in (OVERLAY, MASKS) if (part / name).exists()]
        if excess > 0 and media:
            with writing(part):
                excess -= bytes_in(part)
                for path in media:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                excess += bytes_in(part)
            log.warning("deleted %s %s", " and ".join(map(str, media)), cap)
    if video and video[-1][0].seconds is None:
        video.pop()  # It is being written.
    # The newest log always stays: it tells a restart which frames are done.
    older, count = deque(parts[:-1]), len(video)
    while excess > 0 and (video or older):
        # Or else the records would in the end leave no room for any video.
        is_crowding = excess + room - video_bytes > RECORDS_SHARE * room
        if older and (not video or (is_crowding and _ends_before(older[0], video[0][0].frame))):
            with writing(part := older.popleft()):
                excess -= bytes_in(part)
                shutil.rmtree(part.rename(part.with_suffix(layout.DROPPING)))
            log.warning("deleted the records in %s %s; their events stay", part, cap)
        else:
            segment, length = video.popleft()
            segment.delete()
            excess, video_bytes = excess - length, video_bytes - length
    if count > len(video):
        log.warning("deleted the %d oldest in %s %s", count - len(video), folder / RECORDINGS, cap)


def _bytes_of(path: Path) -> int:
    with suppress(FileNotFoundError):
        return on_disk(path.stat().st_size)
    return 0


def _ends_before(part: Path, frame: int) -> bool:
    return (log_end(part / layout.TRACKS)[1] or 0) < frame
