"""The page on a graph with two live streams, in Chromium."""

import base64
import json
import re
import signal
import tempfile
from contextlib import ExitStack
from io import BytesIO
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import tomli
from PIL import Image
from playwright.sync_api import expect

from contourflow.client import Client
from contourflow.evaluation.metrics import region_overlap
from tests.support.browser import click, corners, drag, on_screen, page_address, press
from tests.support.cameras import free_port
from tests.support.discs import (
    LEFT,
    RADIUS,
    RIGHT,
    box_around,
    disc,
    picture,
    pushing,
)
from tests.support.launch import start
from tests.support.processes import until

# Notes, whenever the outline is drawn, its middle and that of the red disc in the picture.
WATCH_STEP = """() => {
  window.middles = [];
  const copy = new OffscreenCanvas(480, 270).getContext("2d", { willReadFrequently: true });
  new MutationObserver(() => {
    const { x, y, width, height } = document.querySelector("#outlines path").getBBox();
    copy.drawImage(document.getElementById("picture"), 0, 0, 480, 270);
    const row = [...copy.getImageData(0, y + height / 2, 480, 1).data];
    const reds = [...Array(480).keys()].filter((at) => row[4 * at] > 170 && row[4 * at + 1] < 90);
    middles.push([x + width / 2, (reds[0] + reds.at(-1) + 1) / 2]);
  }).observe(document.getElementById("outlines"), { attributeFilter: ["d"], subtree: true });
}"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    with ExitStack() as stack:
        sockets = stack.enter_context(tempfile.TemporaryDirectory())
        sources = {name: f"zmq+ipc://{sockets}/{name}" for name in ("door", "yard")}
        streams = {name: {"source": source, "overlay": False} for name, source in sources.items()}
        streams["yard"]["zones"] = [{"name": "<b>pond</b>", "polygon": [0, 0, 90, 0, 90, 90]}]
        view = {"port": free_port(), "max_side": 320}
        run = stack.enter_context(start(tmp_path_factory.mktemp("graph"), streams, view=view))
        camera = stack.enter_context(pushing(sources["door"], picture()))
        stack.enter_context(pushing(sources["yard"], picture(yellow=None, size=(200, 300)), fps=3))
        url = page_address(run)
        until((run.out / "door/tracks.jsonl").exists)
        yield SimpleNamespace(run=run, url=url, camera=camera, client=Client(run.out, "door"))


@pytest.fixture
def door(graph):
    """The first stream, without objects or zones."""
    graph.camera.image = picture()
    for each in next(graph.client.records())["objects"]:
        graph.client.remove(each["id"])
    graph.client.set_zones()
    record_where(graph, lambda objects: not objects)
    return graph


def record_where(graph, condition):
    """The objects of the first record to meet `condition`."""
    for record in islice(graph.client.records(), 200):
        if condition(record["objects"]):
            return record["objects"]
    raise AssertionError([each | {"contours": ...} for each in record["objects"]])


def is_disc(found, centre):
    near = found["centroid"] and np.abs(np.subtract(found["centroid"], centre)).max() < 2
    return bool(near) and found["area"] == pytest.approx(np.pi * RADIUS**2, rel=0.12)


def test_a_dragged_box_starts_an_outline_on_the_right_pixels_and_removal_ends_it(door, visit):
    page = visit(door.url)
    drag(page, *corners(box_around(RIGHT)))

    (found,) = record_where(door, len)
    assert is_disc(found, RIGHT)
    expect(page.locator("#objects .status")).to_have_text("tracked")
    expect(page.locator("#objects .confidence")).to_contain_text("%")
    drawn = page.locator("#outlines path").bounding_box()
    middle = (drawn["x"] + drawn["width"] / 2, drawn["y"] + drawn["height"] / 2)
    assert middle == pytest.approx(on_screen(page, RIGHT), abs=4)

    press(page, "Remove")
    record_where(door, lambda objects: not objects)
    expect(page.locator("#outlines path, #objects li")).to_have_count(0)


def test_the_brush_moves_an_outline_under_the_same_id(door, visit):
    object_id, page = door.client.add(box=box_around(LEFT)), visit(door.url)
    press(page, "Correct")
    shown_radius = on_screen(page, (RADIUS, 0))[0] - on_screen(page, (0, 0))[0]
    page.locator("#brush-size").evaluate("(slider) => slider.max = 999")
    page.locator("#brush-size").fill(str(round(2 * shown_radius)))
    click(page, RIGHT)
    press(page, "Erase")
    for across, down in [(-15, -15), (-15, 15), (15, -15), (15, 15)]:
        click(page, (LEFT[0] + across, LEFT[1] + down))
    press(page, "Apply")

    (found,) = record_where(door, lambda objects: is_disc(objects[0], RIGHT))
    assert found["id"] == object_id


def test_paint_follows_an_object_that_moves_on_behind_the_still_picture(door, visit):
    door.client.add(box=box_around(LEFT))
    page, moved = visit("about:blank"), (LEFT[0] + 30, LEFT[1])
    with page.expect_websocket() as opened:
        page.goto(door.url)
    press(page, "Correct")
    click(page, LEFT)
    still = page.locator("#stage").get_attribute("data-frame")
    door.camera.image = picture(moved)
    record_where(door, lambda objects: is_disc(objects[0], moved))
    for _ in range(3):  # The last is asked for only when one with the moved disc has been taken in.
        opened.value.wait_for_event("framereceived", lambda got: isinstance(got, bytes))
    assert page.locator("#stage").get_attribute("data-frame") == still

    with opened.value.expect_event("framesent", lambda sent: '"mask"' in sent) as order:
        press(page, "Apply")

    painted = Image.open(BytesIO(base64.b64decode(json.loads(order.value)["mask"])))
    assert region_overlap(np.array(painted)[..., 3] > 127, disc(moved)) > 0.85


def test_a_new_box_corrects_an_object(door, visit):
    object_id, page = door.client.add(box=box_around(LEFT)), visit(door.url)
    press(page, "Box")
    drag(page, *corners(box_around(RIGHT)))

    (found,) = record_where(door, lambda objects: is_disc(objects[0], RIGHT))
    assert found["id"] == object_id


def test_outlines_are_in_step_with_the_picture(door, visit):
    door.client.add(box=box_around(LEFT))
    page = visit(door.url)
    page.wait_for_selector("#outlines path")
    page.evaluate(WATCH_STEP)
    for step in range(1, 7):
        moved = (LEFT[0] + 10 * step, LEFT[1])
        door.camera.image = picture(moved)
        page.wait_for_function(
            "(x) => middles.some(([, red]) => Math.abs(red - x) < 3)", arg=moved[0]
        )

    outlines, reds = np.array(page.evaluate("middles")).T
    assert np.abs(outlines - reds).max() < 4


def test_drawn_zones_and_lines_reach_the_graph_and_names_stay_text(door, visit):
    name, triangle = '<img src=x onerror="alert(1)">', [[40, 40], [220, 50], [130, 220]]
    page = visit(door.url)
    page.wait_for_selector("#stage[data-frame]")
    press(page, "Zone")
    for corner in triangle:
        click(page, corner)
    page.get_by_label("Name").fill(name)
    press(page, "Apply")
    expect(page.locator("#place-list .name, #place-tags .tag")).to_have_text([name, name])
    press(page, "Line")
    drag(page, (260, 20), (270, 250))
    press(page, "Apply")
    expect(page.locator("#place-list li")).to_have_count(2)

    places = door.client.zones()
    assert places["zones"][0]["name"] == name
    assert np.allclose(places["zones"][0]["polygon"], triangle, atol=1)
    assert np.allclose(places["lines"][0]["points"], [(260, 20), (270, 250)], atol=1)
    assert page.locator("main img").count() == 0
    assert tomli.loads(page.locator("#place-toml").text_content()) == {"streams": {"door": places}}

    page.get_by_role("button", name="Delete").first.click()
    expect(page.locator("#place-list .name")).to_have_text(["line 1"])
    assert door.client.zones() == places | {"zones": []}


def test_a_refusal_is_shown_with_its_cause(door, visit):
    page = visit(door.url)
    drag(page, (100, 100), (200, 100.4))
    expect(page.get_by_role("alert")).to_contain_text("at least 2 px")


def test_streams_are_switched(door, visit):
    page = visit(door.url)
    page.wait_for_selector("#stage[data-frame]")
    page.get_by_label("Stream").select_option("yard")

    expect(page.locator("#place-tags .tag")).to_have_text("<b>pond</b>")
    expect(page.locator("#nodes")).to_contain_text("capture-yard")
    shown = page.locator("#picture").bounding_box()
    assert shown["width"] / shown["height"] == pytest.approx(200 / 300, abs=0.01)


def test_a_phone_fits_the_page_and_a_finger_draws_a_box(door, visit):
    page = visit(door.url, viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    finger = page.context.new_cdp_session(page)
    start_at, end_at = (on_screen(page, corner) for corner in corners(box_around(LEFT)))
    for kind, points in (("touchStart", [start_at]), ("touchMove", [end_at]), ("touchEnd", [])):
        touches = [{"x": x, "y": y} for x, y in points]
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})

    assert is_disc(record_where(door, len)[0], LEFT)
    press(page, "Correct")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_killed_node_shows_as_down_and_then_as_back(door, visit):
    page = visit(door.url)
    row = page.locator("#nodes tr[data-key=levelset]")
    expect(row.locator("td").first).to_contain_text("/s")

    door.run.popen.send_signal(signal.SIGSTOP)  # Or the restart may fit between two looks.
    try:
        assert door.run.send("levelset", signal.SIGKILL)
        expect(row).to_contain_text("down")
    finally:
        door.run.popen.send_signal(signal.SIGCONT)

    expect(row).to_have_class(re.compile("back|up"))
    expect(row.locator("td").first).to_contain_text("/s")
    expect(row.locator("td").last).to_have_text("1")


def test_the_page_reconnects_to_a_restarted_view_node(door, visit):
    page = visit(door.url)
    expect(page.locator("#state")).to_have_text("Tracking")

    assert door.run.send("view", signal.SIGKILL)

    page.get_by_text("Reconnecting").wait_for(timeout=30_000)
    expect(page.locator("#nodes tr[data-key=view] td").last).to_have_text("1")
    click(page, LEFT)
    expect(page.locator("#outlines path")).to_have_count(1)
