"""CURVE keys in a folder: `NAME.key` is public, and `NAME.key_secret` stays with NAME.

The public keys in a host's folder are its allow-list.
"""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import zmq.auth

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_KEY_CHARACTERS = 40


class KeysError(ValueError):
    """Keys that are missing, damaged or exposed. The text names the file and the remedy."""


@dataclass(frozen=True, slots=True)
class Keyring:
    """The keys of one identity, and the public keys of those it trusts."""

    folder: Path
    identity: str

    @staticmethod
    def held(folder: Path, preferred: str) -> "Keyring":
        """As `preferred` if its secret key is here, or else as whoever's is."""
        names = sorted(path.stem for path in folder.glob("*.key_secret"))
        return Keyring(folder, preferred if preferred in names or not names else names[0])

    def own(self) -> tuple[bytes, bytes]:
        """The public and the secret key."""
        path = self.folder / f"{self.identity}.key_secret"
        public, secret = _read(path)
        if path.stat().st_mode & 0o077:
            raise KeysError(f"{path}: other users can read this secret key: chmod 600 it")
        if secret is None or len(secret) != _KEY_CHARACTERS:
            raise KeysError(f"{path}: it holds no secret key")
        return public, secret

    def public(self, name: str) -> bytes:
        return _read(self.folder / f"{name}.key")[0]

    def allows(self, key: bytes) -> bool:
        """Read again each time, so that deleting a file blocks that key's next connection."""
        for path in self.folder.glob("*.key"):
            try:
                if _read(path)[0] == key:
                    return True
            except KeysError:
                continue  # One damaged file must not lock everybody out.
        return False


def create_keys(folder: Path, name: str) -> bool:
    """Make a key pair, unless `name` has one. Returns whether it did."""
    if not NAME.fullmatch(name):
        raise KeysError(f"key name {name!r} may hold only letters, digits, - and _")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if (folder / f"{name}.key").exists() or (folder / f"{name}.key_secret").exists():
        return False
    # Made in a private folder, so that the secret is never readable by others.
    with tempfile.TemporaryDirectory(dir=folder) as private:
        public, secret = zmq.auth.create_certificates(private, name)
        Path(secret).chmod(0o600)
        for path in map(Path, (secret, public)):
            path.replace(folder / path.name)
    return True


def _read(path: Path) -> tuple[bytes, bytes | None]:
    try:
        public, secret = zmq.auth.load_certificate(os.fspath(path))
    except OSError:
        remedy = f"copy it here, or make it with `contourflow keys {path.parent} {path.stem}`"
        raise KeysError(f"{path}: the key is missing or unreadable: {remedy}") from None
    except ValueError:
        public, secret = b"", None
    if len(public) != _KEY_CHARACTERS:
        raise KeysError(f"{path}: it is not a key file")
    return public, secret
