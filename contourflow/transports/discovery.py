"""A small file in a results folder that tells clients where its coordinator listens."""

import json
from pathlib import Path
from typing import Any

from contourflow.transports.endpoint import Endpoint
from contourflow.transports.keys import Keyring

ENDPOINT_FILE = ".endpoint.json"


def endpoint_record(stream: str, endpoint: Endpoint) -> dict[str, Any]:
    keys = endpoint.guard and str(endpoint.guard.folder)
    where = {"address": endpoint.address, "keys": keys, "host": endpoint.host}
    return {"format": 1, "stream": stream, **where}


def advertised(folder: Path) -> dict[str, Endpoint]:
    """The coordinators that write to `folder` or to folders in it, by stream."""
    found: dict[str, Endpoint] = {}
    for path in [*folder.glob(ENDPOINT_FILE), *sorted(folder.glob(f"*/{ENDPOINT_FILE}"))]:
        try:
            record = json.loads(path.read_bytes())
        except FileNotFoundError:
            continue  # That stream has just ended.
        keyring = record["keys"] and Keyring.held(Path(record["keys"]), record["host"])
        found.setdefault(record["stream"], Endpoint(record["address"], keyring, record["host"]))
    return found
