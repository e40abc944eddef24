"""What an edit of a running launch may change, and which processes it touches."""

from contourflow.errors import InputError
from contourflow.pipeline.launch.model import SERVICES, Launch, Process

_FREE_KEYS = {"streams", "placement", *SERVICES}
# The keys of a stream that capture reads. A change of any other leaves the camera connected.
_SOURCE_KEYS = ("source", "start", "every", "start_time", "live", "ca_file", "insecure")


def check_shared(first: Launch, written: Launch, old: Launch, new: Launch) -> None:
    """The first two are as in the file, and the others as they run."""
    before, after = (each.model_dump(exclude=_FREE_KEYS) for each in (first, written))
    changed = [key for key in after if after[key] != before[key]]
    changed += [
        f"placement.{name}"
        for name, process in new.processes.items()
        if process.role == "worker" and old.processes.get(name, process) != process
    ]
    if changed:
        raise InputError(f"`{changed[0]}` is for all streams, so it changes only with a restart")


def is_touched(process: Process, old: Launch, new: Launch, has_ended: bool) -> bool:
    """Whether a process that both launches have must be started again."""
    if process.role == "worker":
        return False
    if process.stream is None:
        keys = {"streams", "placement", process.name}
        return old.model_dump(include=keys) != new.model_dump(include=keys)
    if _addresses(old, process.stream) != _addresses(new, process.stream):
        return True
    before, after = old.streams[process.stream], new.streams[process.stream]
    if process.role == "coordinator" or has_ended:
        return before != after
    changes = (getattr(before, key) != getattr(after, key) for key in _SOURCE_KEYS)
    return any(changes) or (before.record_mode == "off") != (after.record_mode == "off")


def _addresses(launch: Launch, stream: str) -> list[str]:
    return [each.address for each in launch.processes.values() if each.stream == stream]
