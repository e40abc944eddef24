"""Short names for plain data."""

import hashlib
import json
from pathlib import Path
from typing import Any

from contourflow.errors import InputError


def digest(fact: Any) -> str:
    """A path counts by its file's content."""
    return _hash(json.dumps(fact, default=_of_file).encode())


def _of_file(path: Path) -> str:
    try:
        return _hash(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
