"""Replaces a folder's results in one step, and keeps the old ones for whoever is reading them.

New results are built in `.state/draft`. Renaming that to `.state/next` is the step: from then on
they are the folder's. Its entries are then moved into place, which whoever comes next completes.
"""

import os
import secrets
import shutil
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from contourflow.io.output.layout import MASKS, STATE, TRACKS, writing

if sys.platform != "win32":
    import fcntl

_DRAFT, _NEXT, _RETIRED = "draft", "next", "retired"


@contextmanager
def new_draft(folder: Path) -> Iterator[Path]:
    """An empty result folder. It is deleted unless `swap_in` has taken it."""
    draft = folder / STATE / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with writing(draft):
            (draft / STATE).mkdir(parents=True)
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def swap_in(folder: Path) -> None:
    """What the draft holds replaces the folder's entries of the same names."""
    with writing(folder), _swap_lock(folder):
        (folder / STATE / _DRAFT).rename(folder / STATE / _NEXT)
        _move_into_place(folder)


def is_swapping(folder: Path) -> bool:
    return (folder / STATE / _NEXT).exists()


def finish_swap(folder: Path) -> None:
    """Wait for a swap that is under way, or complete one that a kill has cut short."""
    if is_swapping(folder):
        with writing(folder), _swap_lock(folder):
            if is_swapping(folder):
                _move_into_place(folder)


def delete_retired(folder: Path) -> None:
    """The replaced results that nobody is reading."""
    for retired in (folder / STATE).glob(f"{_RETIRED}-*"):
        with suppress(OSError):
            masks = os.open(retired / MASKS if (retired / MASKS).exists() else retired, os.O_RDONLY)
            try:
                fcntl.flock(masks, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(retired)
            finally:
                os.close(masks)


def reuse(old: Path | str, new: Path | str) -> None:
    """Give a file that is never changed in place a second name, or else copy it."""
    try:
        os.link(old, new)
    except OSError:
        shutil.copyfile(old, new)


class HeldMasks:
    """A folder of masks that stays readable wherever a swap or a rotation moves it."""

    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path, None
        if sys.platform == "win32":  # Nothing writes results there.
            path.stat()
            return
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        with suppress(OSError):  # Some network disks have no locks.
            fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def read(self, name: str) -> bytes:
        def opener(_: str, flags: int) -> int:
            return os.open(name, flags, dir_fd=self._descriptor)

        with open(self.path / name, "rb", opener=opener if self._descriptor else None) as file:
            return file.read()


def _swap_lock(folder: Path) -> FileLock:
    return FileLock(folder / STATE / "swap.lock")


def _move_into_place(folder: Path) -> None:
    """Each step can be done again. The log comes last, since readers tell a swap by it."""
    new, retired = folder / STATE / _NEXT, folder / STATE / f"{_RETIRED}-{secrets.token_hex(4)}"
    retired.mkdir()
    paths = [*new.glob(f"{STATE}/*"), *(path for path in new.iterdir() if path.name != STATE)]
    moves = [(path, folder / path.relative_to(new), path.is_dir()) for path in paths]
    for path, target, is_folder in sorted(moves, key=lambda move: move[0].name == TRACKS):
        if is_folder and os.path.lexists(target):
            target.rename(retired / target.name)
        path.replace(target)
    shutil.rmtree(new)
