"""Retakes the manual's screenshots of the page: python -m benchmarks.screenshot CARS

They show the Intel IoT DevKit sample videos. Those of cameras are retaken only with --cameras,
and need an idle machine, since the videos are played as feeds.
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
)
from tests.support.cameras import MjpegFeed
from tests.support.launch import start
from tests.support.processes import PATIENCE_S, Running, until

DESKTOP = {"viewport": {"width": 1280, "height": 720}}
PHONES = [each | {"device_scale_factor": 2} for each in (PHONE, TURNED_PHONE)]
GAP_PX, BACKGROUND = 48, "#39434d"
GATE = {"name": "gate", "points": [40, 230, 730, 230], "directions": {"left": "in", "right": "out"}}
ENTRANCE = {"name": "entrance", "polygon": [90, 40, 520, 40, 540, 190, 70, 190]}
MOMENT = 212  # Two cars are in view, and have crossed the line.
IS_THE_MOMENT = f"() => document.getElementById('stage').dataset.frame >= {MOMENT}"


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


def take_editor(browser: Browser, scratch: Path, target: Path, cars: Path) -> None:
    out, options = scratch / "results", ["--auto", "--frames", 260, "--no-overlay", *VIEW]
    with Running(out, "track", cars, "--out", out, *options) as run:
        client, url = client_of(run), page_address(run)
        client.set_zones([ENTRANCE], [GATE])
        until(lambda: client.status()["state"] == "finished", step_s=0.2)
        shots = []
        for screen in (DESKTOP, *PHONES):
            page = open_page(browser, url, screen)
            page.wait_for_selector(".lane")
            page.get_by_label("Position").fill(str(MOMENT))
            page.wait_for_selector(f"#stage[data-frame='{MOMENT}']")
            page.wait_for_selector("#doubt-list li, #doubt-list[data-empty='None.']")
            page.locator("#objects li:not([data-status^=not])").last.click()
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
    streams["drive"] |= {
        "auto": True,
        "lines": [GATE],
        "zones": [ENTRANCE | {"anchor": "outline"}],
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
    parser.add_argument("cars", type=Path)
    parser.add_argument("--cameras", nargs=2, type=Path, metavar=("PEOPLE", "BOTTLES"))
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/images")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="clip-") as scratch, sync_playwright() as playwright:
        browser = launch_chromium(playwright, shutil.which("chromium") or "chromium")
        if given.cameras:
            take_cameras(browser, Path(scratch), given.out, [given.cars, *given.cameras])
        else:
            take_editor(browser, Path(scratch), given.out, given.cars)


if __name__ == "__main__":
    main()
