"""The page on a graph with three cameras, of which one refuses its password, in Chromium."""

import base64
import json
import re
import signal
import tempfile
from contextlib import ExitStack, contextmanager
from io import BytesIO
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import onnx.parser
import pytest
import shapely
import tomli
from PIL import Image
from playwright.sync_api import expect

from contourflow.algorithms.inference import has_onnxruntime
from contourflow.client import Client
from contourflow.evaluation.metrics import region_overlap
from contourflow.io.palette import colour_of
from tests.support.browser import (
    ALERT,
    OUTLINES,
    PHONE,
    TURNED_PHONE,
    choose,
    click,
    corners,
    double_click,
    drag,
    on_screen,
    page_address,
    press,
    relay,
    swipe,
)
from tests.support.cameras import MjpegFeed, free_port
from tests.support.discs import (
    LEFT,
    RADIUS,
    RIGHT,
    SIZE,
    box_around,
    disc,
    picture,
    pushing,
)
from tests.support.launch import start
from tests.support.processes import PATIENCE_S, until
from tests.support.street import street, turned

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
WATCH_STATE = """() => {
  window.states = [];
  const state = document.getElementById("state");
  new MutationObserver(() => states.push(state.textContent)).observe(state, { childList: true });
}"""
CONTROLS = "#stage, #app :is(button:not(.row), input, select, summary)"
PLACES = """(selector) =>
  [...document.querySelectorAll(selector)].map((each) => each.getBoundingClientRect().toJSON())"""
TAGS = """() => [...document.querySelectorAll("#stage .tag")].map((tag) => {
  const { left, top, right, bottom } = tag.getBoundingClientRect();
  return [left, top, right, bottom, tag.style.getPropertyValue("--colour")];
})"""
BLIND_DETECTOR = f"""<ir_version: 8, opset_import: ["" : 17]>
    blind (float[1, 3, 64, 64] images) => (float[1, 300, 6] output0)
    {{ output0 = Constant <value = float[1, 300, 6] {{{", ".join("0" * 1800)}}}> () }}"""
TRIANGLE = [[40, 40], [220, 50], [130, 220]]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    with ExitStack() as stack:
        sockets = stack.enter_context(tempfile.TemporaryDirectory())
        sources = {name: f"zmq+ipc://{sockets}/{name}" for name in ("door", "yard")}
        locked = stack.enter_context(MjpegFeed(password="right"))
        sources["locked"] = locked.address.replace("//", "//user:wrong@")
        streams = {name: {"source": source, "overlay": False} for name, source in sources.items()}
        streams["yard"]["zones"] = [{"name": "<b>pond</b>", "polygon": [0, 0, 90, 0, 90, 90]}]
        if has_onnxruntime():
            onnx.save(onnx.parser.parse_model(BLIND_DETECTOR), f"{sockets}/blind.onnx")
            streams["yard"] |= {
                "detector": f"{sockets}/blind.onnx",
                "detect": ["person", "vehicle"],
            }
        view = {"port": free_port(), "max_side": 320, "max_fps": 6}
        folder, settings = tmp_path_factory.mktemp("graph"), {"prompt": {"model": "builtin"}}
        run = stack.enter_context(start(folder, streams, view=view, settings=settings))
        camera = stack.enter_context(pushing(sources["door"], picture(), fps=6))
        stack.enter_context(pushing(sources["yard"], picture(yellow=None, size=(200, 300)), fps=2))
        url = page_address(run)
        until((run.out / "door/tracks.jsonl").exists)
        client = Client(run.out, "door")
        yield SimpleNamespace(run=run, home=url, url=f"{url}#door", camera=camera, client=client)


@pytest.fixture
def door(graph):
    """The first stream, without objects or zones."""
    show(graph, picture())
    for each in next(graph.client.records())["objects"]:
        graph.client.remove(each["id"])
    graph.client.set_zones(ignore=[])
    record_where(graph, lambda objects: not objects)
    return graph


def show(graph, image):
    """Until the tracker has it, since earlier images may still be on their way."""
    graph.camera.image = image
    for each in graph.client.pictures(timeout=PATIENCE_S):
        got = cv2.imdecode(np.frombuffer(each.jpeg, np.uint8), cv2.IMREAD_COLOR)
        if got.shape == image.shape and (cv2.absdiff(got, image) > 30).mean() < 0.009:
            return


def record_where(graph, condition):
    """The objects of the first record to meet `condition`."""
    for record in islice(graph.client.records(), 200):
        if condition(record["objects"]):
            return record["objects"]
    raise AssertionError([each | {"contours": ...} for each in record["objects"]])


def is_disc(found, centre):
    near = found["centroid"] and np.abs(np.subtract(found["centroid"], centre)).max() < 2
    return bool(near) and found["area"] == pytest.approx(np.pi * RADIUS**2, rel=0.12)


def correct(page):
    page.locator("#objects li").click()
    press(page, "Correct")


def test_a_dragged_box_starts_an_outline_and_another_corrects_it_and_removal_ends_it(door, visit):
    page = visit(door.url)
    drag(page, *corners(box_around(RIGHT)))

    (found,) = record_where(door, len)
    assert is_disc(found, RIGHT)
    expect(page.locator("#objects .status")).to_have_text("tracked")
    expect(page.locator("#objects .confidence")).to_contain_text("%")
    drawn = page.locator(OUTLINES).bounding_box()
    middle = (drawn["x"] + drawn["width"] / 2, drawn["y"] + drawn["height"] / 2)
    assert middle == pytest.approx(on_screen(page, RIGHT), abs=4)

    correct(page)
    press(page, "Box")
    drag(page, *corners(box_around(LEFT)))
    assert record_where(door, lambda objects: is_disc(objects[0], LEFT))[0]["id"] == found["id"]
    expect(page.locator("#cancel")).to_be_hidden()

    page.get_by_label("Object’s label").fill("ball")
    press(page, "Apply")
    expect(page.locator("#objects .label")).to_have_text("ball")
    press(page, "Remove")
    record_where(door, lambda objects: not objects)
    expect(page.locator(f"{OUTLINES}, #objects li")).to_have_count(0)


def test_the_brush_moves_an_outline_under_the_same_id(door, visit):
    object_id, page = door.client.add(box=box_around(LEFT)), visit(door.url)
    correct(page)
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
    correct(page)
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


def test_tags_do_not_cover_each_other_and_have_the_overlays_colours(door, visit):
    door.client.set_zones([{"name": f"zone {n}", "polygon": TRIANGLE} for n in range(2)])
    show(door, picture(*(places := [(45, 80), (120, 80)])))
    ids = [door.client.add(box=box_around(at)) for at in places]
    page = visit(door.url, **PHONE)
    expect(page.locator("#stage .tag")).to_have_count(4)
    tags = page.evaluate(TAGS)

    boxes = [shapely.box(*edges) for *edges, _ in tags]
    assert shapely.union_all(boxes).area == pytest.approx(sum(box.area for box in boxes))
    assert [colour for *_, colour in tags[2:]] == [colour_of(each) for each in ids]

    page.get_by_label("Tags").tap()
    page.reload()
    page.locator("#objects li").last.tap()
    expect(page.locator("#stage .tag")).to_have_text(re.compile(f"^{ids[1]} "))


def test_controls_stay_in_place_as_objects_come_and_go(door, visit):
    zones = [{"name": name, "polygon": [0, 0, 480, 0, 480, 270, 0, 270]} for name in ("p", "q")]
    door.client.set_zones(zones)
    pages = [visit(door.url), visit(door.url, **PHONE)]

    def places(objects, totals):
        for page in pages:
            expect(page.locator("#objects li")).to_have_count(objects)
            expect(page.locator("#zone-list .totals")).to_have_text([totals] * 2)
            page.wait_for_selector("#scale:enabled")
        return [page.evaluate(PLACES, CONTROLS) for page in pages]

    before = places(0, "0 inside, 0 entered")
    first, second = (door.client.add(box=box_around(at), label="ball") for at in (LEFT, RIGHT))
    assert places(2, "2 inside, 2 entered") == before
    row = pages[0].evaluate(PLACES, f"#objects [data-key='{second}']")
    door.client.remove(first)
    assert places(1, "1 inside, 2 entered") == before
    assert pages[0].evaluate(PLACES, f"#objects [data-key='{second}']") == row


def test_a_double_click_starts_one_object(door, visit):
    page = visit(door.url)
    double_click(page, on_screen(page, LEFT))
    expect(page.locator(OUTLINES)).to_have_count(1)
    click(page, RIGHT)

    found = record_where(door, lambda objects: any(is_disc(each, RIGHT) for each in objects))
    assert len(found) == 2


def test_zones_lines_and_ignored_regions_are_drawn_edited_and_deleted(door, visit):
    name, triangle = '<img src=x onerror="alert(1)">', TRIANGLE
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
    press(page, "Apply")
    expect(page.locator("#zone-list li")).to_have_count(3)

    drawn = door.client.zones()
    assert drawn["zones"][0]["name"] == name
    assert np.allclose(drawn["zones"][0]["polygon"], triangle, atol=1)
    assert np.allclose(drawn["ignore"][0]["polygon"], np.add(triangle, (250, 0)), atol=1)
    assert np.allclose(drawn["lines"][0]["points"], [(260, 20), (270, 250)], atol=1)
    # Drawn downwards, so the screen's left is the line's right.
    assert drawn["lines"][0]["directions"] == {"left": "left", "right": "out"}
    assert page.locator("#stage img, aside img[onerror]").count() == 0
    assert tomli.loads(page.locator("#zone-toml").text_content()) == {"streams": {"door": drawn}}
    assert page.locator(ALERT).all_text_contents() == []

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
    ends = {"gate": [165, 10, 165, 260], "ramp": [20, 130, 300, 165]}
    door.client.set_zones([bay], [{"name": name, "points": ends[name]} for name in ends])
    door.client.add(box=box_around(LEFT))
    for x in range(LEFT[0], 221, 20):
        door.camera.image = picture((x, LEFT[1]))
        record_where(door, lambda objects, x=x: objects and is_disc(objects[0], (x, LEFT[1])))
    page = visit(door.url)

    for _ in range(2):
        totals = page.locator("#zone-list .totals")
        expect(totals).to_have_text(["1 inside, 1 entered", "left 0, right 1", "up 0, down 0"])
        page.get_by_role("button", name="crossed gate: to the right").click()
        page.wait_for_function("() => document.getElementById('snapshot-image').naturalWidth > 0")
        page.reload()
    assert door.client.status()["totals"]["lines"]["gate"]["left"] == 1
    tags = [page.locator("#stage .tag", has_text=text).bounding_box() for text in ("← 0", "→ 1")]
    assert tags[0]["x"] < on_screen(page, (165, 0))[0] < tags[1]["x"]


def names_of(graph, kind):
    return [table["name"] for table in graph.client.zones()[kind]]


def test_the_second_click_of_a_double_click_does_nothing(door, visit):
    door.client.set_zones([{"name": name, "polygon": TRIANGLE} for name in "abcd"])
    door.client.add(box=box_around(LEFT))
    page = visit(door.url)
    double_click(page, page.get_by_role("button", name="Delete").first)
    expect(page.locator("#zone-list .name")).to_have_text(["b", "c", "d"])
    double_click(page, page.locator("#events button").first)
    expect(page.locator("#snapshot")).to_be_visible()
    double_click(page, page.get_by_role("button", name="Close"))  # Over the picture.
    page.get_by_label("Stream").select_option("")
    double_click(page, page.get_by_role("link", name="door"))
    expect(page.locator("#objects li")).to_have_count(1)

    phone = visit(door.url, **PHONE)
    expect(phone.locator("#objects li")).to_have_count(1)
    double_click(phone, phone.get_by_role("button", name="Delete").first, touch=True)
    expect(phone.locator("#zone-list .name")).to_have_text(["c", "d"])
    assert names_of(door, "zones") == ["c", "d"] and len(door.client.status()["objects"]) == 1


def test_what_is_typed_or_drawn_is_applied_or_can_be_had_back(door, visit):
    door.client.set_zones(lines=[{"name": name, "points": [9, 9, 9, 99]} for name in "ab"])
    page = visit(door.url)
    page.wait_for_selector("#stage[data-frame]")
    page.get_by_role("button", name="Edit").first.click()
    page.get_by_label("Name").fill("gate")
    page.get_by_role("button", name="Delete").last.click()
    expect(page.locator("#zone-list li")).to_have_count(1)
    choose(page, "Zone")
    assert names_of(door, "lines") == ["gate"]

    page.get_by_label("Name").fill("bay")
    for corner in TRIANGLE[:2]:
        click(page, corner)
    for name in ("yard", "door"):
        page.get_by_label("Stream").select_option(name)
        expect(page).to_have_title(f"{name} · contourflow")
    expect(page.locator(ALERT)).to_contain_text("Undo brings the zone back")
    press(page, "Undo")
    click(page, TRIANGLE[2])
    page.get_by_label("Stream").select_option("yard")
    expect(page).to_have_title("yard · contourflow")
    (zone,) = door.client.zones()["zones"]
    assert zone["name"] == "bay" and np.allclose(zone["polygon"], TRIANGLE, atol=1)


def test_a_renamed_zone_keeps_its_totals_and_a_new_one_has_none(door, visit):
    door.client.set_zones([{"name": "zone 1", "polygon": TRIANGLE}])
    object_id, page = door.client.add(box=box_around(LEFT)), visit(door.url)
    totals = page.locator("#zone-list .totals")
    expect(totals).to_have_text("1 inside, 1 entered")
    door.client.remove(object_id)
    press(page, "Edit")
    page.get_by_label("Name").fill("porch")
    choose(page, "Line")
    choose(page, "Zone")
    for corner in TRIANGLE:
        click(page, corner)
    press(page, "Apply")
    expect(page.locator("#zone-list .name")).to_have_text(["porch", "zone 1"])
    expect(totals).to_have_text(["0 inside, 1 entered", "0 inside, 0 entered"])
    for _ in range(2):
        press(page, "Undo")
    expect(page.locator("#zone-list .name")).to_have_text("zone 1")
    expect(totals).to_have_text("0 inside, 1 entered")


def test_undo_takes_back_the_last_thing_whatever_it_was_also_after_a_reload(door, visit):
    page = visit(door.url)
    choose(page, "Line")
    drag(page, (260, 20), (270, 250))
    choose(page, "Pick")
    page.get_by_label("Object’s label").fill("ball")
    click(page, LEFT)
    click(page, RIGHT)
    expect(page.locator("#objects .label")).to_have_text(["ball", "ball"])
    expect(page.locator("#objects .notes").first).to_contain_text("identity")
    page.reload()

    for lines, objects in [(1, 1), (1, 0), (0, 0)]:
        press(page, "Undo")
        expect(page.locator("#objects li")).to_have_count(objects)
        expect(page.locator("#zone-list li")).to_have_count(lines)


def test_regions_are_shown_where_they_act_after_a_change_of_size(door, visit):
    door.client.set_zones([{"name": "a", "polygon": TRIANGLE}], ignore=[{"polygon": TRIANGLE}])
    page = visit(door.url)
    before = page.locator("#stage .ignore").bounding_box()
    door.camera.image = cv2.resize(picture(), None, fx=2, fy=2)
    page.wait_for_selector("#stage [viewBox='0 0 960 540']")
    for kind in ("zones", "ignore"):
        expect(page.locator(f"#stage path.{kind}")).to_have_attribute("d", re.compile("^M80,80L"))
    assert page.locator("#stage .ignore").bounding_box() == pytest.approx(before, abs=2)


def test_zones_are_drawn_on_their_scene_and_say_when_it_is_gone(door, visit):
    def aim(*view, **other):
        show(door, cv2.resize(street(*view, **other), SIZE))

    def expect_at(kind, points):
        def is_there():
            drawn = re.findall(r"-?[\d.]+", page.get_attribute(f"[data-layer=zones] .{kind}", "d"))
            return np.allclose(np.array(drawn, float), np.ravel(points), atol=3)

        until(is_there, step_s=0.1)

    aim()
    door.client.set_zones([{"name": "bay", "polygon": TRIANGLE}])
    page, ends, pan_px = visit(door.url), [(260, 20), (270, 250)], (75, 0)
    until(lambda: (door.client.status()["view"] or {}).get("zones_in") == "scene", step_s=0.1)
    aim(turned(-40))
    expect_at("zones", np.subtract(TRIANGLE, pan_px))
    choose(page, "Line")
    drag(page, *ends)
    press(page, "Apply")
    until(lambda: door.client.status()["view"]["scene"], step_s=0.1)
    expect_at("lines", ends)

    aim()
    expect_at("zones", TRIANGLE)
    expect_at("lines", np.add(ends, pan_px))
    aim(seed=1)
    expect(page.locator("#state")).to_have_text("Events paused")
    expect(page.locator("#notice")).to_contain_text("no longer shows the scene")
    expect(page.locator("#stage .tag").first).to_have_text("bay · paused")


def test_a_label_that_nothing_can_have_is_refused(door, visit):
    door.client.set_zones([{"name": "bay", "polygon": TRIANGLE, "labels": ["cat"]}])
    page = visit(door.url)
    expect(page.locator("#zone-list .warning")).to_contain_text("no detector runs")
    if not has_onnxruntime():
        return
    page.get_by_label("Stream").select_option("yard")
    page.wait_for_selector(".tag:has-text('pond')")
    press(page, "Edit")
    page.get_by_label("Labels").fill("car, persn")
    press(page, "Apply")
    expect(page.locator(ALERT)).to_contain_text("did you mean 'person'")
    page.get_by_label("Labels").fill("vehicle, Person")
    press(page, "Apply")
    expect(page.get_by_label("Labels")).to_be_hidden()
    assert Client(door.run.out, "yard").zones()["zones"][0]["labels"] == ["vehicle", "Person"]


def test_without_a_signal_events_age_and_a_click_is_refused(door, visit):
    door.client.set_zones([{"name": "step", "polygon": TRIANGLE}])
    first, page = door.client.add(box=box_around(LEFT)), visit(door.url)
    expect(page.locator("#events .words").first).to_contain_text("step")
    door.camera.image = None
    expect(page.locator("#state")).to_have_text("No signal")
    age = page.locator("#events .when").first
    expect(age).not_to_have_text(age.text_content())
    click(page, RIGHT)
    expect(page.locator(ALERT)).to_contain_text("No signal")

    door.camera.image = picture()
    expect(page.locator("#state")).to_have_text("Tracking")
    assert door.client.status()["objects"] == [first]


@pytest.mark.parametrize("late", [{}, {"state": "starting"}], ids=["no status", "an old one"])
def test_a_click_on_a_new_picture_counts_whatever_the_last_status_said(door, visit, late):
    page, seen = visit("about:blank"), []

    def change(ask, result):
        if ask != "status" or not result:
            return result
        seen.append(result)
        return result if len(seen) == 1 else late and result | late

    relay(page, change)
    page.goto(door.url)
    expect(page.locator("#state")).to_have_text("Starting" if late else "Tracker down")
    click(page, LEFT)
    expect(page.locator(OUTLINES)).to_have_count(1)


def test_a_refusal_is_shown_with_its_cause(door, visit):
    page = visit(door.url)
    drag(page, (100, 100), (200, 100.4))
    expect(page.locator(ALERT)).to_contain_text("at least 2 px")
    press(page, "Line")
    drag(page, (260, 20), (270, 250))
    page.get_by_label("Name").fill(" ")
    press(page, "Apply")
    expect(page.locator(ALERT)).to_have_text("Give the line a name.")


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


@contextmanager
def down(graph, node):
    graph.run.popen.send_signal(signal.SIGSTOP)  # Or it would restart the node at once.
    try:
        replicas = [name for name, each in graph.run.nodes().items() if each["node"] == node]
        assert replicas and all(graph.run.send(name, signal.SIGKILL) for name in replicas)
        yield
    finally:
        graph.run.popen.send_signal(signal.SIGCONT)


@pytest.mark.skipif(not has_onnxruntime(), reason="needs ONNX Runtime")
def test_a_tile_says_that_its_detector_is_down(door, visit):
    page = visit(door.home)
    states = page.locator(".tile .state")
    expect(states).to_have_text(["Tracking", "Tracking", "No signal"])
    with down(door, "detector"):
        expect(states).to_have_text(["Tracking", "Not detecting", "No signal"])
        expect(page.locator("#figures")).to_contain_text("2 with a problem")
    expect(states).to_have_text(["Tracking", "Tracking", "No signal"])


def test_a_killed_node_shows_as_down_and_then_as_back(door, visit):
    door.client.add(box=box_around(LEFT))
    page = visit(door.url)
    page.get_by_role("heading", name="Graph").click()
    row = page.locator("#nodes tr[data-key=levelset]")
    expect(row.locator("td").first).to_contain_text("/s")

    with down(door, "levelset"):
        expect(row).to_contain_text("down")
        expect(page.locator("#state")).to_have_text("Not tracking")
        expect(page.locator("#notice")).to_contain_text("levelset")

    expect(page.locator("#state")).to_have_text("Tracking")
    expect(row).to_have_class(re.compile("back|up"))
    expect(row.locator("td").first).to_contain_text("/s")
    expect(row.locator("td").last).to_have_text("1")


def test_doubt_is_put_in_words_and_a_link_that_falls_silent_is_noticed(door, visit):
    event = {"frame": 1, "time": 1, "type": "enter", "zone": "bay", "id": 7, "label": "car"}
    added = {"unlabelled": 5, "events": [event | {"score": 0.71, "stationary": True}]}
    page, link = visit("about:blank"), SimpleNamespace(is_cut=False)
    relay(page, lambda _, result: None if link.is_cut else result | added)  # Images go on coming.
    page.goto(door.url)
    expect(page.locator("#unlabelled")).to_contain_text("did not name 5 things")
    expect(page.locator("#events li")).to_contain_text(re.compile("was already in bay.*71% sure"))
    link.is_cut = True
    expect(page.locator("#state")).to_have_text("Reconnecting")


def test_the_page_goes_on_after_its_node_or_the_coordinator_is_restarted(door, visit):
    page = visit(door.url)
    expect(page.locator("#state")).to_have_text("Tracking")

    page.evaluate(WATCH_STATE)

    for name, number in [("view", signal.SIGKILL), ("coordinator-door", signal.SIGTERM)]:
        restarts = door.run.nodes()[name]["restarts"]
        assert door.run.send(name, number)
        expect(page.locator(f"#nodes tr[data-key={name}] td").last).to_have_text(str(restarts + 1))

    assert "Reconnecting" in page.evaluate("states")
    expect(page.locator("#state")).to_have_text("Tracking")
    click(page, LEFT)
    expect(page.locator(OUTLINES)).to_have_count(1)
