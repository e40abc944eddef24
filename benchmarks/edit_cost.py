"""What correcting the last second of a long file costs: python -m benchmarks.edit_cost FOLDER

The demo's scene is tracked from its true first mask, with a zone and a line. Its true outline is
then given on a frame of the last second, under `contourflow edit`. The time is until `status`
says `finished`, with the overlay. CPU time is that of all processes.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

from contourflow.synthetic import demo_scene
from tests.support.launch import write_launch
from tests.support.processes import Running, summary_of, until, write_scene
from tests.support.sessions import connect

MAX_SHARE = 0.2


def true_mask(index: int, size: tuple[int, int]) -> np.ndarray:
    """The video plays the scene forwards and backwards."""
    scene = demo_scene(0, (712, 400))
    period = 2 * len(scene) - 2
    labels = scene.shot(min(index % period, period - index % period)).labels
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST) > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=3000)
    parser.add_argument("--size", type=int, nargs=2, default=[426, 240])
    options = parser.parse_args()
    folder, (width, height) = options.folder.absolute(), options.size
    folder.mkdir(parents=True, exist_ok=True)
    clip, out = write_scene(folder, options.frames, (width, height)), folder / "out"
    left = [0, 0, width / 3, 0, width / 3, height, 0, height]
    stream = {
        "source": str(clip.video),
        "mask": str(clip.mask),
        "zones": [{"name": "left", "polygon": left}],
        "lines": [{"name": "middle", "points": [width / 2, 0, width / 2, height]}],
    }
    with Running(out, "run", write_launch(folder, {"main": stream}), "--overwrite") as run:
        run.finish()
    summary = summary_of(out)
    first = summary["seconds"], sum(each["ms"] for each in summary["stages"].values()) / 1000
    print(f"the first run: {first[0]:.1f} s, {first[1]:.1f} s of CPU, without its start")

    shares = []
    with Running(out, "edit", out, "--view-port", 0) as run:
        client = connect(out)
        processes = run.processes()
        for index in (options.frames - 24, options.frames - 12):
            mask = true_mask(index, (width, height))
            began = time.monotonic(), sum(sum(each.cpu_times()[:2]) for each in processes)
            client.edit(index, 1, mask=mask)
            until(lambda: client.status()["state"] == "finished", step_s=0.1)
            wall = time.monotonic() - began[0]
            cpu = sum(sum(each.cpu_times()[:2]) for each in processes) - began[1]
            shares.append(cpu / first[1])
            print(
                f"correcting frame {index}: {wall:.1f} s ({wall / first[0]:.1%}), "
                f"{cpu:.1f} s of CPU ({shares[-1]:.1%})"
            )
    raise SystemExit(max(shares) > MAX_SHARE)


if __name__ == "__main__":
    main()
