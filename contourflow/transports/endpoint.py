"""Where a process listens, and the keys that protect it."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

from contourflow.transports.keys import Keyring

DEFAULT_HOST = "main"
_TCP = re.compile(r"tcp://(?P<machine>\[[0-9a-fA-F:.]+\]|[A-Za-z0-9][\w.-]*):(?P<port>\d{1,5})")
_MAX_SOCKET_PATH = 103


class AddressError(ValueError):
    """An address that is malformed, unsafe or taken."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    address: str  # `ipc://PATH` or `tcp://MACHINE:PORT`
    keyring: Keyring | None = None  # Of this side. Used over TCP only.
    host: str = DEFAULT_HOST  # Whose key the listening side has.

    def __post_init__(self) -> None:
        check_address(self.address, self.keyring is not None)

    @property
    def is_ipv6(self) -> bool:
        return self.address.startswith("tcp://[")

    @property
    def is_gone(self) -> bool:
        """Whether the folder of a local socket has been removed, as when a run ends."""
        scheme, _, path = self.address.partition("://")
        return scheme == "ipc" and not Path(path).parent.exists()

    @property
    def guard(self) -> Keyring | None:
        return self.keyring if self.address.startswith("tcp://") else None

    @property
    def listening_address(self) -> str:
        """A name may stand for another interface on the machine itself, so it means all of them."""
        tcp = _TCP.fullmatch(self.address)
        if tcp is None or _ip_address(tcp["machine"]) is not None:
            return self.address
        return f"tcp://{'127.0.0.1' if tcp['machine'] == 'localhost' else '*'}:{tcp['port']}"


def check_address(address: str, has_keys: bool) -> None:
    if address.startswith("ipc:///"):
        if len(address.removeprefix("ipc://").encode()) > _MAX_SOCKET_PATH:
            raise AddressError(f"{address}: a socket's path ends at {_MAX_SOCKET_PATH} bytes")
        return
    tcp = _TCP.fullmatch(address)
    if tcp is None or not 0 < int(tcp["port"]) < 65536:
        raise AddressError("an address is written tcp://MACHINE:PORT or ipc:///PATH")
    number = _ip_address(tcp["machine"])
    if not (has_keys or tcp["machine"] == "localhost" or (number and number.is_loopback)):
        raise AddressError(
            f"{address} is beyond loopback, so it needs keys: make them with `contourflow keys`, "
            "and give their folder as `keys`"
        )


def _ip_address(machine: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(machine.strip("[]"))
    except ValueError:
        return None
