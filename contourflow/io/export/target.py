"""Where an export or a report is written."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from natsort import natsorted

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.output.description import read_about

STANDARD_OUTPUT = Path("-")


def streams_in(folder: Path) -> list[Path]:
    """The result folder itself, or those of a batch or of several cameras that it holds."""
    inner = (path.parent for path in folder.glob(f"*/{layout.SOURCE}"))
    is_own = (folder / layout.SOURCE).exists()
    return [folder] if is_own else natsorted(inner, key=lambda path: path.name) or [folder]


def choose_target(folder: Path, out: Path | None, name: str, overwrite: bool) -> Path:
    """By default `name` among the folder's exports, which are made again each time."""
    if out is None:
        return folder / layout.EXPORTS / name
    if out == STANDARD_OUTPUT:
        return out
    wants_folder = not Path(name).suffix
    if out.is_dir() and not wants_folder:
        out = out / name
    for each in streams_in(folder):
        if (
            layout.is_result_file(each, out)
            or out.resolve() == Path(read_about(each).source).resolve()
        ):
            raise InputError(f"{out}: belongs to the run itself; choose another --out")
    if wants_folder and out.is_file():
        raise InputError(f"{out}: is a file, but this export is a folder")
    if not overwrite and (any(out.iterdir()) if out.is_dir() else out.is_file()):
        raise InputError(f"{out}: already exists; give --overwrite to replace it")
    return out


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Gives the path to write to. The file appears at `path` only once it is complete."""
    is_device = path.exists() and not path.is_file()
    draft = path if is_device else layout.draft_of(path)
    with layout.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if not is_device:
                draft.replace(path)
        finally:
            if not is_device:
                draft.unlink(missing_ok=True)


@contextmanager
def text_target(path: Path) -> Iterator[TextIO]:
    if path == STANDARD_OUTPUT:
        yield sys.stdout
        return
    with (
        drafted(path) as draft,
        draft.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        yield file
