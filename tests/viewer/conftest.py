import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import YELLOW_AT, launch_chromium, red_at
from tests.support.discs import picture
from tests.support.launch import write_video
from tests.support.processes import PATIENCE_S
from tests.support.requirements import require_program

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium")
    with sync_playwright() as playwright, launch_chromium(playwright, program) as chromium:
        yield chromium


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if a page throws, or asks another site for anything."""
    contexts, faults = [], []

    def open_page(url, **options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 1100, "height": 700}} | options)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("pageerror", faults.append)
        page.on("request", lambda asked: "//127.0.0.1:" in asked.url or faults.append(asked.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Thirty frames, in which the red disc goes right and the yellow one stays."""
    images = [picture(red_at(index), YELLOW_AT) for index in range(30)]
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", images)
