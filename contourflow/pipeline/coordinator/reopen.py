"""The launch that opens a result folder again, for `contourflow edit`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from contourflow.errors import InputError
from contourflow.io.edits.store import set_aside
from contourflow.io.output import layout
from contourflow.io.output.reader import ResultFolder
from contourflow.io.output.swap import finish_swap
from contourflow.io.prompts.command_log import CommandLog
from contourflow.io.prompts.stored import Prompt, encode_mask
from contourflow.pipeline.coordinator import version2
from contourflow.pipeline.coordinator.commands import store_log
from contourflow.pipeline.coordinator.first_log import stored_log
from contourflow.pipeline.launch import make_launch
from contourflow.pipeline.launch.model import VERSION, Launch
from contourflow.settings import dotted, make_settings

# The options that name a file which has moved, with their keys in a launch.
_MOVABLE = {"detections": "detections", "detector": "detector", "shapes": "shape.model"}


def reopening_launch(
    folder: Path,
    view: dict[str, Any],
    source: str | None = None,
    stages: Path | None = None,
    **moved: Path,
) -> Launch:
    """`source` is where the file now lies, and `stages` the folder of the user's own stages.

    `moved` says where its `detections`, `detector` or `shapes` lie.
    """
    path = folder / layout.PROMPTS
    finish_swap(folder)
    if (log := stored_log(folder)) is None:
        log = _recovered(ResultFolder(folder), source)
        set_aside(folder)
    if not (table := log.launch):
        raise InputError(f"{folder}: holds the results of a live source, which cannot be edited")
    if not path.exists():
        store_log(folder, log)
    if len(table.get("streams", ())) != 1:
        raise InputError(f"{path}: `launch` must have one stream")
    if stages is None and any("stage" in node for node in table.get("nodes", {}).values()):
        # Opening a folder must not run code that it names.
        raise InputError(f"{folder}: was made with custom stages: give their folder with --stages")
    [(name, stream)] = table["streams"].items()
    source = source or stream.get("source", "")
    if not Path(source.partition("#")[0]).exists() and not Path(source).exists():
        raise InputError(f"{source}: the source is not there; say where it is with --source")
    stream = stream | {"source": str(Path(source).absolute()), "prompts": str(path.absolute())}
    table = {key: table[key] for key in ("preset", "settings", "graph", "nodes") if key in table}
    settings = table["settings"] = dict(table.get("settings", {}))
    for option, key in _MOVABLE.items():
        keys = settings if option == "shapes" else stream
        if option in moved and not keys.get(key):
            raise InputError(f"{folder}: was made without --{option}")
        if keys.get(key):
            keys[key] = str(Path(moved.get(option, keys[key])).absolute())
            if not Path(keys[key]).exists():
                raise InputError(f"{keys[key]}: it is not there; say where it is with --{option}")
    table |= {"version": VERSION, "out": str(folder.absolute()), "view": view}
    return make_launch(table | {"streams": {name: stream}}, stages or Path.cwd())


def _recovered(results: ResultFolder, moved_to: str | None) -> CommandLog:
    """Release 0.1.0 kept no prompts, and they may be lost, so they are read from the results."""
    folder, frames = results.folder, [each.frame for each in islice(results.records(), 2)]
    if results.about.endless or results.summary.get("dropped"):
        raise InputError(f"{folder}: holds the results of a live source, which cannot be edited")
    if len(results.parts) > 1 or results.about.max_mb:
        raise InputError(f"{folder}: results under a size cap cannot be edited")
    journal = version2.read_journal(folder)
    stream = (journal["launch places"] if journal else {}) | {
        "source": results.source_file(moved_to),
        "start": frames[0],
        "every": max(frames[-1] - frames[0], 1),
        "overlay": (folder / layout.OVERLAY).exists(),
        "masks": (folder / layout.MASKS).exists(),
    }
    if results.about.ground:
        stream["ground"] = results.about.ground.model_dump(mode="json")
    if results.summary.get("finished"):
        stream["frames"] = results.summary["frames"]
    settings = dict(dotted(results.summary.get("settings", {})))
    preset = settings.pop("preset", "default")
    known = dict(dotted(make_settings(preset).model_dump(mode="json")))
    # A folder of weights held that release's model.
    changed = {
        k: v for k, v in settings.items() if known.get(k, v) != v and k != "levelset.backbone"
    }
    launch = {"preset": preset, "settings": changed, "streams": {"main": stream}}
    return CommandLog(launch=launch, prompts=tuple(_marked(results)))


def _marked(results: ResultFolder) -> Iterator[Prompt]:
    """An object has a confidence of 1 only where it was started or corrected."""
    before: set[int] = set()
    for record in results.records():
        ids = {each.id for each in record.objects}
        marked = {
            each.id for each in record.visible if each.confidence == 1 or each.id not in before
        }
        if marked or before - ids:
            size = results.size_of(record)
            where: dict[str, Any] = {"frame": record.frame, "scope": "run", "size": size}
            yield from (Prompt(id=gone, remove=True, **where) for gone in sorted(before - ids))
            for each, patch in results.patches(record):
                if each.id in marked and each.bbox is not None and patch.any():
                    (x, y, width, height), mask = each.bbox, np.zeros(size[::-1], bool)
                    mask[y : y + height, x : x + width] = patch
                    yield Prompt(id=each.id, mask=encode_mask(mask), **where)
        before = ids
