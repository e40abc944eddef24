"""From the live grid to review, on a phone, while the launch file is edited."""

import tempfile
from contextlib import ExitStack
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from contourflow.client import Client
from tests.support.browser import PHONE, page_address
from tests.support.cameras import free_port
from tests.support.discs import LEFT, box_around, picture, pushing
from tests.support.launch import start, wait_for_records, write_launch
from tests.support.processes import until

WHOLE = "(names) => names.map((name) => name.scrollWidth <= name.clientWidth)"
LONG = "north-entrance-2"


def test_the_page_follows_cameras_as_they_come_change_and_go(tmp_path, visit):
    with ExitStack() as stack:
        sockets = stack.enter_context(tempfile.TemporaryDirectory())
        door, north = ({"source": f"zmq+ipc://{sockets}/{at}", "record": "always"} for at in "ab")
        for camera in (door, north):
            stack.enter_context(pushing(camera["source"], picture(), fps=5))
        view = {"port": free_port(), "max_side": 320}
        run = stack.enter_context(start(tmp_path, {"door": door}, view=view))
        page = visit(page_address(run), **PHONE, timezone_id="Asia/Tokyo", locale="en-GB")
        page.evaluate("window.isFirstLoad = true")
        expect(page.locator("#state")).to_have_text("Tracking")

        write_launch(tmp_path, {"door": door, LONG: north}, view=view)
        expect(page.locator("#streams option")).to_have_text(["All streams", "door", LONG])
        expect(page.get_by_label("Stream")).to_have_value("door")
        page.get_by_label("Stream").select_option("")
        expect(page.locator(".tile .figures")).to_contain_text(2 * ["fps"])
        assert page.locator(".tile .name").evaluate_all(WHOLE) == [True, True]

        north["zones"] = [{"name": "step", "polygon": [0, 0, 240, 0, 240, 270, 0, 270]}]
        write_launch(tmp_path, {"door": door, LONG: north}, view=view)
        expect(page.locator(".tile .totals").last).to_contain_text("step: 0 inside")
        wait_for_records(run.out / LONG)
        client = Client(run.out, LONG)
        client.add(box=box_around(LEFT), label="ball")
        (event,) = until(lambda: client.status()["events"], step_s=0.1)
        page.get_by_role("link", name=LONG).click()
        clock = datetime.fromtimestamp(event["time"], ZoneInfo("Asia/Tokyo"))
        expect(page.locator("#events .when")).to_contain_text(f"{clock.hour}:{clock:%M:%S} · ")

        review = visit(page_address(run) + page.get_by_label("Review").get_attribute("href"))
        expect(review.locator(".sighting :is(.length, .zones, .label, .camera)")).to_have_text(
            ["now", "step", "ball", LONG]
        )
        expect(review.locator(".sighting img")).to_have_class("loaded")
        page.get_by_label("Stream").select_option("")
        write_launch(tmp_path, {"door": door, "gate": {"source": f"{door['source']}c"}}, view=view)
        expect(page.locator(".tile .name")).to_have_text(["door", "gate"])
        assert page.evaluate("window.isFirstLoad")

        expect(review.locator(".camera-lane")).to_have_attribute("data-state", "removed")
        review.locator(".sighting").click()
        until(lambda: review.evaluate("document.querySelector('video').currentTime"))
