"""The main paths in Firefox: mark, correct, play, count and download a file; watch a camera."""

import io
import signal
import tempfile
import zipfile
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from contourflow.evaluation.metrics import region_overlap
from tests.support.browser import (
    ALERT,
    PREVIEW,
    VIEW,
    corners,
    launch_firefox,
    page_address,
    red_at,
)
from tests.support.discs import LEFT, SIZE, box_around, disc, picture, pushing
from tests.support.processes import Running, until

OUTLINE = "[data-layer=outlines] path"


class Firefox:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def find(self, selector):
        return until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector), step_s=0.1)[0]

    def wait_for_text(self, selector, text):
        script = "return document.querySelector(arguments[0])?.textContent"
        until(lambda: self.driver.execute_script(script, selector) == text, step_s=0.1)

    def type(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def drag(self, *points):
        shown, chain = self.find("#stage[data-frame]").rect, ActionChains(self.driver, duration=0)
        pointer = chain.w3c_actions.pointer_action
        for number, point in enumerate(points):
            x, y = np.multiply(point, shown["width"] / SIZE[0]) + np.array([shown["x"], shown["y"]])
            pointer.move_to_location(round(x), round(y))
            if number == 0:
                pointer.pointer_down()
        pointer.pointer_up()
        chain.perform()

    def apply(self):
        self.find("#apply:enabled:not([hidden])")
        self.type(Keys.ENTER)
        self.find("#apply[hidden]")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    with launch_firefox(downloads) as driver:
        driver.set_window_size(1200, 800)
        yield Firefox(driver, downloads)


def test_a_file_is_marked_corrected_played_counted_and_downloaded(firefox, clip, tmp_path):
    with Running(tmp_path, "track", clip, "--out", tmp_path, "--no-overlay", *VIEW) as run:
        firefox.driver.get(page_address(run))
        firefox.find("#stage[data-frame='0']")
        firefox.type(Keys.RIGHT * 5)
        firefox.find("#stage[data-frame='5']")
        firefox.drag(*corners(box_around(red_at(5))))
        firefox.find(PREVIEW)
        firefox.apply()
        firefox.type(Keys.SPACE)
        firefox.find(f"#stage[data-frame='29'] {OUTLINE}")

        firefox.drag(red_at(29))
        firefox.find(f"{OUTLINE}.selected")  # Or the brush would start a second object.
        firefox.type("b")
        firefox.find("#stage[data-mode=brush]")
        firefox.drag(red_at(29), (red_at(29)[0], 170))
        canvas = firefox.find("[data-layer=paint]:not([hidden])")
        with urlopen(firefox.driver.execute_script("return arguments[0].toDataURL()", canvas)) as f:
            paint = np.array(Image.open(f))[..., 3] > 127
        firefox.apply()
        firefox.type("l")
        firefox.find("#stage[data-mode=lines]")
        firefox.drag((180, 260), (180, 10))
        firefox.apply()
        firefox.wait_for_text("#zone-list .totals", "left 0, right 1")

        firefox.find("#download:enabled").click()
        firefox.find("#download-list [data-key=masks] button").click()
        path = firefox.downloads / "masks.zip"
        until(lambda: zipfile.is_zipfile(path), 60, 0.1)
        assert not firefox.driver.find_elements(By.CSS_SELECTOR, ALERT)

    archive = zipfile.ZipFile(path)
    first, last = (Image.open(io.BytesIO(archive.read(f"masks/{n:05}.png"))) for n in (0, 29))
    assert region_overlap(np.array(first) == 1, disc(red_at(0))) > 0.85
    assert paint[165, red_at(29)[0]] and np.array_equal(np.array(last) == 1, paint)


def test_an_object_is_picked_on_a_camera_and_counted_in_a_zone(firefox, tmp_path):
    with tempfile.TemporaryDirectory() as sockets:
        source = f"zmq+ipc://{sockets}/camera"
        options = ["--out", tmp_path, "--no-overlay", *VIEW]
        with Running(tmp_path, "track", source, *options) as run, pushing(source, picture()):
            firefox.driver.get(page_address(run))
            firefox.wait_for_text("#state", "Tracking")
            firefox.drag(LEFT)
            firefox.find(OUTLINE)
            firefox.type("z")
            firefox.find("#stage[data-mode=zones]")
            for corner in [(20, 20), (240, 20), (240, 250), (20, 250)]:
                firefox.drag(corner)
            firefox.apply()
            firefox.wait_for_text("#zone-list .totals", "1 inside, 1 entered")
            image = firefox.find("#events img")
            until(lambda: image.get_property("naturalWidth"), 60, 0.1)

            run.send_all(signal.SIGINT)
            firefox.wait_for_text("#state", "Stopped")
            run.finish()
            assert "asyncio" not in run.stderr and "Traceback" not in run.stderr
