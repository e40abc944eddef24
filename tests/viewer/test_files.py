"""`track FILE --view`, in Chromium."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from contourflow.client import Client
from contourflow.evaluation.metrics import region_overlap
from tests.support.browser import click, corners, drag, page_address, press
from tests.support.discs import LEFT, RIGHT, box_around, disc, picture
from tests.support.launch import write_video
from tests.support.processes import Running, until, write_scene

VIEW = ["--view", "--view-port", 0, "--no-overlay", "--in-process"]


def test_a_file_waits_for_a_box_and_a_click_on_its_first_frame(tmp_path, visit):
    clip = write_video(tmp_path / "clip.mp4", [picture((120 + n, 110)) for n in range(10)])
    with Running(tmp_path / "out", "track", clip, "--out", tmp_path / "out", *VIEW) as run:
        page = visit(page_address(run))
        page.get_by_text("Waiting for you").wait_for()
        press(page, "Pause")
        drag(page, *corners(box_around(LEFT))[::-1])
        click(page, RIGHT)
        expect(page.locator("#objects .status")).to_have_text(["starting", "starting"])
        assert run.count() == 0

        press(page, "Play")
        run.finish()
        expect(page.locator("#state")).to_have_text("Finished")

    first, last = (np.array(Image.open(run.out / f"masks/{n:05d}.png")) for n in (0, 9))
    assert region_overlap(first == 1, disc(LEFT)) > 0.9
    assert region_overlap(first == 2, disc(RIGHT)) > 0.9
    assert region_overlap(last == 1, disc((129, 110))) > 0.9


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    clip = write_scene(folder, 20_000, (256, 144))
    out = folder / "out"
    with Running(out, "track", *clip.arguments(), "--out", out, "--no-masks", *VIEW) as run:
        run.wait_for_records()
        yield run


def test_a_file_stands_still_under_the_brush_but_not_for_a_browser_that_left(long_run, visit):
    client, page = Client(long_run.out), visit(page_address(long_run))
    press(page, "Correct")
    expect(page.locator("#state")).to_have_text("Paused")
    expect(page.locator("#stage")).to_have_attribute("data-frame", str(client.status()["frame"]))

    page.close()

    until(lambda: client.status()["state"] == "running", 30)


def test_a_browser_that_stops_reading_gets_one_picture_and_holds_nobody_up(long_run, visit):
    stalled, sent = visit("about:blank"), []
    # As in a hidden tab, which is never asked to draw.
    stalled.add_init_script("window.requestAnimationFrame = () => {}")
    stalled.on("websocket", lambda socket: socket.on("framereceived", lambda m: sent.append(m)))
    stalled.goto(page_address(long_run))
    expect(stalled.locator("#state")).to_have_text("Tracking")

    stage = visit(page_address(long_run)).locator("#stage[data-frame]")
    shown = set()
    until(lambda: shown.add(stage.get_attribute("data-frame")) or len(shown) > 10, 60)

    assert sum(isinstance(message, bytes) for message in sent) == 1
