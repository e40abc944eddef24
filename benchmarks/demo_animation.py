"""Makes the README's animation from the overlay that `contourflow demo` wrote.

usage: python -m benchmarks.demo_animation [RESULTS]
"""

import sys
from pathlib import Path

import av
from PIL import Image

TARGET = Path(__file__).parents[1] / "docs/images/demo.webp"


def main(results: str = "contourflow-demo") -> None:
    with av.open(Path(results, "overlay.mp4")) as film:
        frames = [frame.to_image() for frame in film.decode(video=0)]
    first, *later = (frame.resize((512, 320), Image.Resampling.LANCZOS) for frame in frames[::2])
    first.save(TARGET, save_all=True, append_images=later, duration=83, loop=0, quality=60)


if __name__ == "__main__":
    main(*sys.argv[1:])
