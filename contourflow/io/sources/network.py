"""Opens a URL with PyAV, checking the certificate of every server that it leads to."""

import errno
import io
import re
import ssl
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib import request
from urllib.error import HTTPError
from urllib.parse import unquote, urljoin, urlsplit

import av
import certifi
from av.container import InputContainer

from contourflow.errors import InputError
from contourflow.io.sources.decoder import FfmpegLog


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

_UNTRUSTED = (
    "its certificate is self-signed, expired or from an unknown authority; give that certificate "
    "or its authority's with --ca-file, or skip the check with --insecure "
    "(`ca_file` or `insecure` in a launch file)"
)
_OTHER_NAME = (
    "its certificate is for another host name; use that name in the address, or skip the check "
    "with --insecure (`insecure` in a launch file)"
)
_OPENSSL_OTHER_NAME = (62, 64)  # X509_V_ERR_HOSTNAME_MISMATCH and _IP_ADDRESS_MISMATCH.
_MAX_SEGMENT_BYTES = 256 * 2**20
_PLAYLIST_LINK = re.compile(r'^[^#\s].*|(?<=URI=")[^"]+', re.MULTILINE)


class CertificateError(av.FFmpegError):
    """`strerror` names the cause and the remedy."""


def open_url(
    url: str,
    trust: Trust,
    logs: FfmpegLog,
    *,
    timeout: tuple[float, float],
    options: dict[str, str],
    container_options: dict[str, str],
    **arguments: Any,
) -> InputContainer:
    """As `av.open`. `logs` must be collecting, as only the log tells why TLS failed."""

    def attempt(more_options: dict[str, str], **changes: Any) -> InputContainer:
        given = {"container_options": container_options, **arguments, **changes}
        return av.open(url, "r", options=options | more_options, timeout=timeout, **given)

    # Plain HTTP may redirect to TLS. Among `container_options`, unused ones would raise a warning.
    checking = trust.ffmpeg_options()
    if url.startswith(("http:", "https:")):
        # FFmpeg fetches a playlist's segments without our TLS options, so it must not start on one.
        checking["format_whitelist"] = ",".join(av.formats_available - {"hls", "dash"})
    try:
        return attempt(checking)
    except av.FFmpegError:
        for _, component, text in logs:
            if component == "tls" and "certificate" in text:
                cause = _OTHER_NAME if "hostname" in text else _UNTRUSTED
                raise CertificateError(errno.EIO, cause) from None
        if not any(component == "hls" and "whitelist" in text for _, component, text in logs):
            raise
    # Both would take the fetched files for FFmpeg's own connections.
    fetching = container_options | {"http_persistent": "0", "http_multiple": "0"}
    fetcher = _PlaylistFetcher(trust, max(timeout))
    try:
        return attempt({}, format="hls", io_open=fetcher, container_options=fetching)
    except av.FFmpegError:
        if url.startswith("https:") or not fetcher.is_encrypted:
            raise
    # Only FFmpeg can decrypt segments. It may, as long as it keeps away from TLS.
    return attempt({"protocol_whitelist": "http,tcp,crypto,data"})


class _PlaylistFetcher:
    """Fetches an HLS playlist and its segments on FFmpeg's behalf."""

    def __init__(self, trust: Trust, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._failed = self.is_encrypted = False
        self._passwords = request.HTTPPasswordMgrWithDefaultRealm()
        self._opener = request.build_opener(
            request.HTTPSHandler(context=trust.context()),
            request.HTTPCookieProcessor(),
            request.HTTPDigestAuthHandler(self._passwords),
            request.HTTPBasicAuthHandler(self._passwords),
        )

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        try:
            return io.BytesIO(self._fetch(url, options))
        except (OSError, HTTPException, ValueError) as error:
            # FFmpeg goes on to the next segment, and PyAV prints any error but the last.
            if self._failed:
                return io.BytesIO()
            self._failed = True
            raise _as_ffmpeg_error(error) from None

    def _fetch(self, url: str, options: dict[str, str]) -> bytes:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            self.is_encrypted |= parts.scheme.startswith("crypto")
            raise OSError(errno.ENOTSUP, "its segments are encrypted, or not served over HTTP")
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        if parts.username:
            login = unquote(parts.username), unquote(parts.password or "")
            self._passwords.add_password(None, origin, *login)
        asked = request.Request(origin + parts._replace(scheme="", netloc="").geturl())
        if end := int(options.get("end_offset", 0)):
            asked.add_header("Range", f"bytes={options.get('offset', 0)}-{end - 1}")
        with self._opener.open(asked, timeout=self._timeout_s) as answer:
            content: bytes = answer.read(_MAX_SEGMENT_BYTES)
            if answer.length or answer.read(1):
                raise OSError(errno.EIO, "a segment is cut short or too large")
        if answer.url != asked.full_url and content.startswith(b"#EXTM3U"):
            # FFmpeg does not learn of the redirection, from where relative links start.
            text = _PLAYLIST_LINK.sub(lambda link: urljoin(answer.url, link[0]), content.decode())
            return text.encode()
        return content


def _as_ffmpeg_error(error: Exception) -> av.FFmpegError:
    reason = getattr(error, "reason", None)
    if isinstance(reason, ssl.SSLCertVerificationError):
        other_name = reason.verify_code in _OPENSSL_OTHER_NAME
        return CertificateError(errno.EIO, _OTHER_NAME if other_name else _UNTRUSTED)
    if isinstance(error, HTTPError):
        refused = error.code in (401, 403)
        kind = av.error.HTTPForbiddenError if refused else av.FFmpegError
        return kind(errno.EIO, f"the server answered with status {error.code}")
    # Not the error's whole text, which may quote the URL.
    return av.FFmpegError(errno.EIO, getattr(reason or error, "strerror", None) or "no answer")
