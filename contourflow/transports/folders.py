"""Small files in a results folder that tell clients where a run listens."""

import json
from pathlib import Path
from typing import Any

from contourflow.transports.endpoint import Endpoint
from contourflow.transports.keys import Keyring

STATE_FOLDER = ".state"
_ENDPOINT_FILE = f"{STATE_FOLDER}/endpoint.json"


def replace_json(path: Path, content: Any) -> None:
    """Readers see the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def advertise(folder: Path, stream: str, endpoint: Endpoint) -> None:
    keys = endpoint.guard and str(endpoint.guard.folder)
    notice = {"address": endpoint.address, "keys": keys, "host": endpoint.host}
    replace_json(folder / _ENDPOINT_FILE, {"format": 1, "stream": stream, **notice})


def withdraw(folder: Path) -> None:
    (folder / _ENDPOINT_FILE).unlink(missing_ok=True)


def advertised(folder: Path) -> dict[str, Endpoint]:
    """The coordinators that write to `folder` or to folders in it, by stream."""
    found: dict[str, Endpoint] = {}
    for path in [*folder.glob(_ENDPOINT_FILE), *sorted(folder.glob(f"*/{_ENDPOINT_FILE}"))]:
        notice = json.loads(path.read_text(encoding="utf-8"))
        keyring = notice["keys"] and Keyring.held(Path(notice["keys"]), notice["host"])
        found.setdefault(notice["stream"], Endpoint(notice["address"], keyring, notice["host"]))
    return found
