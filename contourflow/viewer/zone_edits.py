"""Changes one zone, line or ignored region, and says in a sentence what is wrong with it."""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel, ValidationError

from contourflow.client import Client, Record
from contourflow.errors import InputError
from contourflow.zones import IgnoredRegion, Line, Zone, label_problem

_KINDS: dict[str, tuple[type[BaseModel], str]] = {
    "zones": (Zone, "zone"),
    "lines": (Line, "line"),
    "ignore": (IgnoredRegion, "region"),
}


def replace_zone(
    client: Client, kind: str, old: Record | None, new: Record | None, given: Sequence[str]
) -> None:
    """Edit the present list, so that another browser's work is not undone.

    Without `old` it adds, and without `new` it deletes. `given` are the labels that objects have.
    """
    lists, noun = client.zones(), _KINDS[kind][1]
    entries = lists.setdefault(kind, [])
    if old is not None and old not in entries:
        raise InputError(f"This {noun} was changed or deleted meanwhile. Open it again.")
    at = len(entries) if old is None else entries.index(old)
    del entries[at : at + 1]
    if new is not None:
        check_zone(kind, new, entries)
        added = [
            label for label in new.get("labels", ()) if label not in (old or {}).get("labels", ())
        ]
        for problem in label_problems(added, client.status().get("classes"), given).values():
            raise InputError(problem)
        if old and kind != "ignore" and old["name"] != new["name"]:
            new = new | {"renamed_from": old["name"]}
        entries.insert(at, new)
    client.set_zones(lists["zones"], lists["lines"], lists.get("ignore"))


def label_problems(
    labels: Iterable[str], classes: Sequence[str] | None, given: Sequence[str]
) -> dict[str, str]:
    """Why each of `labels` cannot match, if neither the detector nor any object has it."""
    possible = None if classes is None else [*classes, *given]
    return {label: problem for label in labels if (problem := label_problem(label, possible))}


def check_zone(kind: str, zone: Record, others: list[Record]) -> None:
    model, noun = _KINDS[kind]
    try:
        name = model.model_validate(zone).model_dump().get("name")
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0]) if problem["loc"] else ""
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if key == "name" and not zone.get("name"):
            raise InputError(f"Give the {noun} a name.") from None
        if key == "points":
            raise InputError("The line needs two different ends.") from None
        subject = f"The {noun}" if key in ("polygon", "") else f"The {noun}'s {key}"
        reason = reason.removeprefix("String ").replace("list the corners", "put the corners")
        raise InputError(f"{subject.replace('_', ' ')} {reason}.") from None
    if kind != "ignore" and any(each["name"] == name for each in others):
        raise InputError(f"Another {noun} is called “{name}”. Choose another name.")
