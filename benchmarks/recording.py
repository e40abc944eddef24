"""Kills random processes of an RTSP camera with --auto, and checks its summaries and clips.

A clip may lack only the frames from while capture was down: any other process's successor gets
the packets that it missed. `ALLOWED_S` more is for what capture had not yet handed on: the 0.2 s
between two requests, and the frames that were on their way.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import av
import click
import cv2
import numpy as np

from tests.support import feed_kills
from tests.support.cameras import RtspFeed
from tests.support.footage import scene
from tests.support.launch import write_launch

FPS, ALLOWED_S = 10, 0.6
NAMES = ["capture", "coordinator", "levelset", "detect", "abrupt", "shape", feed_kills.SUPERVISOR]
WEIGHTS = [6, 8, 2, 1, 1, 1, 1]


def _write_video(path: Path) -> Path:
    """A disc crosses in 4 s, after 2 s of an empty scene. Noise makes each frame unique."""
    rng = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "g": str(FPS // 2), "bf": "0", "crf": "18"}
        stream = container.add_stream("libx264", FPS, options, width=256, height=192)
        for step in range(-2 * FPS, 4 * FPS):
            image = cv2.resize(scene((4 * step - 14, 48) if step >= 0 else None, None), (256, 192))
            noisy = rng.normal(image, 4).clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "bgr24")))
        container.mux(stream.encode())
    return path


@click.command(help=__doc__)
@click.option("--kills", default=50)
@click.option("--seed", default=0)
def main(kills: int, seed: int) -> None:
    rng = random.Random(seed)
    names = rng.choices(NAMES, WEIGHTS, k=kills)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        video, out = _write_video(folder / "camera.mp4"), folder / "out"
        with RtspFeed(folder, video) as feed:
            launch = write_launch(folder, {"main": {"source": feed.address, "auto": True}})
            sent = feed_kills.run_with_kills(
                launch, out, names, lambda _: time.sleep(rng.uniform(0, 2))
            )
        objects = {each["id"] for each in feed_kills.stored_summaries(out)}
        lacking = feed_kills.ids_without_summary(out)
        gaps, frames = feed_kills.gaps_in_clips(out, video, folder)
    excess_s = max((feed_kills.excess_s(gap, sent) for gap in gaps), default=0)
    print(f"{kills} kills: {dict(Counter(names))}")
    print(f"{len(objects)} objects have a summary, and {len(lacking)} have none")
    print(f"their clips have {frames} frames, each equal to the camera's, and {len(gaps)} gaps")
    print(f"the most that a gap exceeds capture's time down: {excess_s:.2f} s")
    sys.exit(1 if lacking or excess_s > ALLOWED_S or not frames else 0)


if __name__ == "__main__":
    main()
