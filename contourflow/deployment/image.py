"""The content of a container image: this very installation, and what it depends on."""

import re
from importlib.metadata import requires
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def image_files(extras: list[str]) -> dict[str, bytes]:
    """Copying the package makes the image match the release that wrote its Compose file."""
    files = {
        f"image/{path.relative_to(_PACKAGE.parent).as_posix()}": path.read_bytes()
        for path in _PACKAGE.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    listed = "".join(f"{requirement}\n" for requirement in requirements(None, *extras))
    return files | {"image/requirements.txt": listed.encode()}


def requirements(*extras: str | None) -> list[str]:
    """What these extras add. None stands for what is always needed."""
    found = []
    for requirement in requires("contourflow") or []:
        marker = re.search(r"\s*;\s*extra == ['\"](\w+)['\"]$", requirement)
        if marker is None and None in extras and "extra ==" not in requirement:
            found.append(requirement)
        elif marker and marker[1] in extras:
            found.append(requirement[: marker.start()])
    return found
