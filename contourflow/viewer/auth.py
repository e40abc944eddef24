"""Who may see the page: its own origin only, and with a token wherever one is set."""

import hashlib
import hmac
import ipaddress
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

STATIC = Path(__file__).with_name("static")
_OPEN_PATHS = ("/style.css", "/icon.svg", "/token.js")  # What the form for the token needs.
_COOKIE_AGE_S = 30 * 24 * 3600
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class AccessControl:
    """`own_name` is the host that the user gave, which may be a name for loopback."""

    def __init__(self, token: str | None, own_name: str, port: int) -> None:
        self._secret = token and _digest(token)
        self._own_names = {"localhost", own_name.lower()}
        self._cookie = f"contourflow-{port}"  # Cookies are shared between a host's ports.

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host", "").lower(), request.headers.get("Origin")
        # Another site can point its own name at this machine, but cannot get the token that way.
        if not self._secret and not self._is_own(host):
            raise web.HTTPForbidden(
                text="Open this page as localhost or 127.0.0.1. Any other name needs a token."
            )
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="Another site's page cannot use this one.")
        offered = self._is_valid(_digest(request.query.get("token", "")))
        bearer = _digest(request.headers.get("Authorization", "").removeprefix("Bearer "))
        cookie = request.cookies.get(self._cookie, "")
        admitted = offered or self._is_valid(bearer) or self._is_valid(cookie)
        response: web.StreamResponse
        if self._secret and not admitted and request.path not in _OPEN_PATHS:
            form = (STATIC / "token.html").read_bytes()
            response = web.Response(status=401, body=form, content_type="text/html")
        else:
            response = await handler(request)
        if offered and self._secret and not response.prepared:
            response.set_cookie(
                self._cookie, self._secret, max_age=_COOKIE_AGE_S, httponly=True, samesite="Lax"
            )
        return response

    @property
    def has_token(self) -> bool:
        return bool(self._secret)

    async def sign_out(self, _: web.Request) -> web.Response:
        response = web.Response(status=204)
        response.del_cookie(self._cookie)
        return response

    def _is_valid(self, given: str) -> bool:
        return given.isascii() and hmac.compare_digest(given, self._secret or "-")

    def _is_own(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._own_names or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False


async def add_safety_headers(_: web.Request, response: web.StreamResponse) -> None:
    """For every response, also errors and those that are sent in pieces."""
    response.headers.update(_HEADERS)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
