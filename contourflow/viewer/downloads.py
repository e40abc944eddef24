"""What the page offers for download. Only files within a result folder are ever sent."""

import asyncio
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from io import RawIOBase
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from aiohttp import web

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.output.reader import ResultFolder

_STORED = {
    "overlay": layout.OVERLAY,
    "masks": layout.MASKS,
    "records": layout.TRACKS,
    "events": layout.EVENTS,
}
_PATHS = _STORED | {kind: f"{layout.EXPORTS}/{name}" for kind, name in layout.EXPORT_NAMES.items()}


def available(folder: Path) -> list[str]:
    """The kinds of download. There are none if the folder is on another machine."""
    stored = [kind for kind, name in _STORED.items() if is_within(folder, folder / name)]
    return [*stored, *layout.EXPORT_NAMES] if "records" in stored else []


async def prepare(folder: Path, kind: str) -> None:
    """Make a new export. A process does, so that it can be stopped and its memory is freed."""
    if kind not in available(folder):
        raise InputError("This result folder has nothing of that kind.")
    if kind in _STORED:
        return
    command = ["report"] if kind == "report" else ["export", "--format", kind]
    process = await asyncio.create_subprocess_exec(
        *[sys.executable, "-m", "contourflow", *command, str(folder.absolute())],
        stdin=DEVNULL,
        stdout=DEVNULL,
        stderr=PIPE,
    )
    try:
        _, messages = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
    if process.returncode:
        lines = messages.decode(errors="replace").splitlines() or ["the export was stopped"]
        raise InputError(lines[-1].removeprefix("contourflow: "))


async def send(request: web.Request, folder: Path, kind: str) -> web.StreamResponse:
    """A file as it is, and a folder as a ZIP archive. Nothing is made or changed."""
    if kind not in _PATHS or not is_within(folder, path := folder / _PATHS[kind]):
        raise web.HTTPNotFound(text="There is no such download.")
    name = path.name if path.is_file() else f"{path.name}.zip"
    headers = attachment(name)
    if path.is_file():
        return web.FileResponse(path, headers=headers)
    response = web.StreamResponse(headers=headers | {"Content-Type": "application/zip"})
    await response.prepare(request)
    pieces = _zipped(path.name, _masks(folder) if kind == "masks" else _images(folder, path))
    with suppress(ConnectionError):
        while piece := await asyncio.to_thread(next, pieces, b""):
            await response.write(piece)
    return response


def attachment(name: str) -> dict[str, str]:
    """The headers with which a browser saves a response under that name."""
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def is_within(folder: Path, path: Path) -> bool:
    """Whether `path` exists, and is not a link to something outside `folder`."""
    return path.exists() and path.resolve().is_relative_to(folder.resolve())


class _Pipe(RawIOBase):
    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _masks(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Of one version of the results, though an edit may replace them meanwhile."""
    results = ResultFolder(folder)
    paths = (p for part in results.parts for p in (part.folders[0] / layout.MASKS).glob("*.png"))
    outside = {path.name for path in paths if not path.resolve().is_relative_to(folder.resolve())}
    yield from (each for each in results.mask_files() if each[0] not in outside)


def _images(folder: Path, images: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(images.glob("[!.]*.png")):
        if is_within(folder, path):
            yield path.name, path.read_bytes()


def _zipped(name: str, images: Iterator[tuple[str, bytes]]) -> Iterator[bytes]:
    """One image at a time, uncompressed, since PNG is compressed already."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for image_name, content in images:
            archive.writestr(f"{name}/{image_name}", content)
            yield pipe.drain()
    yield pipe.drain()
