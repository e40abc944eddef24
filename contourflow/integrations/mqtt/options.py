"""The `[mqtt]` table, and the broker that its URL names."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pydantic import Field

from contourflow.errors import InputError
from contourflow.io.live import credentials
from contourflow.settings.base import ConfigModel

PASSWORD_VARIABLE = "CONTOURFLOW_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_USER_ALONE = re.compile(r"^(\w+://[^/:]+)@(?=[^@]*$)")
_TOPIC = r"^[^/+#$\x00-\x1f]+(/[^/+#\x00-\x1f]+)*$"


class MqttOptions(ConfigModel):
    url: str = Field(repr=False)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    tracks: bool = True
    snapshots: bool = True
    discovery: bool = True
    discovery_prefix: str = Field(default="homeassistant", pattern=_TOPIC)
    queue_megabytes: float = Field(default=4, gt=0, le=1024)
    wait: bool = False


@dataclass(frozen=True, slots=True)
class Broker:
    host: str
    port: int
    root: str  # Of every topic.
    user: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def broker_of(options: MqttOptions) -> Broker:
    url = _revealed(options.url)
    try:
        parts = urlsplit(url)
        port = parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        port = None
    # No part of a bad URL is quoted, since any of it may be the password.
    if port is None or parts.scheme not in _PORTS or not parts.hostname:
        raise InputError("mqtt: write the URL as mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
    root = f"contourflow{unquote(parts.path)}".rstrip("/")
    if not re.fullmatch(_TOPIC, root) or "#" in url or parts.query:
        raise InputError("mqtt: the URL's path goes into topics, so it cannot hold +, #, ? or //")
    if parts.scheme == "mqtt" and (options.ca_file or options.cert_file or options.key_file):
        raise InputError("mqtt: certificates are given, but the URL asks for no TLS: use mqtts://")
    return Broker(
        parts.hostname,
        port,
        root,
        user=unquote(parts.username or "") or None,
        password=unquote(parts.password or "") or None,
        tls=_tls(options) if parts.scheme == "mqtts" else None,
    )


def _revealed(url: str) -> str:
    # A user without a password would otherwise be given the cameras' password.
    password = f"${{{PASSWORD_VARIABLE}}}" if credentials.is_set(PASSWORD_VARIABLE) else ""
    try:
        return credentials.reveal(_USER_ALONE.sub(rf"\1:{password}@", url))
    except InputError as error:
        text = str(error).replace(f"in {credentials.PASSWORD_VARIABLE}", f"in {PASSWORD_VARIABLE}")
        raise InputError(f"mqtt: {text}") from None


def _tls(options: MqttOptions) -> ssl.SSLContext:
    key, path = "ca_file", options.ca_file
    try:
        context = ssl.create_default_context(cafile=path)
        # Python 3.13 turned this on, and it refuses authorities made as mosquitto-tls(7) says.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if options.cert_file:
            key, path = "cert_file and key_file", options.cert_file
            # The empty password keeps OpenSSL from asking for one on the terminal.
            context.load_cert_chain(options.cert_file, options.key_file, password="")
    except OSError as error:
        cause = "not valid, unencrypted PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"mqtt: {path}: {cause}; check {key}") from None
    return context
