"""The `[view]` service: a page on which to watch and control the streams. See docs/viewer.md."""

import asyncio
import errno
import ipaddress
import logging
import os
import secrets
import socket
from collections.abc import Callable, Mapping
from importlib.util import find_spec

import psutil
from pydantic import Field

from contourflow.client import Client
from contourflow.errors import InputError
from contourflow.io.live.credentials import is_set, reveal
from contourflow.pipeline.launch.model import Launch
from contourflow.settings.base import ConfigModel

log = logging.getLogger(__name__)

USUAL_PORTS = range(8765, 8785)
TOKEN_VARIABLE = "CONTOURFLOW_VIEW_TOKEN"
_MADE_TOKEN_VARIABLE = "CONTOURFLOW_MADE_VIEW_TOKEN"
_MIN_TOKEN = 12
_NICENESS = 5


class ViewerOptions(ConfigModel):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int | None = Field(default=None, ge=0, le=65535)
    url: str | None = Field(default=None, pattern=r"^https?://[^\s?#@]+$")  # As others reach it.
    token: str | None = Field(default=None, repr=False)
    max_side: int = Field(default=1280, ge=160, le=8192)
    max_fps: float = Field(default=25, gt=0, le=120)


OPTIONS = ViewerOptions


def check(options: ViewerOptions) -> None:
    if find_spec("aiohttp") is None:
        raise InputError(
            "view: the page needs the `view` extra: in contourflow's folder, "
            'run pip install ".[view]"'
        )
    _listen(options).close()
    if _chosen_token(options) is None:
        # Made here and inherited, so that open pages get back in after the node is restarted.
        os.environ.setdefault(_MADE_TOKEN_VARIABLE, secrets.token_urlsafe(18))


def serve(
    options: ViewerOptions,
    clients: Mapping[str, Client],
    announce: Callable[[str], None],
    launch: Launch,
) -> None:
    from contourflow.viewer.auth import AccessControl
    from contourflow.viewer.review.cameras import Cameras
    from contourflow.viewer.server import run_server
    from contourflow.viewer.stream_cache import StreamCache

    os.nice(_NICENESS)  # When cores are short, images give way to tracking.
    listener = _listen(options)
    address, port = listener.getsockname()[:2]
    if options.port is None and port != USUAL_PORTS[0]:
        log.warning(
            "port %d is taken, so the page is on %d; --view-port sets it", USUAL_PORTS[0], port
        )
    bound = ipaddress.ip_address(address)
    host = options.host
    if bound.is_unspecified:
        host = _outward_address() if bound.version == 4 else socket.gethostname()
    url = f"http://[{address}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    token = _chosen_token(options)
    if token is None and not bound.is_loopback:
        token = os.environ.get(_MADE_TOKEN_VARIABLE) or secrets.token_urlsafe(18)
        url += f"?token={token}"
    caches = {
        stream: StreamCache(client, options.max_side, options.max_fps)
        for stream, client in clients.items()
    }
    access = AccessControl(token, options.host, port)
    announce(f"The page is at {url}")
    asyncio.run(run_server(listener, caches, Cameras(launch), access))


def _outward_address() -> str:
    """A phone seldom knows a machine's name."""
    found = (each for card in psutil.net_if_addrs().values() for each in card)
    addresses = (each.address for each in found if each.family == socket.AF_INET)
    return next((each for each in addresses if not each.startswith("127.")), "127.0.0.1")


def _chosen_token(options: ViewerOptions) -> str | None:
    token = options.token
    if token is None and is_set(TOKEN_VARIABLE):
        token = f"${{{TOKEN_VARIABLE}}}"
    if token is not None and len(token := reveal(token)) < _MIN_TOKEN:
        raise InputError(
            f"view: the token is too easy to guess: give {_MIN_TOKEN} characters or more"
        )
    return token


def _listen(options: ViewerOptions) -> socket.socket:
    """On the port that was asked for, or else on the first of the usual ones that is free."""
    host = options.host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in USUAL_PORTS if options.port is None else [options.port]:
        try:
            return socket.create_server((host, port), family=family)
        except OSError as error:
            code = error.errno
    if code in (errno.EADDRINUSE, errno.EACCES):
        cause = "is taken by another program" if code == errno.EADDRINUSE else "is only for root"
        raise InputError(
            f"view: port {port} {cause}: choose another with --view-port, or `port` under [view]"
        )
    raise InputError(
        f"view: {host} is not an address of this machine: give one of its own, or 0.0.0.0 for "
        "all, with --view-host, or `host` under [view]"
    )
