"""Sources that do not wait for the tracker: cameras, feeds, pushed frames and paced files.

Importing this package loads no library, not even numpy.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from contourflow.io.sources.base import Source, Warn
    from contourflow.transports.keys import Keyring

PUSH_PREFIX = "zmq+"
KEYS_VARIABLE = "CONTOURFLOW_KEYS"
DEVICE = re.compile(r"\d{1,2}|/dev/(video\d+|v4l/.+)")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


def is_live_address(source: str) -> bool:
    """Whether `source` names a camera or a URL. A folder named `0` is written `./0`."""
    return bool(DEVICE.fullmatch(source) or _URL.match(source))


def open_live(
    source: str,
    *,
    every: int = 1,
    warn: Warn,
    wait: bool = False,
    keys: Keyring | None = None,
    ca_file: Path | str | None = None,
    insecure: bool = False,
) -> Source:
    """Open a camera, a feed or a socket for pushed frames.

    A camera that cannot be read now is an `InputError`, as its address is probably mistyped.
    With `wait` it is waited for instead, as it is whenever it fails later.
    `keys` guard pushed frames over TCP. A TLS certificate must bear the address's host name, and
    come from an authority of the system, or of the PEM file `ca_file`. `insecure` accepts any.
    """
    if source.startswith(PUSH_PREFIX):
        from contourflow.io.live.zmq_source import PushedSource

        return PushedSource(source, every, warn, keys)
    from contourflow.io.live.camera import open_camera
    from contourflow.io.sources.network import Trust

    return open_camera(source, every=every, warn=warn, wait=wait, trust=Trust(ca_file, insecure))


def paced(source: Source) -> Source:
    """Play a file as a camera would, from the first pull on. A live source stays as it is."""
    from contourflow.io.live.base import PacedSource

    return source if source.live else PacedSource(source)
