"""Passwords and tokens in addresses: hidden in text, and read from the environment or a file.

An address may hold `${NAME}`, which stands for the environment variable NAME or else the content
of the file that NAME_FILE names. Such an address is safe to store and to pass as an argument.
"""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from contourflow.errors import InputError

HIDDEN = "***"
PASSWORD_VARIABLE = "CONTOURFLOW_PASSWORD"

_REFERENCE = re.compile(r"\$\{(\w+)\}")
# People type passwords unescaped, so one runs to the last @ before the next URL.
_PASSWORD = re.compile(r"://(?!\[)[^/:\s]*:(?P<secret>(?:(?!\s\S*\w://).)+)@")
# Some cameras take the password in the path, as /user=admin&password=x.
_NAMED_TOKEN = re.compile(r"(?:pass\w*|pwd|token|secret|key|auth)=(?P<secret>[^&]+)", re.IGNORECASE)
# A token can have any name, or none. Only small numbers, as in channel=1, are surely harmless.
_QUERY_VALUE = re.compile(r"[?&](?![^=&]*=\d{0,2}(?:&|$))(?:[^=&]*=)?(?P<secret>[^&]+)")
_AFTER_HOST = re.compile(r"(\w://[^/?\s]*)(\S*?)(?=:?\s|$)")
_USER_ALONE = re.compile(r"^([^/]+://[^/:?]+)@(?=[^@/]*(?:[/?]|$))")


def redact(text: str) -> str:
    """Hide the passwords and tokens of every URL in `text`."""
    return _AFTER_HOST.sub(_hide_tokens, _hide(_PASSWORD, text))


def reveal(address: str) -> str:
    """The address to connect to: references filled in, and the password escaped for a URL."""
    _refuse_ambiguous(address)
    if is_set(PASSWORD_VARIABLE):
        address = _USER_ALONE.sub(rf"\1:${{{PASSWORD_VARIABLE}}}@", address)
    password = _PASSWORD.search(address)
    if password is None:
        return _fill(address)
    start, end = password.span("secret")
    typed = password["secret"]
    secret = _fill(typed) if _REFERENCE.fullmatch(typed) else unquote(typed)
    return _fill(address[:start]) + quote(secret, safe="") + _fill(address[end:])


def variables_of(address: str, for_a_user_alone: str = PASSWORD_VARIABLE) -> list[str]:
    """The variables from which this address takes its secrets."""
    implied = [for_a_user_alone] if _USER_ALONE.match(address) else []
    return implied + _REFERENCE.findall(address)


def _hide(pattern: re.Pattern[str], text: str) -> str:
    def swap(match: re.Match[str]) -> str:
        if _REFERENCE.fullmatch(match["secret"]):
            return match[0]
        start, end = match.span("secret")
        return text[match.start() : start] + HIDDEN + text[end : match.end()]

    return pattern.sub(swap, text)


def _hide_tokens(url: re.Match[str]) -> str:
    path, mark, query = url[2].partition("?")
    return url[1] + _hide(_NAMED_TOKEN, path) + _hide(_QUERY_VALUE, mark + query)


def _refuse_ambiguous(address: str) -> None:
    # A wrong guess at which @ ends the password would send the password to another host.
    password = _PASSWORD.search(address)
    if password and re.search(r"@.*[/?]|^\d+[/?]", password["secret"]):
        raise InputError(
            f"{redact(address)}: cannot tell where the password ends: write @ as %40 and / as %2F, "
            f"or give the password in {PASSWORD_VARIABLE}"
        )


def is_set(name: str) -> bool:
    return name in os.environ or f"{name}_FILE" in os.environ


def _fill(text: str) -> str:
    return _REFERENCE.sub(lambda reference: _read(reference[1]), text)


def _read(name: str) -> str:
    if not is_set(name):
        raise InputError(f"an address holds ${{{name}}}, but neither {name} nor {name}_FILE is set")
    if name in os.environ:
        return os.environ[name]
    path = Path(os.environ[f"{name}_FILE"])
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\n")
    except OSError as error:
        raise InputError(f"{name}_FILE: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{name}_FILE: {path} is not UTF-8 text") from None
