"""Reads the tracked frames again."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from contourflow.algorithms.arrays import Image
from contourflow.errors import InputError
from contourflow.io.live.credentials import redact
from contourflow.io.output.reader import Record, ResultFolder
from contourflow.io.sources import open_source
from contourflow.io.sources.base import Source
from contourflow.io.sources.fingerprint import Fingerprint

WEB = ("http://", "https://")
MAX_THREADS = 4  # Each holds several copies of a frame.
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class SourceOptions:
    """How to reach the source. A URL in a result folder is contacted only if one of these is given.

    Attributes:
        address: Its path or URL, in place of the stored one.
        ca_file: A PEM certificate to trust, for a TLS address.
        insecure: Whether to accept any certificate.
    """

    address: str | None = None
    ca_file: Path | None = None
    insecure: bool = False


STORED_SOURCE = SourceOptions()


def source_address(results: ResultFolder, options: SourceOptions) -> str:
    address = options.address or results.about.source
    if not address.lower().startswith(WEB):
        if "://" in address:
            raise InputError(f"{redact(address)}: the frames of a live source are not kept")
        return results.source_file(options.address)
    if options == STORED_SOURCE:
        raise InputError(
            f"{results.folder}: the frames of a URL are not kept; "
            "if it holds a finished video, give it with --source"
        )
    return address


@contextmanager
def open_again(results: ResultFolder, options: SourceOptions, **reading: Any) -> Iterator[Source]:
    """`reading` are further arguments of `open_source`."""
    address, trust = source_address(results, options), options.insecure
    with open_source(address, ca_file=options.ca_file, insecure=trust, **reading) as source:
        if source.live:
            raise InputError(f"{source.name}: is a live feed, whose frames are not kept")
        if _is_another(results, address):
            raise InputError(
                f"{source.name}: is not the source that was tracked, or has changed since; "
                "give that one with --source"
            )
        yield source


def _is_another(results: ResultFolder, address: str) -> bool:
    tracked = results.about.fingerprint
    if not tracked or address.lower().startswith(WEB):
        return False
    # A folder counts by the image of the first record.
    if results.has_deleted_records and Path(address).is_dir():
        return False
    first = next(results.records()).frame
    return Fingerprint(address).up_to(first, first) != tracked


def tracked_frames(results: ResultFolder, options: SourceOptions) -> Iterator[tuple[Record, Image]]:
    """Each record with its image. A terminal shows the progress."""
    indices = [record.frame for record in results.records()]
    first, every = indices[0], reduce(math.gcd, indices) or 1
    name = redact(source_address(results, options))
    progress = tqdm(total=len(indices), unit=" frames", delay=1, leave=False, disable=None)
    with progress, open_again(results, options, every=every) as source:
        frames = source.frames(after=first - 1 if first else None)
        for record in results.records():
            frame = next((each for each in frames if each.index >= record.frame), None)
            if frame is None or frame.index != record.frame:
                raise InputError(f"{name}: has no frame {record.frame}; is it the tracked source?")
            size = results.stated_size(record)
            if size is None and record.frame == first:
                size = results.about.size
            if size not in (None, frame.size):
                raise InputError(f"{name}: its size is not the results'; is it the tracked source?")
            yield record, frame.image
            progress.update()


def map_frames(
    work: Callable[[Record, Image], T], results: ResultFolder, options: SourceOptions
) -> Iterator[T]:
    """`work` on each of `tracked_frames`, in order. A few frames are worked on at a time."""
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for record, image in tracked_frames(results, options):
            pending.append(pool.submit(work, record, image))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
