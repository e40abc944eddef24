"""Retakes the manual's screenshots of the page: python -m benchmarks.screenshot

The editor is shown on the demo's scene. The cameras are three of the Intel IoT DevKit sample
videos, played as feeds, and are retaken only with --cameras.
"""

import argparse
import shutil
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

from tests.support.browser import (
    PHONE,
    TURNED_PHONE,
    VIEW,
    client_of,
    launch_chromium,
    page_address,
    press,
)
from tests.support.cameras import MjpegFeed
from tests.support.launch import start
from tests.support.processes import PATIENCE_S, Running, until, write_scene

DESKTOP = {"viewport": {"width": 1280, "height": 720}}
PHONES = [each | {"device_scale_factor": 2} for each in (PHONE, TURNED_PHONE)]
GAP_PX, BACKGROUND = 48, "#39434d"
# Both cars of that video are in view, and have crossed the line.
IS_THE_MOMENT = "() => document.getElementById('stage').dataset.frame >= 212"


def open_page(browser: Browser, url: str, screen: dict) -> Page:
    page = browser.new_page(**screen)
    page.set_default_timeout(1000 * PATIENCE_S)
    page.goto(url)
    return page


def shot_of(page: Page) -> Image.Image:
    return Image.open(BytesIO(page.screenshot())).convert("RGB")


def save(image: Image.Image, path: Path) -> None:
    palette = image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
    image.quantize(palette=palette).save(path, optimize=True)  # Only this form dithers.


def take_editor(browser: Browser, scratch: Path, target: Path) -> None:
    clip, out = write_scene(scratch, 120), scratch / "results"
    with Running(out, "track", *clip.arguments(), "--out", out, "--no-overlay", *VIEW) as run:
        client, url = client_of(run), page_address(run)
        pad = {"name": "launch pad", "polygon": [40, 300, 250, 280, 270, 455, 30, 455]}
        client.set_zones([pad], [{"name": "middle", "points": [427, 450, 427, 40]}])
        until(lambda: client.status()["state"] == "finished", step_s=0.2)
        shots = []
        for screen in (DESKTOP, *PHONES):
            page = open_page(browser, url, screen)
            page.wait_for_selector(".lane")
            page.get_by_label("Position").fill("54")
            page.wait_for_selector("#stage[data-frame='54']")
            page.locator("#objects li").first.click()
            press(page, "Correct")
            page.evaluate("scrollTo(0, 0); document.querySelector('aside').scrollTo(0, 0)")
            shots.append(shot_of(page))
            page.close()
    desktop, upright, turned = shots
    save(desktop, target / "viewer.png")
    size = (upright.width + turned.width + 3 * GAP_PX, upright.height + 2 * GAP_PX)
    both = Image.new("RGB", size, BACKGROUND)
    both.paste(upright, (GAP_PX, GAP_PX))
    both.paste(turned, (upright.width + 2 * GAP_PX, (both.height - turned.height) // 2))
    save(both.resize((1280, 1280 * size[1] // size[0])), target / "viewer-phone.png")


def take_cameras(browser: Browser, scratch: Path, target: Path, videos: list[Path]) -> None:
    streams = {
        name: {"source": str(video.absolute()), "live": True, "overlay": False, "masks": False}
        for name, video in zip(("drive", "office", "bench"), videos, strict=True)
    }
    gate = {"name": "gate", "points": [40, 230, 730, 230]}
    entrance = [90, 40, 520, 40, 540, 190, 70, 190]
    streams["drive"] |= {
        "auto": True,
        "lines": [gate | {"directions": {"left": "in", "right": "out"}}],
        "zones": [{"name": "entrance", "polygon": entrance, "anchor": "outline"}],
        "ignore": [{"name": "markings", "polygon": [570, 8, 760, 8, 760, 110, 570, 70]}],
    }
    streams["office"] |= {"auto": True}
    with MjpegFeed(password="right") as locked:
        streams["garage"] = {"source": locked.address.replace("//", "//user:wrong@")}
        with start(scratch, streams, view={"port": 0}) as run:
            grid = open_page(browser, page_address(run), DESKTOP)
            camera = open_page(browser, f"{page_address(run)}#drive", DESKTOP)
            camera.wait_for_function(IS_THE_MOMENT)
            for page in (camera, grid):
                page.evaluate("window.requestAnimationFrame = () => {}")  # No further frames.
            shots = {"viewer-camera.png": shot_of(camera), "viewer-grid.png": shot_of(grid)}
    for name, shot in shots.items():
        save(shot, target / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", nargs=3, type=Path, metavar=("CARS", "PEOPLE", "BOTTLES"))
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/images")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="clip-") as scratch, sync_playwright() as playwright:
        browser = launch_chromium(playwright, shutil.which("chromium") or "chromium")
        if given.cameras:
            take_cameras(browser, Path(scratch), given.out, given.cameras)
        else:
            take_editor(browser, Path(scratch), given.out)


if __name__ == "__main__":
    main()
