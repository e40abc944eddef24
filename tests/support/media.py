"""Pictures and clips that carry their own frame number, and FFmpeg's programs as oracles."""

import json
import subprocess

import numpy as np

from contourflow.io.sources import open_source
from tests.support.requirements import require_program

WIDTH, HEIGHT, BITS = 160, 96, 10
BAR_PX = WIDTH // BITS


def numbered(number):
    """BGR: the number in bars along the top, a red patch at the bottom left, and some texture."""
    image = np.full((HEIGHT, WIDTH, 3), 110, np.uint8)
    texture = np.random.default_rng(0).integers(60, 200, (32, WIDTH, 1))
    image[32:64] = np.roll(texture, number, axis=1)
    image[:32] = np.repeat([255 * (number >> bit & 1) for bit in range(BITS)], BAR_PX)[:, None]
    image[64:, :48] = (20, 30, 220)
    return image


def number_of(image):
    bars = image[image.shape[0] // 6, np.linspace(0, image.shape[1], 2 * BITS + 1, dtype=int)[1::2]]
    return sum(int(bar.mean() > 128) << bit for bit, bar in enumerate(bars))


def ffmpeg(*arguments, data=None):
    command = [require_program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


def clip(path, frames=12, options=""):
    raw = f"-f rawvideo -pix_fmt bgr24 -s {WIDTH}x{HEIGHT} -r 25 -i - -threads 1"
    colour = "" if "-pix_fmt" in options else "-pix_fmt yuv420p"
    data = b"".join(numbered(n).tobytes() for n in range(frames))
    ffmpeg(*f"{raw} {colour} {options}".split(), f"file:{path}", data=data)
    return path


def probe(path, entries):
    command = [require_program("ffprobe"), "-v", "error", "-select_streams", "v:0", "-of", "json"]
    done = subprocess.run(
        [*command, "-show_entries", entries, path], capture_output=True, check=True
    )
    assert not done.stderr
    return json.loads(done.stdout)


def frame_times(path):
    frames = probe(path, "frame=best_effort_timestamp_time")["frames"]
    return [float(frame.get("best_effort_timestamp_time", "nan")) for frame in frames]


def read(path, after=None, **options):
    """All the frames, and the warnings."""
    warnings = []
    with open_source(str(path), warn=warnings.append, **options) as source:
        return list(source.frames(after)), warnings


def difference(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(int) - other).mean()
