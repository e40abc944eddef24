"""Chromium, driven by Playwright, on the page of a running graph."""

import re

from playwright.sync_api import Browser, Playwright

from tests.support.discs import SIZE
from tests.support.processes import Running, until

# Without these, Chromium calls its maker's servers at every start.
QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def launch_chromium(playwright: Playwright, program: str, *flags: str) -> Browser:
    return playwright.chromium.launch(executable_path=program, args=[*QUIET_FLAGS, *flags])


def page_address(run: Running) -> str:
    until(lambda: "http://" in run.stdout or run.ended)
    if found := re.search(r"http://\S+", run.stdout):
        return found[0]
    raise RuntimeError(f"the page's address was not printed:\n{run.stderr}")


def on_screen(page, point):
    page.wait_for_selector("#stage[data-frame]")
    shown = page.locator("#picture").bounding_box()
    assert abs(shown["width"] / SIZE[0] - 1) > 0.1, "the picture is meant to be scaled"
    return (
        shown["x"] + point[0] * shown["width"] / SIZE[0],
        shown["y"] + point[1] * shown["height"] / SIZE[1],
    )


def click(page, point):
    page.mouse.click(*on_screen(page, point))


def drag(page, start, end):
    page.mouse.move(*on_screen(page, start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, end), steps=3)
    page.mouse.up()


def corners(box):
    x, y, width, height = box
    return (x, y), (x + width, y + height)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
