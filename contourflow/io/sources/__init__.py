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
    threads: int = 1,
    **live_options: Any,
) -> Source:
    """Open a source of frames. Use the result in `with`, and iterate over its `frames()`.

    Args:
        source: A video, image folder, TIFF stack, ROS bag, camera number or URL.
        start: The index of the first frame to read, from 0. Not for cameras or URLs.
        every: Read every Nth frame. Frames keep their own indices.
        live: Play a file at its own rate, and drop the frames that the reader is too slow for.
        warn: Called with one line for each problem that reading survives, such as a damaged frame.
        threads: For decoding a video. With more than 1, damaged frames differ from run to run.
        live_options: `wait`, `keys`, `ca_file` and `insecure`: see `open_live`. Files ignore them.
    """
    selection = Selection(start, every)
    if is_live_address(source):
        if start:
            raise InputError("--start is for files and folders, not for a camera or a URL")
        opened = open_live(source, every=every, warn=warn, **live_options)
    elif source:
        opened = _open_path(Path(source), selection, warn, threads)
    else:
        raise InputError("the source's name is empty")
    return paced(opened) if live else opened


def _open_path(path: Path, selection: Selection, warn: Warn, threads: int) -> Source:
    if is_bag(path):
        return Bag(path, selection, warn)
    try:
        info = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if stat.S_ISDIR(info.st_mode):
        return ImageFiles(str(path), list_frames(path, warn), selection, warn)
    if not stat.S_ISREG(info.st_mode):
        raise InputError(f"{path}: a pipe or device cannot be read twice; save it to a file first")
    if info.st_size == 0:
        raise InputError(f"{path}: the file is empty")
    if path.suffix.lower() in (".tif", ".tiff"):
        from contourflow.io.sources.tiff import TiffStack

        return TiffStack(path, selection, warn)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageFiles(str(path), [path], selection, warn)
    from contourflow.io.sources.video import VideoFile

    return VideoFile(path, str(path), selection, warn, threads=threads)
