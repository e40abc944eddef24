"""The command log that a run starts with: the one in its folder, or one from its launch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from contourflow.errors import InputError, error_context
from contourflow.io.output.layout import PROMPTS
from contourflow.io.prompts.command_log import NO_PLACES, CommandLog, read_log
from contourflow.io.prompts.schedule import PromptSchedule
from contourflow.io.prompts.spec import Prompts, PromptSpec
from contourflow.io.prompts.stored import Prompt
from contourflow.pipeline.capture.base import CapturedFrame
from contourflow.pipeline.coordinator import version2
from contourflow.pipeline.coordinator.commands import SPARE_LOG
from contourflow.pipeline.launch.model import PATH_SETTINGS, Launch, StreamConfig
from contourflow.settings import dotted

FirstFrame = tuple[int, tuple[int, int]]  # Its index and size.
_NO_FIRST_PROMPTS = Prompts().model_dump()


def stored_log(folder: Path) -> CommandLog | None:
    path = next((each for each in (folder / PROMPTS, folder / SPARE_LOG) if each.exists()), None)
    return None if path is None else read_log(path)


def run_schedule(stream: StreamConfig, first: FirstFrame) -> PromptSchedule:
    """The prompts that the run itself follows. Those on frame `at` are edits."""
    spec = stream if stream.at is None else stream.model_copy(update=_NO_FIRST_PROMPTS)
    source = "" if stream.endless else stream.source
    schedule = PromptSchedule(spec, *first, every=stream.every, source=source)
    if stream.prompts is not None:
        of_launch = [each for each in read_log(stream.prompts).of_run if not each.number]
        with error_context(stream.prompts):
            schedule.planned = [(each.frame or 0, each.command(first[1])) for each in of_launch]
    return schedule


def initial_log(
    stream: StreamConfig,
    schedule: PromptSchedule,
    first: FirstFrame,
    read: Callable[[int | None], CapturedFrame | None],
) -> CommandLog:
    """`read` gives the frame after an index."""
    if stream.prompts is not None:
        listed = read_log(stream.prompts)
        if stream.prompts.name == PROMPTS:
            listed = version2.completed(listed, stream.prompts.parent, stream.every)
        with error_context(stream.prompts):
            _check_fit(listed, stream, first)
        listed = listed.without_unused_hindsight()
        # All its zones count as drawn, so that this launch's are added to them.
        return listed.model_copy(update={"launch_places": NO_PLACES, "replies": {}})
    prompts = [Prompt.of(each, frame, first[1], "run") for frame, each in schedule.planned]
    if stream.at is None:
        return CommandLog(prompts=tuple(prompts))
    at = stream.at
    _check_tracked(at, stream, first[0])
    captured = read(at - stream.every if at > first[0] else None)
    if captured is None or captured.frame.index != at:
        raise InputError(f"{stream.source}: cannot start at frame {at}: it has no such frame")
    spec, size = (
        PromptSpec(**stream.model_dump(include=set(_NO_FIRST_PROMPTS))),
        captured.frame.size,
    )
    starts = PromptSchedule(spec, at, size, source=stream.source).planned
    edits = [Prompt.of(start, at, size, "both") for _, start in starts]
    edits = [each.model_copy(update={"new": True}) for each in edits]
    reserved = ((-1, max(each.id for each in edits)),)
    return CommandLog(prompts=(*prompts, *edits), reserved=reserved)


def stored_launch(launch: Launch, name: str) -> dict[str, Any]:
    """What `contourflow edit` needs to run this stream again. It names no service and no host."""
    table, stream = launch.as_table(), launch.streams[name]
    left_out = {*_NO_FIRST_PROMPTS, "at", "later", "prompts"}
    paths = dict(dotted(launch.full_settings.model_dump(mode="json")))
    settings = dict(dotted(table.get("settings", {})))
    return {key: table[key] for key in ("preset", "graph", "nodes") if key in table} | {
        "settings": settings | {key: paths[key] for key in PATH_SETTINGS if key in settings},
        "streams": {name: stream.model_dump(mode="json", exclude=left_out, exclude_defaults=True)},
    }


def _check_fit(listed: CommandLog, stream: StreamConfig, first: FirstFrame) -> None:
    for each in listed.prompts:
        if each.frame is not None:
            _check_tracked(each.frame, stream, first[0])
        if each.frame == first[0] and each.size != first[1]:
            sizes = ["{}x{}".format(*size) for size in (each.size, first[1])]
            raise InputError("its prompts are for frames of {}, not {}".format(*sizes))
    for each in listed.edits:
        each.command()


def _check_tracked(frame: int, stream: StreamConfig, first: int) -> None:
    steps, rest = divmod(frame - first, stream.every)
    if steps < 0 or rest or (stream.frames is not None and steps >= stream.frames):
        last = "" if stream.frames is None else f" {first + (stream.frames - 1) * stream.every}"
        raise InputError(
            f"frame {frame} is marked, but the frames that are tracked are "
            f"{first}, {first + stream.every}, …{last}"
        )
