"""Writes any path or name so that each scheduler reads it back as the same text."""

import json

from contourflow.errors import InputError


def line(value: object) -> str:
    text = str(value)
    if not text.isprintable():
        raise InputError(f"{text!r} holds a control character: rename it")
    return text


def hcl(value: object) -> str:
    # Nomad fills in ${…} once more when the task starts, and has no escape for that round.
    if "${" in str(value):
        raise InputError(f"{line(value)}: Nomad cannot pass on a path that holds '${{': rename it")
    return _string(value).replace("%{", "%%{")


def compose(value: object) -> str:
    return _string(value).replace("$", "$$")


def unit_word(value: object) -> str:
    return _string(value).replace("%", "%%")


def unit_argument(value: object) -> str:
    """Only a command's arguments have their variables filled in."""
    return unit_word(value).replace("$", "$$")


def _string(value: object) -> str:
    return json.dumps(line(value), ensure_ascii=False)
