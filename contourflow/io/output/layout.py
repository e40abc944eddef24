"""The names in a result folder, and who may overwrite them. Loads no image library."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import Field

from contourflow.errors import InputError
from contourflow.settings.base import ConfigModel, LocatedPath

FORMAT = 1
TRACKS = "tracks.jsonl"
EVENTS = "events.jsonl"
OBJECTS, OBJECT_IMAGES = "objects.jsonl", "objects"
MASKS = "masks"
SNAPSHOTS = "snapshots"
RECORDINGS = "recordings"
OVERLAY = "overlay.mp4"
SUMMARY = "summary.json"
NODES = "nodes.json"
SOURCE = "source.json"
PROMPTS = "prompts.json"
ARCHIVE = "archive"  # Older parts of a capped run, each a result folder.
STATE = ".state"  # What a restart needs: checkpoints, and how far the overlay got.
OVERLAY_END = "overlay.json"  # In `STATE`.
MOVING, DROPPING = ".moving", ".dropping"  # Suffixes of parts on their way in and out.
EXPORTS = "export"
EXPORT_NAMES = {
    "objects": "objects.csv",
    "movements": "movements.csv",
    "csv": "tracks.csv",
    "coco": "coco.json",
    "coco-images": "coco",
    "yolo": "yolo",
    "mot": "mot.txt",
    "mot-labels": "mot.labels.txt",
    "cvat": "cvat.zip",
    "counts": "counts.csv",
    "alpha": "alpha.mov",
    "cutout": "cutout",
    "clip": "clip.mp4",
    "report": "report.html",
}
_FILES = (OVERLAY, SUMMARY, EVENTS, OBJECTS, SOURCE, PROMPTS, TRACKS)
_DATA_SETS = ("coco-images", "yolo")
ENDLESS_CAP_MB = 1024
MASK_NAME = re.compile(r"\d{5,}\.png")
SNAPSHOT_NAME = re.compile(r"(\d{5,})-\d+\.jpg")
EXAMPLE_NAME = re.compile(r".+-\d{5,}\.(jpg|txt)")
CUTOUT_NAME = re.compile(r"\d{5,}(-\d+)?\.png")
SEGMENT_NAME = re.compile(r"(\d\d)(\d\d)(\d\d\.\d{6})-(\d+)(?:-(\d+))?\.ts")

RecordMode = Literal["objects", "always", "off"]


class OutputError(RuntimeError):
    """Results cannot be written. The message is one line; commands exit with 1."""


class OutputSpec(ConfigModel):
    folder: LocatedPath
    overlay: bool | None = True  # None, as for `masks`, is for files and not for endless feeds.
    masks: bool | None = None
    record: RecordMode = "off"
    keep_days: float | None = None
    snapshots: bool = True
    max_mb: float | None = Field(default=None, ge=0)  # 0 is no cap; None is the folder's own.
    endless: bool = False  # A camera or a feed, not a file.

    @property
    def writes_overlay(self) -> bool:
        return not self.endless if self.overlay is None else self.overlay

    @property
    def writes_masks(self) -> bool:
        return not self.endless if self.masks is None else self.masks


def stream_name(folder: Path) -> str:
    return Path(os.path.normpath(folder.absolute())).name


def mask_name(index: int) -> str:
    return f"{index:05}.png"


def masks_in(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / MASKS).glob("*") if MASK_NAME.fullmatch(path.name))


def snapshot_name(index: int, object_id: int, kind: str = SNAPSHOTS) -> str:
    """As events give it: a path within the folder."""
    return f"{kind}/{index:05}-{object_id}.jpg"


def snapshots_in(folder: Path) -> list[tuple[int, Path]]:
    """The images of events and of objects, each with its frame, oldest first."""
    paths = (*(folder / SNAPSHOTS).glob("*"), *(folder / OBJECT_IMAGES).glob("*"))
    found = ((SNAPSHOT_NAME.fullmatch(path.name), path) for path in paths)
    return sorted((int(name[1]), path) for name, path in found if name)


def data_set_in(folder: Path) -> list[Path]:
    """The files that an export of a data set has written."""
    examples = (p for kind in ("images", "labels") for p in (folder / kind).glob("*/*"))
    named = (folder / name for name in ("data.yaml", "train.json", "val.json"))
    return [*(p for p in examples if EXAMPLE_NAME.fullmatch(p.name)), *filter(Path.is_file, named)]


def archived_parts(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(log.parent for log in (folder / ARCHIVE).glob(f"{'[0-9]' * 8}/{TRACKS}"))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"cannot write {path}: {error.strerror}; what was written before is whole"
        ) from None


def write_whole(path: Path, content: bytes, sync: bool = False) -> None:
    """Readers see the old file or the new one, never a part. With `sync`, after a power cut too."""
    draft = draft_of(path)
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.write(content)
                if sync:
                    file.flush()
                    os.fsync(file)
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            if not (path.is_file() and path.read_bytes() == content):  # As after a restart.
                raise


def write_json(path: Path, content: Any, sync: bool = False) -> None:
    write_whole(path, (json.dumps(content, indent=2) + "\n").encode(), sync)


def draft_of(path: Path) -> Path:
    # Out of these folders, so that a kill leaves nothing there but images.
    if path.parent.name in (MASKS, SNAPSHOTS, OBJECT_IMAGES):
        return path.parent.with_name(f".{path.parent.name}.draft")
    return path.with_name(f".{path.name}.draft")


def check_output(
    spec: OutputSpec, overwrite: bool = False, resume: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """Refuse a folder in which a run would destroy something unasked. Changes nothing.

    `inputs` are the files that the run reads.
    """
    folder, inputs = spec.folder, list(inputs)
    if overwrite and resume:
        raise InputError("give --overwrite or --resume, not both")
    with _as_folder(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            cause = "may not be written" if nearest.is_dir() else "is a file"
            raise InputError(f"{folder}: cannot hold results: {nearest} {cause}")
        if taken := next((path for path in inputs if is_result_file(folder, path)), None):
            raise InputError(f"{taken}: results in {folder} would replace it; choose another --out")
        found = _results_in(folder)
        exports = [path.resolve() for path in _exports_in(folder)] if found and overwrite else []
        deleted = {*exports, *(path.parent for path in exports if path.suffix in (".png", ".jpg"))}
        if taken := next((path for path in inputs if path.resolve() in deleted), None):
            raise InputError(f"{taken}: --overwrite would delete this export; move it first")
    if found and not any(
        path.name == TRACKS or path.parent.name in (STATE, ARCHIVE) for path in found
    ):
        raise InputError(
            f"{folder}: holds {found[0].relative_to(folder)}, which is not from a run "
            "and would be replaced; choose another --out"
        )
    if found and not (overwrite or resume):
        raise InputError(f"{folder}: already holds results; give --overwrite or --resume")


def clear_output(spec: OutputSpec) -> None:
    """Remove an earlier run's results and exports, and nothing else. Only after `check_output`."""
    with _as_folder(spec.folder):
        found = _results_in(spec.folder)
        for path in [*_exports_in(spec.folder), *found] if found else []:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        kinds = (spec.folder / EXPORTS / EXPORT_NAMES[each] for each in ("cutout", *_DATA_SETS))
        folders = [path for kind in kinds for path in (*kind.glob("*/*"), *kind.glob("*"), kind)]
        folders += [*(spec.folder / RECORDINGS).glob("*"), spec.folder / RECORDINGS]
        for emptied in (*folders, spec.folder / EXPORTS):
            with suppress(OSError):
                emptied.rmdir()
        (spec.folder / STATE).mkdir(parents=True, exist_ok=True)


@contextmanager
def _as_folder(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{folder}: cannot hold results: {error.strerror}") from None


def _results_in(folder: Path) -> list[Path]:
    """The log comes last: while it is there, a half-cleared folder is still known as a run's."""
    parts = (folder / ARCHIVE).glob("[0-9]" * 8 + "*")
    parts = (
        path for path in parts if path.suffix in (MOVING, DROPPING) or (path / TRACKS).exists()
    )
    state = [path for path in (folder / STATE).glob("[!.]*") if path.suffix != ".lock"]
    named = [folder / name for name in _FILES]
    images = [*masks_in(folder), *(path for _, path in snapshots_in(folder))]
    video = (p for p in (folder / RECORDINGS).glob("*/*") if SEGMENT_NAME.fullmatch(p.name))
    return [*state, *images, *video, *parts, *(path for path in named if path.exists())]


def _exports_in(folder: Path) -> list[Path]:
    """Those under their default names. What the user named is the user's."""
    named = [folder / EXPORTS / name for name in EXPORT_NAMES.values()]
    cutouts = (folder / EXPORTS / EXPORT_NAMES["cutout"]).glob("*.png")
    named += [path for path in cutouts if CUTOUT_NAME.fullmatch(path.name)]
    named += [p for each in _DATA_SETS for p in data_set_in(folder / EXPORTS / EXPORT_NAMES[each])]
    return [path for path in named if path.is_file()]


def is_result_file(folder: Path, given: Path) -> bool:
    """Whether a run in `folder` would write or remove `given`, or something in it."""
    path = given.resolve()
    if path.parent == (folder / MASKS).resolve():
        return bool(MASK_NAME.fullmatch(path.name))
    if path.parent in ((folder / SNAPSHOTS).resolve(), (folder / OBJECT_IMAGES).resolve()):
        return bool(SNAPSHOT_NAME.fullmatch(path.name))
    if path.is_relative_to((folder / ARCHIVE).resolve()):
        return any(path.is_relative_to(part.resolve()) for part in archived_parts(folder))
    if path.is_relative_to((folder / RECORDINGS).resolve()):
        return True
    named = (*_FILES, MASKS, SNAPSHOTS, OBJECT_IMAGES, STATE, NODES)
    return any(path == (folder / name).resolve() for name in named)


RUN_LOCK = "run.lock"  # The coordinator's, beside its checkpoints.
# An earlier coordinator whose supervisor was killed may still be closing its results.
RUN_LOCK_PATIENCE_S = 5


@contextmanager
def exclusive(path: Path, out: Path, patience_s: float) -> Iterator[None]:
    """The system releases the lock when its holder dies."""
    try:
        lock = FileLock(path).acquire(timeout=patience_s)
    except Timeout:
        raise InputError(f"{out}: another run is writing its results there") from None
    with lock:
        yield
