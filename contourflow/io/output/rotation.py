"""Keeps a result folder under a size cap, by archiving it in parts and dropping the oldest."""

import shutil
from pathlib import Path

from contourflow.io.output.layout import (
    ARCHIVE,
    DROPPING,
    MASKS,
    MOVING,
    OVERLAY,
    SOURCE,
    TRACKS,
    archived_parts,
    writing,
)

PARTS_UNDER_CAP = 8
DISK_BLOCK_BYTES = 4096


def on_disk(length: int) -> int:
    """A small mask still takes a whole block."""
    return -(-length // DISK_BLOCK_BYTES) * DISK_BLOCK_BYTES


def bytes_in(folder: Path) -> int:
    return sum(on_disk(path.stat().st_size) for path in folder.rglob("*") if path.is_file())


def archive_part(folder: Path) -> None:
    parts = archived_parts(folder)
    number = int(parts[-1].name) + 1 if parts else 1
    with writing(folder / ARCHIVE):
        (folder / ARCHIVE / f"{number:08}{MOVING}").mkdir(parents=True)
    finish_archiving(folder)


def finish_archiving(folder: Path) -> None:
    """Every step can be done again, so this also mends what a kill left half done."""
    with writing(folder / ARCHIVE):
        for part in (folder / ARCHIVE).glob(f"[0-9]*{MOVING}"):
            for name in (MASKS, OVERLAY, TRACKS):
                if (folder / name).exists():
                    (folder / name).rename(part / name)
            shutil.copyfile(folder / SOURCE, part / SOURCE)
            part.rename(part.with_suffix(""))
        for part in (folder / ARCHIVE).glob(f"[0-9]*{DROPPING}"):
            shutil.rmtree(part)


def drop_oldest(folder: Path, room_bytes: int) -> None:
    """The newest part always stays: it tells a restart which frames are done."""
    for age, part in enumerate(reversed(archived_parts(folder))):
        room_bytes -= bytes_in(part)
        if room_bytes < 0 and age:
            with writing(part):
                shutil.rmtree(part.rename(part.with_suffix(DROPPING)))
