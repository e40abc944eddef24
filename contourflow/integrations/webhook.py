"""The `[webhook]` service: posts each stream's alerts and events, in order, until they arrive."""

import base64
import json
import logging
import re
import ssl
from collections.abc import Callable, Mapping
from functools import partial
from http.client import HTTPException
from importlib.metadata import version
from pathlib import Path
from typing import Literal, get_args
from urllib import request
from urllib.error import URLError
from urllib.parse import quote, unquote, urlsplit

from pydantic import Field

from contourflow.client import Client, Record
from contourflow.errors import InputError
from contourflow.integrations.alerts import Alerts, run_all
from contourflow.io.live.credentials import reveal
from contourflow.pipeline.launch.model import Launch
from contourflow.settings.base import ConfigModel

log = logging.getLogger(__name__)

Type = Literal["appear", "end", "enter", "stay", "leave", "cross"]
_RETRY_S, _LONGEST_RETRY_S = 0.25, 30.0
# These refuse one message, which would hold up the rest for ever. Other failures pass.
_REFUSALS, _TOO_LARGE, _TRIES = (400, 413, 415, 422), 413, 3


class WebhookOptions(ConfigModel):
    url: str = Field(repr=False)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    types: tuple[Type, ...] = get_args(Type)
    snapshots: bool = True
    ca_file: Path | None = None
    timeout_seconds: float = Field(default=10, gt=0, le=600)


OPTIONS = WebhookOptions


class Receiver:
    """Any part of its URL after the host may be a secret, so `name` is all that is ever told."""

    def __init__(self, options: WebhookOptions) -> None:
        url = _filled(options.url)
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not re.fullmatch(r"[!-~]+", url):
            raise InputError(
                "webhook: write the URL as https://HOST/PATH or http://HOST:PORT/PATH, "
                "with spaces and other special characters percent-encoded"
            )
        self.name = parts.netloc.rpartition("@")[2]
        self._url, self._timeout_s = (
            parts._replace(netloc=self.name).geturl(),
            options.timeout_seconds,
        )
        self._headers = {
            "Content-Type": "application/json",
            "User-Agent": f"contourflow/{version('contourflow')}",
        }
        if parts.username is not None:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        for name, given in options.headers.items():
            self._headers[name] = value = _filled(given)
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
                raise InputError(
                    'webhook: write each header as Name = "value", in ASCII on one line'
                )
        try:
            context = ssl.create_default_context(cafile=options.ca_file)
        except OSError as error:
            cause = "not valid PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"webhook: {options.ca_file}: {cause}; check ca_file") from None
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # It refuses many private authorities.
        # Without the handlers of redirects, which would take the headers to another host.
        self._opener = request.OpenerDirector()
        self._opener.add_handler(request.ProxyHandler())
        self._opener.add_handler(request.HTTPHandler())
        self._opener.add_handler(request.HTTPSHandler(context=context))

    def post(self, content: Record) -> tuple[int, str | None]:
        """The status, or 0 for none, and what went wrong."""
        message = request.Request(self._url, json.dumps(content).encode(), self._headers)
        try:
            with self._opener.open(message, timeout=self._timeout_s) as answer:
                status: int = answer.status
        except (OSError, HTTPException, ValueError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                return 0, "has a certificate that is not trusted; give its authority as ca_file"
            return (
                0,
                f"does not answer ({getattr(cause, 'strerror', None) or type(cause).__name__})",
            )
        return status, None if 200 <= status < 300 else f"answers with status {status}"


def _filled(text: str) -> str:
    """With the secrets that `${NAME}` stands for. A URL's password is escaped."""
    text = re.sub(r"(?<=:)\$\{\w+\}(?=@)", lambda name: quote(reveal(name[0]), safe=""), text)
    return re.sub(r"\$\{\w+\}", lambda name: reveal(name[0]), text)


def check(options: WebhookOptions) -> None:
    Receiver(options)


def serve(
    options: WebhookOptions,
    clients: Mapping[str, Client],
    announce: Callable[[str], None],
    launch: Launch,
) -> None:
    receiver = Receiver(options)
    streams = [Alerts(launch, stream, client) for stream, client in clients.items()]
    announce(f"Webhook: posting to {receiver.name}")
    jobs = [partial(_pass_on, options, receiver, each) for each in streams]
    run_all(jobs, [each.stop for each in streams])


def _pass_on(options: WebhookOptions, receiver: Receiver, alerts: Alerts) -> None:
    def deliver(alert: Record) -> bool:
        if alert["type"] not in options.types:
            return True
        jpeg = alerts.image_of(alert) if options.snapshots else None
        content = alerts.with_links(alert) | {"image": jpeg and base64.b64encode(jpeg).decode()}
        return _deliver(receiver, content, alerts)

    alerts.pass_on("webhook", deliver)


def _deliver(receiver: Receiver, content: Record, alerts: Alerts) -> bool:
    """False if it is stopped first."""
    wait_s, refusals, told = _RETRY_S, 0, None
    while not alerts.stopped.is_set():
        status, problem = receiver.post(content)
        if problem is None:
            if told:
                log.warning("%s takes the alerts of %s again", receiver.name, content["stream"])
            return True
        if status == _TOO_LARGE:
            content = content | {"image": None}
        if (refusals := refusals + (status in _REFUSALS)) == _TRIES:
            what = "`{type}` of object {id} of {stream}".format(**content)
            log.warning("%s %s, so the %s is left out", receiver.name, problem, what)
            return True
        if problem != told:
            log.warning("%s %s; alerts wait, and are tried again", receiver.name, told := problem)
        alerts.stopped.wait(wait_s)
        wait_s = min(2 * wait_s, _LONGEST_RETRY_S)
    return False
