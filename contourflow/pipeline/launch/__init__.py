"""Reads and checks launch files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli

from contourflow.errors import InputError, error_context, nearest_name
from contourflow.pipeline.launch.model import MAX_REPLICAS, VERSION, Launch
from contourflow.pipeline.launch.processes import processes_of
from contourflow.settings.base import check_table

MAX_LAUNCH_BYTES = 4 * 2**20
_SCENE_KEYS = ("zones", "lines", "ignore", "ground", "scale", "zones_in")


def make_launch(table: Mapping[str, Any], folder: Path, file: str = "") -> Launch:
    """Check a launch file's content."""
    with error_context(file):
        _check_version(table)
        launch = check_table(Launch, table, folder.absolute())
        launch._folder, launch._file = folder.absolute(), file
        _ = launch.full_settings  # Computing them checks them.
        launch._processes = processes_of(launch)
    return launch


def spread_over(launch: Launch, cores: int, streams: int = 0) -> Launch:
    """With a `levelset` for each stream or core, unless the file counts or places its processes.

    One of them can use only one core, and is half of every stream's work. `streams` counts in
    place of the file's, if it is more.
    """
    replicas = min(max(len(launch.streams), streams), cores, MAX_REPLICAS)
    if replicas == 1 or launch.placement or not launch.graph.standard:
        return launch
    table = launch.as_table()
    table.setdefault("nodes", {}).setdefault("levelset", {}).setdefault("replicas", replicas)
    return make_launch(table, launch.folder, launch.file)


def load_launch(path: Path | str) -> Launch:
    path = Path(path)
    launch = make_launch(_read_toml(path, "launch file"), path.parent, str(path))
    with error_context(launch.file):
        for name, stream in launch.streams.items():
            _check_scene(stream.model_dump(include=set(_SCENE_KEYS)), f"streams.{name}")
    return launch


def load_zones(path: Path) -> dict[str, Any]:
    """A file with those keys of a stream that describe its scene."""
    table = _read_toml(path, "zones file")
    with error_context(str(path)):
        for key in table.keys() - _SCENE_KEYS:
            raise InputError(f"unknown key {key!r}: {nearest_name(key, _SCENE_KEYS)}")
        _check_scene(table, "")
    return table


def _check_scene(table: dict[str, Any], key: str) -> None:
    zones, lines, ignore = (table.get(name, ()) for name in _SCENE_KEYS[:3])
    ground, scale = table.get("ground"), table.get("scale")
    if zones or lines or ignore or (ground, scale) != (None, None):
        from contourflow.zones import check_ground, check_zone_set

        check_zone_set(zones, lines, ignore, key)
        check_ground(ground, key, scale)


def _read_toml(path: Path, noun: str) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_LAUNCH_BYTES:
            raise InputError(f"{path}: a {noun}'s limit is {MAX_LAUNCH_BYTES:,} bytes")
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the {noun}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: the {noun} is not UTF-8 text: save it as UTF-8") from None
    except (tomli.TOMLDecodeError, RecursionError) as error:
        escaped = "'\\'" in str(error) or "hex value" in str(error)
        hint = "; write / in paths, or use 'single quotes'" if escaped else ""
        raise InputError(f"{path}: not valid TOML: {error}{hint}") from None


def _check_version(table: Mapping[str, Any]) -> None:
    # Before the rest, whose keys may be those of another version.
    if "version" not in table:
        raise InputError(f"version is missing: start the file with `version = {VERSION}`")
    if table["version"] != VERSION:
        raise InputError(f"version is {table['version']!r}, but this release reads {VERSION}")
