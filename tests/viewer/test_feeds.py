"""The page on a graph with three cameras, of which one refuses its password, in Chromium."""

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
from tests.support.browser import (
    OUTLINES,
    PHONE,
    TURNED_PHONE,
    click,
    corners,
    drag,
    on_screen,
    page_address,
    press,
    swipe,
)
from tests.support.cameras import MjpegFeed, free_port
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
  const outlines = document.querySelector("[data-layer=outlines]");
  const copy = new OffscreenCanvas(480, 270).getContext("2d", { willReadFrequently: true });
  new MutationObserver(() => {
    const { x, y, width, height } = outlines.firstChild.getBBox();
    copy.drawImage(document.querySelector("[data-layer=picture]"), 0, 0, 480, 270);
    const row = [...copy.getImageData(0, y + height / 2, 480, 1).data];
    const reds = [...Array(480).keys()].filter((at) => row[4 * at] > 170 && row[4 * at + 1] < 90);
    middles.push([x + width / 2, (reds[0] + reds.at(-1) + 1) / 2]);
  }).observe(outlines, { attributeFilter: ["d"], subtree: true });
}"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    with ExitStack() as stack:
        sockets = stack.enter_context(tempfile.TemporaryDirectory())
        sources = {name: f"zmq+ipc://{sockets}/{name}" for name in ("door", "yard")}
        locked = stack.enter_context(MjpegFeed(password="right"))
        sources["locked"] = locked.address.replace("//", "//user:wrong@")
        streams = {name: {"source": source, "overlay": False} for name, source in sources.items()}
        streams["yard"]["zones"] = [{"name": "<b>pond</b>", "polygon": [0, 0, 90, 0, 90, 90]}]
        view = {"port": free_port(), "max_side": 320}
        run = stack.enter_context(start(tmp_path_factory.mktemp("graph"), streams, view=view))
        camera = stack.enter_context(pushing(sources["door"], picture()))
        stack.enter_context(pushing(sources["yard"], picture(yellow=None, size=(200, 300)), fps=3))
        url = page_address(run)
        until((run.out / "door/tracks.jsonl").exists)
        client = Client(run.out, "door")
        yield SimpleNamespace(run=run, home=url, url=f"{url}#door", camera=camera, client=client)


@pytest.fixture
def door(graph):
    """The first stream, without objects or zones."""
    graph.camera.image = picture()
    for each in next(graph.client.records())["objects"]:
        graph.client.remove(each["id"])
    graph.client.set_zones(ignore=[])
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
    drawn = page.locator(OUTLINES).bounding_box()
    middle = (drawn["x"] + drawn["width"] / 2, drawn["y"] + drawn["height"] / 2)
    assert middle == pytest.approx(on_screen(page, RIGHT), abs=4)

    press(page, "Remove")
    record_where(door, lambda objects: not objects)
    expect(page.locator(f"{OUTLINES}, #objects li")).to_have_count(0)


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
    press(page, "Correct")
    press(page, "Box")
    drag(page, *corners(box_around(RIGHT)))

    (found,) = record_where(door, lambda objects: is_disc(objects[0], RIGHT))
    assert found["id"] == object_id


def test_outlines_are_in_step_with_the_picture(door, visit):
    door.client.add(box=box_around(LEFT))
    page = visit(door.url)
    page.wait_for_selector(OUTLINES)
    page.evaluate(WATCH_STEP)
    for step in range(1, 7):
        moved = (LEFT[0] + 10 * step, LEFT[1])
        door.camera.image = picture(moved)
        page.wait_for_function(
            "(x) => middles.some(([, red]) => Math.abs(red - x) < 3)", arg=moved[0]
        )

    outlines, reds = np.array(page.evaluate("middles")).T
    assert np.abs(outlines - reds).max() < 4


def test_a_double_click_starts_one_object(door, visit):
    page = visit(door.url)
    page.mouse.dblclick(*on_screen(page, LEFT))
    expect(page.locator(OUTLINES)).to_have_count(1)
    click(page, RIGHT)

    found = record_where(door, lambda objects: any(is_disc(each, RIGHT) for each in objects))
    assert len(found) == 2


def choose(page, tool):
    """The last tool's shape is applied first, and until then the picture takes no clicks."""
    press(page, tool)
    expect(page.get_by_role("button", name=tool, exact=True, pressed=True)).to_be_visible()


def test_zones_lines_and_ignored_regions_are_drawn_edited_and_deleted(door, visit):
    name, triangle = '<img src=x onerror="alert(1)">', [[40, 40], [220, 50], [130, 220]]
    page = visit(door.url)
    for tool, shift in (("Ignore", 250), ("Zone", 0)):
        choose(page, tool)
        for x, y in triangle:
            click(page, (x + shift, y))
    page.get_by_label("Name").fill(name)
    page.get_by_role("button", name="Apply").dblclick()
    expect(page.locator("#zone-list .name")).to_have_text([name, "region 1"])
    choose(page, "Line")
    drag(page, (260, 20), (270, 250))
    page.get_by_label("To the left").fill("out")
    page.get_by_label("Labels").fill("person, car")
    press(page, "Apply")
    expect(page.locator("#zone-list li")).to_have_count(3)

    drawn = door.client.zones()
    assert drawn["zones"][0]["name"] == name
    assert np.allclose(drawn["zones"][0]["polygon"], triangle, atol=1)
    assert np.allclose(drawn["ignore"][0]["polygon"], np.add(triangle, (250, 0)), atol=1)
    assert np.allclose(drawn["lines"][0]["points"], [(260, 20), (270, 250)], atol=1)
    assert drawn["lines"][0]["labels"] == ["person", "car"]
    assert drawn["lines"][0]["directions"] == {"left": "out", "right": "right"}
    assert page.locator("#stage img, aside img[onerror]").count() == 0
    assert tomli.loads(page.locator("#zone-toml").text_content()) == {"streams": {"door": drawn}}
    expect(page.get_by_role("alert")).to_be_hidden()

    page.get_by_role("button", name="Edit").first.click()
    drag(page, triangle[2], (130, 250))
    click(page, (130, 10))
    press(page, "Apply")
    expect(page.get_by_label("Name")).to_be_hidden()
    edited = [triangle[0], [130, 10], triangle[1], [130, 250]]
    assert np.allclose(door.client.zones()["zones"][0]["polygon"], edited, atol=1)

    page.get_by_role("button", name="Delete").first.click()
    expect(page.locator("#zone-list .name")).to_have_text(["line 1", "region 1"])
    assert door.client.zones() == drawn | {"zones": []}

    press(page, "Undo")
    expect(page.locator("#zone-list li")).to_have_count(3)
    press(page, "Undo")
    until(lambda: door.client.zones() == drawn, 30)


def test_totals_and_events_with_snapshots_outlive_a_reload(door, visit):
    bay = {"name": "bay", "polygon": [160, 20, 260, 20, 260, 200, 160, 200]}
    door.client.set_zones([bay], [{"name": "gate", "points": [165, 260, 165, 10]}])
    door.client.add(box=box_around(LEFT))
    for x in range(LEFT[0], 221, 20):
        door.camera.image = picture((x, LEFT[1]))
        record_where(door, lambda objects, x=x: objects and is_disc(objects[0], (x, LEFT[1])))
    page = visit(door.url)

    for _ in range(2):
        totals = page.locator("#zone-list .totals")
        expect(totals).to_have_text(["1 inside, 1 entered", "left 0, right 1"])
        page.get_by_role("button", name="crossed gate: to the right").click()
        page.wait_for_function("() => document.getElementById('snapshot-image').naturalWidth > 0")
        page.reload()


def test_a_refusal_is_shown_with_its_cause(door, visit):
    page = visit(door.url)
    drag(page, (100, 100), (200, 100.4))
    expect(page.get_by_role("alert")).to_contain_text("at least 2 px")
    press(page, "Line")
    drag(page, (260, 20), (270, 250))
    page.get_by_label("Name").fill(" ")
    press(page, "Apply")
    expect(page.get_by_role("alert")).to_have_text("Give the line a name.")


def test_the_grid_shows_each_cameras_state_and_leads_to_it(door, visit):
    page = visit(door.home)
    expect(page.locator(".tile .state")).to_have_text(["Tracking", "Tracking", "No signal"])
    expect(page.locator(".tile .notice").last).to_contain_text("password was refused")
    expect(page.locator(".tile .stage[data-frame]")).to_have_count(2)

    page.get_by_role("link", name="yard").click()
    expect(page.locator("#stage .tag")).to_have_text("<b>pond</b>")
    expect(page.locator("#nodes")).to_contain_text("capture-yard")
    shown = page.locator("#stage").bounding_box()
    assert shown["width"] / shown["height"] == pytest.approx(200 / 300, abs=0.01)

    page.goto(f"{door.home}#yrad")
    expect(page.get_by_text("No stream is called “yrad”")).to_be_visible()
    assert page.locator("canvas").count() == 0


def test_nothing_of_the_last_stream_stays_while_the_next_is_frozen(door, visit):
    page = visit(f"{door.home}#yard")
    expect(page.locator("#zone-list li")).to_have_count(1)
    door.run.popen.send_signal(signal.SIGSTOP)  # Or it would restart the frozen process.
    try:
        assert door.run.send("coordinator-door", signal.SIGSTOP)
        page.get_by_label("Stream").select_option("door")
        expect(page).to_have_title("door · contourflow")
        assert page.locator("#zone-list li, #stage .tag").count() == 0
        assert "yard" not in page.locator("aside").text_content()
    finally:
        door.run.send("coordinator-door", signal.SIGCONT)
        door.run.popen.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("phone", [PHONE, TURNED_PHONE], ids=["upright", "turned"])
def test_on_a_phone_only_the_box_tool_draws_and_a_corner_can_be_taken_back(door, visit, phone):
    page = visit(door.url, **phone)
    swipe(page, *corners(box_around(RIGHT)))
    page.get_by_role("button", name="Box").tap()
    swipe(page, *corners(box_around(LEFT)))
    found = record_where(door, lambda objects: any(is_disc(each, LEFT) for each in objects))
    assert len(found) == 1

    page.get_by_role("button", name="Zone", exact=True).tap()
    for corner in [(40, 40), (220, 50), (400, 240), (130, 220)]:
        page.touchscreen.tap(*on_screen(page, corner))
        if corner == (400, 240):
            page.get_by_role("button", name="Remove corner").tap()
    assert page.evaluate("document.documentElement.scrollWidth") == phone["viewport"]["width"]
    expect(page.locator("#stage")).to_be_in_viewport(ratio=0.99)
    page.get_by_role("button", name="Apply").tap()
    expect(page.locator("#zone-list li")).to_have_count(1)
    polygon = door.client.zones()["zones"][0]["polygon"]
    assert np.allclose(polygon, [(40, 40), (220, 50), (130, 220)], atol=3)


def test_a_killed_node_shows_as_down_and_then_as_back(door, visit):
    page = visit(door.url)
    page.get_by_role("heading", name="Graph").click()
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
    expect(page.locator(OUTLINES)).to_have_count(1)
