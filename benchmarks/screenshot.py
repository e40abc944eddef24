"""Retakes docs/images/viewer.png, on the demo's scene: python -m benchmarks.screenshot"""

import shutil
import tempfile
from io import BytesIO
from pathlib import Path

import tomli_w
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.support.browser import launch_chromium, page_address
from tests.support.processes import PATIENCE_S, Running, write_scene

TARGET = Path(__file__).parents[1] / "docs/images/viewer.png"
# The object is between its jump and the post. The clip starts over every 238 frames.
IS_THE_MOMENT = "() => Math.abs(document.getElementById('stage').dataset.frame % 238 - 54) < 6"


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        page = launch_chromium(playwright, shutil.which("chromium") or "chromium").new_page(
            viewport={"width": 1120, "height": 572}
        )
        clip, launch = write_scene(Path(name), 5000), Path(name, "launch.toml")
        stream = {
            "source": str(clip.video),
            "mask": str(clip.mask),
            "overlay": False,
            "zones": [{"name": "launch pad", "polygon": [40, 300, 250, 280, 270, 455, 30, 455]}],
        }
        table = {"version": 1, "out": "out", "streams": {"main": stream}, "view": {"port": 0}}
        launch.write_text(tomli_w.dumps(table))
        with Running(Path(name, "out"), "run", launch) as run:
            page.goto(page_address(run))
            page.wait_for_function(IS_THE_MOMENT, timeout=1000 * PATIENCE_S)
            page.evaluate("window.requestAnimationFrame = () => {}")  # No further frames.
            shot = Image.open(BytesIO(page.screenshot())).convert("RGB")
    palette = shot.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
    shot.quantize(palette=palette).save(TARGET, optimize=True)  # Only this form dithers.


if __name__ == "__main__":
    main()
