"""Adds to a command log what releases 0.1 and 0.2 kept elsewhere: zones, and a run's commands."""

from pathlib import Path

from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window
from contourflow.io.output import layout
from contourflow.io.output.description import earlier_about, read_versioned
from contourflow.io.prompts.command_log import NO_PLACES, CommandLog
from contourflow.io.prompts.stored import Places, Prompt
from contourflow.pipeline.coordinator import version1
from contourflow.pipeline.coordinator.state_file import DoubleBufferedFile
from contourflow.tracking.types import Command, Remove, Start
from contourflow.transports.codec import Body
from contourflow.zones import check_zone_set


def read_journal(folder: Path) -> Body | None:
    file = DoubleBufferedFile(folder / layout.STATE / "orders", sync=False)
    body = file.read()
    return version1.journal(body) if body and file.version == 1 else body


def completed(log: CommandLog, folder: Path, step: int, applied: int | None = None) -> CommandLog:
    """From the journal in `.state`, or else `source.json`.

    `step` is from a frame to the next, and `applied` the checkpoint's frame, if there is one.
    """
    journal, about = read_journal(folder), earlier_about(folder)
    if log.places or not (journal or about):
        return log
    [stream] = log.launch.get("streams", {"": {}}).values()
    given = check_zone_set(*(stream.get(kind, ()) for kind in ("zones", "lines", "ignore")))
    counted = _counted(folder) if about else NO_PLACES
    size, ground = (about.size, about.ground) if about else (None, None)
    drawn = counted.regions.model_copy(update={"ignore": given.ignore})
    if applied is not None and not log.launch:
        given = drawn  # Had any been drawn, there would be a journal.
    if journal:
        changes = [journal["places"], *(each["places"] for each in journal["orders"])]
        given = check_zone_set(**journal["launch places"])
        drawn = check_zone_set(**next(filter(None, reversed(changes))))
        for order in (each for each in journal["orders"] if each["command"]):
            if applied is not None and order["after"] >= applied:
                log = _with_order(log, order, step)
    places = [counted.with_regions(drawn, size)]
    if journal and journal.get("late places"):  # The first frames were counted with others.
        places.insert(0, counted.with_regions(given, size))
    places = [each.model_copy(update={"ground": ground, "final": True}) for each in places]
    known = Places(regions=given, ground=ground)
    return log.model_copy(update={"places": tuple(places), "launch_places": known})


def _counted(folder: Path) -> Places:
    tables = read_versioned(folder / layout.SOURCE).get("places", [])
    zones, lines = ([each for each in tables if key in each] for key in ("polygon", "points"))
    sizes = [each.pop("size", None) for each in (*zones, *lines)]
    return Places(regions=check_zone_set(zones, lines), sizes=tuple(sizes))


def _with_order(log: CommandLog, order: Body, step: int) -> CommandLog:
    """A file listed a command when it was applied, and the journal kept it a little longer."""
    frame = order["after"] + step
    prompt = Prompt.of(_command(order["command"]), frame, tuple(order["size"]), "run")
    log = log.without([each for each in log.prompts if each == prompt])
    prompt = prompt.model_copy(update={"number": log.count + 1, "final": True})
    return log.model_copy(update={"prompts": (*log.prompts, prompt), "count": prompt.number})


def _command(body: Body) -> Command:
    if "remove" in body:
        return Remove(body["remove"])
    outline = None
    if body["outline"] is not None:
        (x, y, side), phi = body["outline"]["grid"], body["outline"]["phi"]
        outline = Outline(Window(x, y, side, phi.shape[1], phi.shape[0]), phi)
    box, point = (body[key] and tuple(body[key]) for key in ("box", "point"))
    include, exclude = (tuple(map(tuple, body.get(key, ()))) for key in ("include", "exclude"))
    return Start(body["start"], outline, None, box, body["polygon"], point, include, exclude)
