"""Opens whatever a user names as a source."""

import logging
import stat
from pathlib import Path
from typing import Any

from contourflow.errors import InputError
from contourflow.io.live import is_live_address, open_live, paced
from contourflow.io.sources.base import Selection, Source, Warn
from contourflow.io.sources.image_sequence import IMAGE_SUFFIXES, ImageFiles, list_frames
from contourflow.io.sources.rosbag import Bag, is_bag

log = logging.getLogger(__name__)


def open_source(
    source: str,
    *,
    start: int = 0,
    every: int = 1,
    live: bool = False,
    warn: Warn = log.warning,
    **live_options: Any,
) -> Source:
    """Open a file, folder, camera or URL. `live` paces a file as a camera would.

    `live_options`, such as `ca_file` and `insecure`, go to `open_live`, and mean nothing for
    a file.
    """
    selection = Selection(start, every)
    if is_live_address(source):
        if start:
            raise InputError("--start is for files and folders, not for a camera or a URL")
        opened = open_live(source, every=every, warn=warn, **live_options)
    elif source:
        opened = _open_path(Path(source), selection, warn)
    else:
        raise InputError("the source's name is empty")
    return paced(opened) if live else opened


def _open_path(path: Path, selection: Selection, warn: Warn) -> Source:
    if is_bag(path):
        return Bag(path, selection, warn)
    try:
        facts = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if stat.S_ISDIR(facts.st_mode):
        return ImageFiles(str(path), list_frames(path, warn), selection, warn)
    if not stat.S_ISREG(facts.st_mode):
        raise InputError(f"{path}: a pipe or device cannot be read twice; save it to a file first")
    if facts.st_size == 0:
        raise InputError(f"{path}: the file is empty")
    if path.suffix.lower() in (".tif", ".tiff"):
        from contourflow.io.sources.tiff import TiffStack

        return TiffStack(path, selection, warn)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageFiles(str(path), [path], selection, warn)
    from contourflow.io.sources.video import VideoFile

    return VideoFile(path, str(path), selection, warn)
