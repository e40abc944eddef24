"""The objects with soft transparency, as ProRes 4444 in QuickTime, which video editors import."""

from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer

from contourflow.algorithms.arrays import Image
from contourflow.errors import InputError
from contourflow.io.export.cutout import cut_out, labels_text, patches_of
from contourflow.io.export.frames import (
    STORED_SOURCE,
    SourceOptions,
    map_frames,
    source_address,
)
from contourflow.io.export.target import drafted
from contourflow.io.output.reader import Record, ResultFolder

PIXEL_FORMAT = "yuva444p10le"
# A fixed quantiser (4, in FFmpeg's units) spares the encoder its slow search for one.
ENCODER = {"profile": "4444", "vendor": "apl0", "flags": "+qscale", "global_quality": "472"}
BT709, LIMITED_RANGE = 1, 1  # FFmpeg's codes.
UNSTEADY_TICKS_PER_S = 90_000


def write_alpha(results: ResultFolder, path: Path, source: SourceOptions = STORED_SOURCE) -> None:
    """The video begins with the first tracked frame, and has that frame's size."""
    if path.resolve() == Path(source_address(results, source)).resolve():
        raise InputError(f"{path}: is the source; choose another --out")
    first = next(results.records())
    size = results.size_of(first)
    rate = Fraction(results.about.fps).limit_denominator(1001)
    # Editors prefer a constant rate. Only a source without one keeps its own times.
    is_steady = all(
        abs(record.elapsed * rate - (record.frame - first.frame)) < 1
        for record in results.records()
    )
    tick_s = 1 / rate if is_steady else Fraction(1, UNSTEADY_TICKS_PER_S)
    objects = {each.id: each for record in results.records() for each in record.visible}
    with drafted(path) as draft, draft.open("wb") as file, av.open(file, "w", "mov") as container:
        container.metadata["comment"] = labels_text(objects.values())
        stream = _add_stream(container, size, rate, tick_s)
        last_tick, shown = -1, None
        for record, picture in map_frames(partial(_picture, results, size), results, source):
            tick = record.frame - first.frame if is_steady else round(record.elapsed / tick_s)
            # A frame that was not tracked repeats the one before it.
            if is_steady and shown is not None:
                for skipped in range(last_tick + 1, tick):
                    _encode(container, stream, shown, skipped)
            last_tick, shown = max(tick, last_tick + 1), picture
            _encode(container, stream, picture, last_tick)
        container.mux(stream.encode())


def _picture(
    results: ResultFolder, size: tuple[int, int], record: Record, image: Image
) -> tuple[Record, av.VideoFrame]:
    pixels = cut_out(image, patches_of(results, record), soft=True)
    pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
    picture = av.VideoFrame.from_numpy_buffer(pixels, format="bgra").reformat(
        format=PIXEL_FORMAT, dst_colorspace="ITU709", dst_color_range="MPEG"
    )
    _tag_colours(picture)
    return record, picture


def _tag_colours(target: av.VideoFrame | av.VideoCodecContext) -> None:
    target.colorspace = target.color_primaries = target.color_trc = BT709
    target.color_range = LIMITED_RANGE


def _add_stream(
    container: OutputContainer, size: tuple[int, int], rate: Fraction, tick_s: Fraction
) -> av.VideoStream:
    stream = container.add_stream("prores_ks", rate, options=dict(ENCODER))
    assert isinstance(stream, av.VideoStream)
    codec = stream.codec_context
    (codec.width, codec.height), codec.pix_fmt = size, PIXEL_FORMAT
    stream.time_base = codec.time_base = tick_s
    _tag_colours(codec)
    return stream


def _encode(
    container: OutputContainer, stream: av.VideoStream, picture: av.VideoFrame, tick: int
) -> None:
    picture.pts, picture.time_base = tick, stream.codec_context.time_base
    container.mux(stream.encode(picture))
