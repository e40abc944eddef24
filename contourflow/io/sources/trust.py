"""Which certificates are accepted from a camera or server."""

import ssl
from dataclasses import dataclass
from pathlib import Path

import certifi

from contourflow.errors import InputError


@dataclass(frozen=True, slots=True)
class Trust:
    """`ca_file` replaces the system's authorities. `insecure` accepts any certificate."""

    ca_file: Path | str | None = None
    insecure: bool = False

    def __post_init__(self) -> None:
        if self.ca_file and self.insecure:
            raise InputError("give a CA file or `insecure`, not both")
        if self.ca_file:
            self.context()  # FFmpeg would blame the camera for a file that it cannot use.

    @property
    def authorities(self) -> str:
        # The FFmpeg in PyAV's wheels looks for the system's only where Red Hat keeps them.
        return str(self.ca_file or ssl.get_default_verify_paths().cafile or certifi.where())

    def ffmpeg_options(self) -> dict[str, str]:
        """Always explicit, since FFmpeg's default changed with PyAV 19."""
        if self.insecure:
            return {"tls_verify": "0"}
        return {"tls_verify": "1", "ca_file": self.authorities}

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            return context
        try:
            context.load_verify_locations(self.authorities)
        except ssl.SSLError:
            raise InputError(f"{self.authorities}: holds no certificate in PEM format") from None
        except OSError as error:
            cause = f"cannot read the CA file: {error.strerror}"
            raise InputError(f"{self.authorities}: {cause}") from None
        return context


SYSTEM_TRUST = Trust()
