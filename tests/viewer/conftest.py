from collections import defaultdict

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import YELLOW_AT, launch_chromium, red_at
from tests.support.discs import picture
from tests.support.launch import write_video
from tests.support.processes import PATIENCE_S
from tests.support.requirements import require_program

expect.set_options(timeout=60_000)
DESKTOP = {"viewport": {"width": 1100, "height": 700}}


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium")
    with sync_playwright() as playwright, launch_chromium(playwright, program) as chromium:
        yield chromium


@pytest.fixture(scope="module")
def spare_contexts(browser):
    """By their options. A new one opens a window, which costs twice as much as a page."""
    return defaultdict(list)


@pytest.fixture
def visit(browser, spare_contexts):
    """Opens a page. The test fails if a page throws, or asks another site for anything."""
    opened, faults = [], []

    def open_page(url, **options):
        if not (spare := spare_contexts[repr(options)]):
            spare.append(browser.new_context(**DESKTOP | options))
            spare[0].new_page()  # It keeps the window open.
        page = spare.pop().new_page()
        opened.append((page, spare))
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("pageerror", faults.append)
        page.on("request", lambda asked: "//127.0.0.1:" in asked.url or faults.append(asked.url))
        page.goto(url)
        return page

    yield open_page
    for page, spare in opened:
        page.close()
        page.context.clear_cookies()
        spare.append(page.context)
    assert not faults


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Thirty frames, in which the red disc goes right and the yellow one stays."""
    images = [picture(red_at(index), YELLOW_AT) for index in range(30)]
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", images)
