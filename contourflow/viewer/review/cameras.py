"""The cameras whose results are in a run's folder, whether or not they run."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError
from contourflow.io.export.counts import local_time
from contourflow.io.output import layout
from contourflow.io.output.description import About, read_about
from contourflow.io.output.object_log import GoingOn
from contourflow.io.output.outage_log import last_record, outages_in
from contourflow.pipeline.launch.model import Launch
from contourflow.transports.keys import NAME
from contourflow.viewer.review.coverage import recorded_minutes
from contourflow.viewer.review.index import FolderObjects, ObjectIndex
from contourflow.zones.params import PARAMS

Span = tuple[float, float]
_CATCH_UP_PERIOD_S = 60
_UNNAMED = "_earlier"  # For those of a lone stream that was removed. No stream has this name.
_USUAL_SPAN_S = 31 * 86400


@dataclass(frozen=True, slots=True)
class CameraResults:
    """Its results at one moment."""

    name: str
    folder: Path
    about: About
    objects: FolderObjects
    kinds: list[tuple[str, list[str]]]  # Each one's label, and the present names of its zones.
    last_index: int  # Of its latest record.
    last_time: float
    is_removed: bool

    @property
    def is_up(self) -> bool:
        slowest_s = max(PARAMS.outage_s, PARAMS.outage_steps / self.about.fps)
        return time.time() - self.last_time < slowest_s

    def outages(self) -> Iterator[Span]:
        """With the one that goes on."""
        yield from outages_in(self.folder)
        if self.about.endless and not (self.is_up or self.is_removed):
            yield self.last_time, time.time()

    def find(self, object_id: int) -> Array:
        """Its row. One that was removed and came back has several, which are joined."""
        rows = np.concatenate([each[each["id"] == object_id] for each in self.objects.chunks()])
        if not len(rows):
            raise InputError(f"{self.name} has no object {object_id}")
        rows["start"], rows["first_frame"] = rows["start"].min(), rows["first_frame"].min()
        return rows[rows["end"].argmax()]


class Cameras:
    def __init__(self, launch: Launch) -> None:
        self._launch, self._running, self.out = launch, launch.streams, launch.out
        self._readers: dict[Path, tuple[ObjectIndex, GoingOn]] = {}

    @property
    def are_timed(self) -> bool:
        """Whether any stream is live, or is a file with a time of day."""
        return any(each.drops_frames or each.start_time for each in self._running.values())

    def names(self) -> list[str]:
        """Those that run come first."""
        return list(dict.fromkeys([*self._running, *self._folders()]))

    def open(self, name: str) -> CameraResults:
        """Raises `InputError` with the reason why there is nothing to review."""
        with _reading():
            folder = self.folder_of(name)
            about, last = read_about(folder), last_record(folder)
            if last is None:
                raise InputError("it has stored nothing yet")
            is_recorded = (folder / layout.RECORDINGS).exists()
            if not (about.endless or is_recorded or local_time(last["time"])):
                raise InputError("it is a file whose frames have no time of day; give start_time")
            if not (folder / layout.OBJECTS).exists():
                raise InputError("an earlier release stored it; run it once with --resume")
            index, going_on = self._readers.setdefault(
                folder, (ObjectIndex(folder), GoingOn(folder))
            )
            listed = going_on.read(last["frame"], about.size) if last["objects"] else []
            # One that has ended since `last` was read must be in the index.
            last = last_record(folder) or last
            objects = index.objects(last["frame"], listed)
        present = {place.id or place.name: place.name for place in about.places if place.polygon}
        kinds = [
            (label, sorted({present.get(key, then) for key, then in zones}))
            for label, zones in objects.kinds
        ]
        is_removed = name not in self._running
        return CameraResults(
            name, folder, about, objects, kinds, last["frame"], last["time"], is_removed
        )

    def open_all(self, names: Iterable[str]) -> tuple[list[CameraResults], dict[str, str]]:
        """Those that can be read, and what is wrong with each of the others."""
        cameras, problems = [], {}
        for name in names:
            try:
                cameras.append(self.open(name))
            except InputError as error:
                problems[name] = str(error)
        return cameras, problems

    def folder_of(self, name: str) -> Path:
        if folder := self._folders().get(name):
            return folder
        if name not in self._running:
            raise InputError("there is no such camera")
        processes = self._launch.processes
        hosts = (p.host for p in processes.values() if (p.role, p.stream) == ("coordinator", name))
        if (host := next(hosts, None)) not in (None, processes["view"].host):
            raise InputError(
                f"its results are on the host {host}; place `view` there, "
                f"or mount them at {self.out}"
            )
        raise InputError(f"it has stored nothing yet in {self.out}")

    def keep_indexed(self) -> None:
        """For a thread, so that the first question after a month need not wait."""
        while True:
            for camera in self.open_all(self.names())[0]:
                with suppress(InputError), _reading():  # The page says what is wrong.
                    self._readers[camera.folder][0].catch_up(camera.last_index)
                    last = camera.last_time
                    recorded_minutes(camera.folder, last - _USUAL_SPAN_S, last)
            time.sleep(_CATCH_UP_PERIOD_S)

    def _folders(self) -> dict[str, Path]:
        out = self.out
        inner = (path.parent for path in sorted(out.glob(f"*/{layout.SOURCE}")))
        folders = {folder.name: folder for folder in inner if NAME.fullmatch(folder.name)}
        if (out / layout.SOURCE).exists():  # A lone stream's results are in `out` itself.
            owners = (name for name in self._running if self._launch.out_of(name) == out)
            folders[next(owners, _UNNAMED)] = out
        return folders


@contextmanager
def _reading() -> Iterator[None]:
    """One folder's trouble must not hide the other cameras."""
    try:
        yield
    except (InputError, OSError, layout.OutputError) as error:
        raise InputError(str(error)) from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"its results are damaged: {error!r}") from None
