"""Keeps a stream's zones, lines, ignored regions and ground on their scene, across restarts."""

import json
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, Image
from contourflow.algorithms.scene.landmarks import project
from contourflow.frames import Frame
from contourflow.io.digest import digest
from contourflow.io.output import layout
from contourflow.io.output.description import Size
from contourflow.io.prompts.stored import Places, listed
from contourflow.zones import Ground, ZoneSet
from contourflow.zones.camera import Camera, ZonesIn
from contourflow.zones.model import points_of, with_points
from contourflow.zones.view import Record, shown, view_field

log = logging.getLogger(__name__)

State = dict[str, Any]  # Plain data: a `CameraState`, and as `drawn`, the views of shapes.
_FOLDER, _STATE = Path(layout.STATE, "scene"), "state.json"
_KEPT_SHAPES = 32  # Of those that are gone, for `undo`.
_WARN_AFTER_S = 1.0
PAUSED = "the camera no longer shows the scene that the zones were drawn on, so events are paused"


@dataclass(frozen=True, slots=True, eq=False)
class SceneOnFrame:
    regions: ZoneSet  # In the scene's pixels, at the frame's size.
    ground: Ground | None
    view: Record  # For the record.
    state: State | None
    status: Record | None

    def ignored(self, frame_size: Size, size: Size) -> tuple[Array, ...]:
        """Polygons in this frame, as scaled to `size`."""
        regions = shown(self.regions.ignore, self.view)
        return tuple(np.multiply(each.polygon, size) / frame_size for each in regions)


class SceneFollower:
    """On a file, all shapes belong to the first frame. On a `live` source, each belongs to the
    first frame that it is applied to, and the camera is followed only while there are any.
    """

    def __init__(self, folder: Path, choice: ZonesIn, live: bool, state: State | None) -> None:
        self._folder, self._choice, self._live, self._given = folder / _FOLDER, choice, live, state
        self._camera: Camera | None = None
        self._drawn: dict[str, list[list[float]] | None] = {}  # By a shape's digest.
        self._stored: tuple[set[int], object] = set(), None
        self._converted: tuple[Places, Size, ZoneSet, Ground | None, Record | None] | None = None
        self._warned = False

    def see(
        self, frame: Frame, places: Places, first_size: Size, boxes: Iterable[Box], box_size: Size
    ) -> SceneOnFrame:
        """Objects lie in `boxes`, on a frame of `box_size`."""
        camera = self._camera = self._camera or self._load(frame.index)
        has_shapes = bool(places.ground or listed(places.regions))
        if self._live and not has_shapes:
            self._start_over()
            return SceneOnFrame(places.regions, None, {}, None, None)
        camera.see(frame, list(boxes), box_size)
        known = self._converted
        if not (known and known[0] is places and known[1] == frame.size):
            if self._live:
                regions, ground, tables = self._in_scene(frame, places, first_size)
            else:
                regions, ground, tables = places.at(frame.size), places.ground, None
            known = self._converted = places, frame.size, regions, ground, tables
        camera = self._camera
        state = vars(camera.state) | {"drawn": self._drawn}
        self._store(state)
        status = self._status(camera, known[4]) if has_shapes else None
        return SceneOnFrame(known[2], known[3], view_field(camera.view, frame.size), state, status)

    def _status(self, camera: Camera, tables: Record | None) -> Record:
        state, is_paused = camera.state, camera.view is None
        is_long = is_paused and state.clock - (state.lost_at or 0) >= _WARN_AFTER_S
        if is_long and not self._warned:
            log.warning("frame %d: %s", state.frame, PAUSED)
        self._warned = is_long
        status = {"zones_in": "scene" if camera.holds_scene else "image", "paused": is_paused}
        return status | {"problem": PAUSED if is_paused else None, "scene": tables}

    def _in_scene(
        self, frame: Frame, places: Places, first_size: Size
    ) -> tuple[ZoneSet, Ground | None, Record | None]:
        """And their tables, if any was drawn on another view than the scene's."""
        assert self._camera is not None
        regions, ground = places.at(frame.size), places.ground
        shapes = [(points_of(each), frame.size) for each in listed(regions)]
        shapes += [(ground.pixels, first_size)] if ground else []
        # The odd fraction keeps whole pixels from where rounding could go either way.
        keys = [digest(np.rint(np.divide(*each) * 1e4 + 0.123).tolist())[:8] for each in shapes]
        if self._camera.view is None and not self._drawn.keys() >= set(keys):
            self._start_over()  # The user has aimed the camera at something else.
        view = self._camera.view
        now = None if view is None or not view_field(view, frame.size) else view.tolist()
        gone = [each for each in self._drawn.items() if each[0] not in keys]
        self._drawn = dict(gone[-_KEPT_SHAPES:]) | {key: self._drawn.get(key, now) for key in keys}
        if not any(self._drawn[key] for key in keys):
            return regions, ground, None
        points = (_undone(self._drawn[key], *each) for key, each in zip(keys, shapes, strict=True))
        lists = {
            kind: tuple(with_points(each, next(points)) for each in getattr(regions, kind))
            for kind in ("zones", "lines", "ignore")
        }
        regions = regions.model_copy(update=lists)
        ground = ground and ground.with_pixels(next(points))
        calibration = {
            key: table | {"pixels": _undone(self._drawn[keys[-1]], table["pixels"], first_size)}
            for key, table in places.calibration.items()
        }
        return regions, ground, regions.tables() | calibration

    def _start_over(self) -> None:
        self._camera, self._drawn, self._converted = Camera(self._choice), {}, None
        if self._stored[0]:
            self._store(vars(self._camera.state) | {"drawn": {}})

    def _load(self, index: int) -> Camera:
        """A file's frames that are tracked again must find the state that they found before."""
        state = dict(self._given or {})
        with suppress(FileNotFoundError, ValueError):
            stored = json.loads((self._folder / _STATE).read_bytes())
            if stored.pop("format") == layout.FORMAT and (
                state.get("frame", -1) < stored["frame"] < index
            ):
                state = stored
        self._drawn, images = state.pop("drawn", {}), dict[int, Image]()
        for at, _ in state.get("images", ()):
            with suppress(FileNotFoundError, cv2.error):
                content = np.fromfile(self._folder / layout.mask_name(at), np.uint8)
                if (image := cv2.imdecode(content, cv2.IMREAD_GRAYSCALE)) is not None:
                    images[at] = image
        self._stored = set(images), None
        return Camera(self._choice, state, images)

    def _store(self, state: State) -> None:
        """What may not wait for a checkpoint."""
        assert self._camera is not None
        images, before = self._camera.images, self._stored[0]
        now = set(images), (state["zones_in"], state["drawn"], state["kept"])
        if now == self._stored or not (images or before):
            return
        with suppress(layout.OutputError), layout.writing(self._folder):  # The writer reports it.
            self._folder.mkdir(exist_ok=True)
            for at in images.keys() - before:
                content = cv2.imencode(".png", images[at])[1].tobytes()
                layout.write_whole(self._folder / layout.mask_name(at), content, self._live)
            layout.write_json(self._folder / _STATE, {"format": layout.FORMAT} | state)
            for at in before - images.keys() if self._live else ():
                (self._folder / layout.mask_name(at)).unlink(missing_ok=True)
            self._stored = now


def _undone(view: list[list[float]] | None, points: Sequence[Any], size: Size) -> Sequence[Any]:
    """Points that were drawn on that view, in the scene."""
    if view is None:
        return points
    in_scene: list[Any] = (project(np.linalg.inv(view), np.divide(points, size)) * size).tolist()
    return in_scene
