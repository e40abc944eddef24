"""The editor for files, in Chromium. Frames 4, 6, … 28 are tracked, so an index is not a count."""

import csv
import io
import json
import os
import signal
import zipfile
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from contourflow.evaluation.metrics import region_overlap
from contourflow.pipeline.launch import load_zones
from contourflow.viewer.service import TOKEN_VARIABLE
from tests.support.browser import (
    ALERT,
    OUTLINES,
    PREVIEW,
    VIEW,
    YELLOW_AT,
    choose,
    click,
    client_of,
    corners,
    double_click,
    drag,
    on_screen,
    page_address,
    press,
    red_at,
    relay,
)
from tests.support.discs import LEFT, RADIUS, box_around, disc, picture
from tests.support.launch import write_video
from tests.support.processes import Running, differences, records_in, until, write_scene

TOKEN = "a-token-for-the-tests"
SELECTION, FRAMES = ["--start", 4, "--every", 2], range(4, 30, 2)
BOX = "(path) => ['x', 'y', 'width', 'height'].map((key) => path.getBBox()[key])"
PAINTED = """() => {
  const canvas = document.querySelector("[data-layer=paint]");
  return canvas.hidden ? null : canvas.toDataURL();
}"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory, clip):
    out, environment = tmp_path_factory.mktemp("file") / "out", os.environ | {TOKEN_VARIABLE: TOKEN}
    with Running(out, "track", clip, "--out", out, *SELECTION, *VIEW, env=environment) as run:
        client, home = client_of(run), page_address(run)
        yield SimpleNamespace(out=out, home=home, url=f"{home}?token={TOKEN}", client=client)


@pytest.fixture
def empty(graph):
    for _ in range(graph.client.status()["file"]["undo"]):
        graph.client.undo()
    graph.client.set_zones(ignore=[])
    finish(graph)  # Or the page would follow the run, and not open on the first frame.
    return graph


@pytest.fixture
def tracked(empty):
    """With the red disc as the object `id`, marked on the first frame."""
    empty.id = empty.client.edit(FRAMES[0], box=box_around(red_at(FRAMES[0])))
    finish(empty)
    return empty


def finish(graph):
    until(lambda: graph.client.status()["state"] != "running", step_s=0.05)


def saved(graph, index):
    return np.array(Image.open(graph.out / f"masks/{index:05}.png"))


def go_to(page, index):
    page.wait_for_selector("#stage[data-frame]")
    page.get_by_label("Frame", exact=True).fill(str(index))
    page.keyboard.press("Enter")
    expect_frame(page, index)


def expect_frame(page, index):
    expect(page.locator("#stage")).to_have_attribute("data-frame", str(index))


def apply(page):
    page.get_by_role("button", name="Apply").dblclick()
    expect(page.get_by_role("button", name="Apply")).to_be_hidden()
    assert page.locator(ALERT).all_text_contents() == []


def painted(page):
    with urlopen(page.wait_for_function(PAINTED).json_value()) as data:
        return np.array(Image.open(data))[..., 3] > 127


def test_a_box_in_the_middle_is_previewed_and_then_tracked_as_by_a_fresh_run(
    empty, visit, clip, tmp_path
):
    page = visit(empty.url)
    go_to(page, 16)
    drag(page, *corners(box_around(red_at(16))))
    shown = page.locator(PREVIEW).bounding_box()
    middle = (shown["x"] + shown["width"] / 2, shown["y"] + shown["height"] / 2)
    assert middle == pytest.approx(on_screen(page, red_at(16)), abs=4)
    assert empty.client.prompts() == []

    apply(page)
    expect(page.locator("#state")).to_have_text("Finished")
    finish(empty)

    (prompt,) = empty.client.prompts()
    for index in FRAMES:
        assert region_overlap(saved(empty, index) > 0, disc(red_at(index))) > 0.85
    box = ["--box", ",".join(map(repr, prompt["box"])), "--at", 16, *SELECTION]
    with Running(tmp_path, "track", clip, *box, "--out", tmp_path, "--in-process") as fresh:
        fresh.finish()
    assert differences(empty.out, tmp_path) == []


def test_paint_is_saved_on_its_own_frame_exactly_and_corrections_add_up(tracked, visit):
    page, before, (x, y) = visit(tracked.url), saved(tracked, 14) > 0, red_at(14)
    go_to(page, 14)
    press(page, "Correct")
    press(page, "Brush")
    drag(page, (x, y), (x, y + RADIUS + 30))
    first = painted(page)
    press(page, "Brush")
    drag(page, (x, y), (x + RADIUS + 30, y))
    press(page, "Undo")
    until(lambda: np.array_equal(painted(page), first), 30)
    apply(page)
    finish(tracked)
    assert np.array_equal(saved(tracked, 14) > 0, first)
    assert first[y + RADIUS + 25, x] and np.array_equal(first[: y - 10], before[: y - 10])

    press(page, "Erase")
    drag(page, (x, y - 10), (x, y - RADIUS - 10))
    until(lambda: not painted(page)[y - RADIUS + 3, x], 30)
    second = painted(page)
    page.keyboard.press("ArrowRight")  # Leaving the frame applies the paint to it.
    expect_frame(page, 16)
    finish(tracked)
    assert np.array_equal(saved(tracked, 14) > 0, second)
    assert np.array_equal(second[y:], first[y:])

    page.keyboard.press("Control+z")
    expect_frame(page, 14)
    finish(tracked)
    assert np.array_equal(saved(tracked, 14) > 0, first)


def test_a_double_click_starts_one_object_which_a_reload_shows_before_it_is_tracked(empty, visit):
    page = visit(empty.url)
    empty.client.pause()
    try:
        go_to(page, 10)
        double_click(page, on_screen(page, YELLOW_AT))
        apply(page)
        page.reload()
        expect_frame(page, 10)
        expect(page.locator(OUTLINES)).to_have_count(1)
        expect(page.locator(".lane .marks i")).to_have_count(1)
        (prompt,) = empty.client.prompts()
        assert (prompt["frame"], prompt["kind"], prompt.get("include", [])) == (10, "point", [])
    finally:
        empty.client.play()


def test_without_sam_a_click_offers_other_sizes_and_the_chosen_one_is_kept(empty, visit):
    page = visit(empty.url)
    click(page, (300, 60))
    first = page.locator(PREVIEW).get_attribute("d")
    expect(page.locator("#sam-note")).to_be_visible()
    page.get_by_role("button", name="Size 1 of").click()
    expect(page.locator(PREVIEW)).not_to_have_attribute("d", first)
    chosen = page.locator(PREVIEW).evaluate(BOX)
    apply(page)
    assert page.locator(OUTLINES).evaluate(BOX) == pytest.approx(chosen, abs=1)


def test_a_second_box_is_a_second_object_unless_it_is_around_the_first(empty, visit):
    page = visit(empty.url)
    for centre, margin in [(red_at(4), 20), (red_at(4), 3), (YELLOW_AT, 3)]:
        drag(page, *corners(box_around(centre, margin)))
    press(page, "Apply")
    expect(page.locator(OUTLINES)).to_have_count(2)
    boxes = [prompt["box"] for prompt in empty.client.prompts()]
    assert np.allclose(boxes, [box_around(red_at(4)), box_around(YELLOW_AT)], atol=1)


def test_cancelled_strokes_come_back_on_their_frame(tracked, visit):
    page, (x, y) = visit(tracked.url), red_at(14)
    go_to(page, 14)
    press(page, "Correct")
    press(page, "Brush")
    drag(page, (x, y), (x, y + RADIUS + 30))
    strokes = painted(page)
    page.keyboard.press("Escape")
    expect(page.locator("[data-layer=paint]")).to_be_hidden()
    go_to(page, 20)
    page.keyboard.press("Control+z")
    expect_frame(page, 14)
    press(page, "Apply")
    until(lambda: len(tracked.client.prompts()) == 2)
    finish(tracked)
    assert strokes[y + RADIUS + 25, x]
    assert np.array_equal(saved(tracked, 14) == tracked.id, strokes)


def test_a_click_adds_a_part_and_an_object_ends_or_goes(tracked, visit):
    page = visit(tracked.url)
    go_to(page, 20)
    press(page, "Correct")
    click(page, YELLOW_AT)
    page.wait_for_selector(PREVIEW)
    apply(page)
    finish(tracked)
    assert region_overlap(saved(tracked, 20) > 0, disc(red_at(20)) | disc(YELLOW_AT)) > 0.85

    go_to(page, 24)
    press(page, "Remove from here")
    expect(page.locator("#objects .status")).to_have_text("not on this frame")
    go_to(page, 8)
    press(page, "Remove up to here")
    expect(page.locator("#objects .status")).to_have_text("not on this frame")
    finish(tracked)
    assert [index for index in FRAMES if saved(tracked, index).any()] == [*range(10, 24, 2)]

    press(page, "Remove")
    expect(page.locator("#objects li, .lane")).to_have_count(0)


def test_an_object_is_labelled_and_ended_before_its_mark_and_undo_goes_in_order(empty, visit):
    object_id = empty.client.edit(20, box=box_around(red_at(20)))
    finish(empty)
    page = visit(empty.url)
    go_to(page, 8)
    page.locator("#objects .badge").click()
    page.get_by_label("Object’s label").fill("ball")
    apply(page)
    expect(page.locator(".lane .name")).to_have_text(f"{object_id} ball")
    go_to(page, 12)
    press(page, "Remove from here")
    expect(page.locator("#objects .status")).to_have_text("not on this frame")
    finish(empty)
    assert [index for index in FRAMES if saved(empty, index).any()] == [4, 6, 8, 10]

    choose(page, "Line")
    drag(page, (180, 260), (180, 10))
    apply(page)
    page.reload()
    press(page, "Undo")
    expect(page.locator("#zone-list li")).to_have_count(0)
    expect(page.locator("#objects .status")).to_have_text("not on this frame")
    press(page, "Undo")
    expect(page.locator(OUTLINES)).to_have_count(1)


@pytest.fixture
def pair(tracked):
    """With the yellow disc as `other`. `is_right` says if the masks are as they were tracked."""

    def calls():
        return tracked.client.status()["nodes"]["levelset"]["calls"]

    def is_right():
        finish(tracked)
        assert calls() == calls_before, "it was tracked again"
        return all(np.array_equal(saved(tracked, index), masks[index]) for index in FRAMES)

    other = tracked.client.edit(FRAMES[0], box=box_around(YELLOW_AT))
    finish(tracked)
    masks, calls_before = {index: saved(tracked, index) for index in FRAMES}, calls()
    assert calls_before
    return SimpleNamespace(**vars(tracked), other=other, is_right=is_right)


def test_a_split_id_and_a_swap_are_listed_and_put_right_in_two_clicks_or_three(pair, visit):
    page, worst = visit(pair.url), "#doubt-list li:first-child"

    def expect_done(words):
        expect(page.locator("#toast")).to_contain_text(words)

    later = pair.client.split(pair.id, 16)
    assert not pair.is_right()
    page.locator(worst, has_text=f"{later} starts where {pair.id}").locator(".row").click()
    expect_frame(page, 16)
    page.locator(worst).get_by_role("button", name="Merge").click()
    expect_done(f"{later} is now part of {pair.id}")
    assert pair.is_right()

    pair.client.swap(pair.id, pair.other, 12)
    assert not pair.is_right()
    page.locator(worst).get_by_role("button", name="Swap", exact=True).click()
    expect_done("swap ids from frame 12")
    assert pair.is_right()
    expect(page.locator("#doubt-list li")).to_have_count(0)

    # Without the list.
    page.keyboard.press("Escape")
    page.keyboard.press("Control+z")
    expect_done("Undone: the swap")
    assert not pair.is_right()
    outline = page.locator(f"{OUTLINES}[data-key='{pair.other}']")
    until(lambda: outline.bounding_box()["x"] < on_screen(page, red_at(12))[0], step_s=0.1)
    click(page, red_at(12))
    page.keyboard.press("w")
    click(page, YELLOW_AT)
    expect_done("swap ids from frame 12")
    assert pair.is_right()

    page.locator("#object-actions").get_by_text("Split").click()
    expect_done(f"Object {pair.other} is")
    assert not pair.is_right()
    page.locator("#object-actions").get_by_text("Merge").click()
    page.locator(f".lane[data-key='{pair.other}'] .name").click()
    expect_done(f"is now part of {pair.other}")
    assert pair.is_right()


def test_the_keys_step_and_play_by_the_files_own_indices(tracked, visit):
    page = visit(tracked.url)
    expect_frame(page, 4)
    expect(page.locator("#last-frame")).to_have_text("of 28")
    expect(page.locator(".lane")).to_have_count(1)
    for key, index in [("ArrowRight", 6), ("End", 28), ("ArrowLeft", 26), ("m", 4)]:
        page.keyboard.press(key)
        expect_frame(page, index)
    track = page.locator(".lane")
    track.click(position={"x": track.bounding_box()["width"] / 2, "y": 5})
    expect_frame(page, 16)
    page.keyboard.press("Home")
    expect_frame(page, 4)

    began = page.evaluate("performance.now()")
    page.keyboard.press("Space")
    expect_frame(page, 28)
    assert page.evaluate("performance.now()") - began > 1000 * 24 / 25
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_playing_waits_for_the_tracker_while_its_status_does_not_come(empty, visit):
    page, link = visit("about:blank"), SimpleNamespace(is_slow=False)
    relay(page, lambda ask, result: {} if ask == "status" and link.is_slow else result)
    page.goto(empty.url)
    drag(page, *corners(box_around(red_at(4))))
    link.is_slow = True
    expect(page.locator("#state")).to_have_text("Tracker down")
    empty.client.pause()
    try:
        apply(page)
        page.keyboard.press("Space")
        page.wait_for_timeout(400)  # Time for five frames.
        assert page.locator("#stage").get_attribute("data-frame") == "4"
    finally:
        empty.client.play()
    expect_frame(page, 28)
    assert page.locator(OUTLINES).count() == 1


def test_a_line_drawn_late_counts_from_the_first_frame(tracked, visit):
    page = visit(tracked.url)
    go_to(page, 28)
    choose(page, "Line")
    drag(page, (180, 260), (180, 10))
    apply(page)
    expect(page.locator("#zone-list .totals")).to_have_text("left 0, right 1")

    finish(tracked)
    (event,) = map(json.loads, (tracked.out / "events.jsonl").read_text().splitlines())
    page.get_by_role("button", name="crossed line 1").click()
    expect_frame(page, event["frame"])


def test_the_scale_and_the_ground_are_clicked_and_saved_for_other_videos(tracked, visit):
    name, triangle = 'a "bay"\x7f', [[10, 10], [90, 10], [90, 90]]
    tracked.client.set_zones([{"name": name, "polygon": triangle}], ignore=[{"polygon": triangle}])
    page, grid = visit(tracked.url), "[data-layer=grid]"

    def position_on_frame_20():
        finish(tracked)
        return records_in(tracked.out)[FRAMES.index(20)]["objects"][0].get("ground")

    choose(page, "Scale")
    for end in [(40, 200), (440, 200)]:
        click(page, end)
    page.get_by_label("Length in metres").fill("2")
    expect(page.locator("#hint")).to_contain_text("Each square is 0.2 m")
    apply(page)
    assert position_on_frame_20() == pytest.approx(np.divide(red_at(20), 200), abs=0.01)

    choose(page, "Ground")
    expect(page.locator(grid)).to_have_attribute("d", "")
    for corner in [(20, 236), (420, 236), (400, 100), (420, 36), (20, 36)]:
        click(page, corner)
        if corner == (400, 100):
            press(page, "Remove corner")
    page.get_by_label("1 to 2").fill("40")
    page.get_by_label("2 to 3").fill("20")
    page.get_by_label("y of point 4").fill("0")
    expect(page.locator("#hint")).to_contain_text("Two points have the same position")
    press(page, "Undo")
    apply(page)
    expect(page.locator("#units")).to_have_text("By the ground, from 4 points.")
    expect(page.locator(grid)).not_to_have_attribute("d", "")
    assert position_on_frame_20() == pytest.approx((20, 10), abs=0.3)  # Its lowest point.

    with page.expect_download() as download:
        press(page, "Save for --zones")
    wanted = tracked.client.zones() | {"ground": tracked.client.ground()["ground"]}
    assert load_zones(download.value.path()) | {"lines": []} == wanted

    press(page, "Undo")
    expect(page.locator("#units")).to_have_text("By the scale, from 2 m.")
    press(page, "Back to pixels")
    expect(page.locator(grid)).to_have_attribute("d", "")
    assert position_on_frame_20() is None


def test_the_results_are_downloaded(tracked, visit):
    page, got = visit(tracked.url), {}
    expect(page.locator("#folder")).to_have_text(str(tracked.out))
    press(page, "Download…")
    for kind in ("overlay", "masks", "cutout", "objects", "report"):
        with page.expect_download() as download:
            page.locator(f"#download-list [data-key={kind}]").click()
        got[kind] = io.BytesIO(download.value.path().read_bytes())

    assert sum(1 for _ in av.open(got["overlay"]).decode(video=0)) == len(FRAMES)
    masks = zipfile.ZipFile(got["masks"])
    assert masks.namelist() == [f"masks/{index:05}.png" for index in FRAMES]
    assert masks.read("masks/00010.png") == (tracked.out / "masks/00010.png").read_bytes()
    cutout = np.array(
        Image.open(io.BytesIO(zipfile.ZipFile(got["cutout"]).read("cutout/00010.png")))
    )
    assert np.array_equal(cutout[..., 3] > 0, saved(tracked, 10) > 0)
    (row,) = csv.DictReader(io.TextIOWrapper(got["objects"]))
    assert int(row["id"]) == tracked.id
    assert b"<svg" in got["report"].read()

    page.locator("#download-list [data-key=counts]").click()
    expect(page.locator("#download-list [data-state=failed]")).to_contain_text("zone")


def fetch(graph, route, **query):
    try:
        with urlopen(f"{graph.home}{route}?{urlencode({'token': TOKEN} | query)}") as response:
            assert response.headers["Cross-Origin-Resource-Policy"] == "same-origin"
            return response.read()
    except HTTPError as refusal:
        return refusal.code


def test_nothing_outside_the_result_folder_is_served(tracked, tmp_path):
    out, outside = tracked.out, tmp_path / "private.jpg"
    outside.write_bytes(b"private")
    links = [out / name for name in ("snapshots/00001-9.jpg", "export/mot.txt", "masks/99999.png")]
    for link in links:
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(outside)
    (out / "snapshots/00002-9.jpg").write_bytes(b"public")
    try:
        assert fetch(tracked, "snapshot", path="snapshots/00002-9.jpg") == b"public"
        assert fetch(tracked, "snapshot", path="snapshots/00002-9.jpg", token="") == 401
        up = os.path.relpath(outside, out / "snapshots")
        for path in ["snapshots/00001-9.jpg", f"snapshots/{up}", str(outside), "tracks.jsonl"]:
            assert fetch(tracked, "snapshot", path=path) == 404
        for kind in ["mot", ".state", f"../{up}", str(outside), ""]:
            assert fetch(tracked, "download", kind=kind) == 404
        masks = zipfile.ZipFile(io.BytesIO(fetch(tracked, "download", kind="masks")))
        assert len(masks.namelist()) == len(FRAMES)
    finally:
        for path in [*links, out / "snapshots/00002-9.jpg"]:
            path.unlink()


def test_in_a_reopened_folder_labels_stay_text_and_a_key_finds_the_doubtful_frame(tmp_path, visit):
    label, boxes, out = "<i>ball</i>", tmp_path / "boxes.csv", tmp_path / "out"
    images = [picture(LEFT if index < 8 else None) for index in range(12)]
    rows = [",".join(map(str, [n, -1, *box_around(LEFT), 0.9, label])) for n in range(1, 9)]
    boxes.write_text("\n".join(["frame,id,left,top,width,height,score,class", *rows]))
    clip = write_video(tmp_path / "clip.mp4", images)
    with Running(out, "track", clip, "--detections", boxes, "--out", out, "--in-process") as run:
        run.finish()
    with Running(out, "edit", out, "--view-port", 0, "--in-process") as run:
        page = visit(page_address(run))
        go_to(page, 6)
        for selector in ("#objects .label", "#stage .tag", ".lane .name"):
            expect(page.locator(selector)).to_contain_text(label)
        page.keyboard.press("n")
        expect_frame(page, 8)


def test_a_run_is_followed_and_an_interruption_does_not_read_as_finished(tmp_path, visit):
    scene, out = write_scene(tmp_path, 20_000, (256, 144)), tmp_path / "out"
    options = ["--out", out, "--no-masks", "--no-overlay", *VIEW]
    page, stalled, asked, images = visit("about:blank"), visit("about:blank"), [], []
    # As in a hidden tab, which is never asked to draw.
    stalled.add_init_script("window.requestAnimationFrame = () => {}")

    def listen(socket):
        socket.on("framesent", lambda text: asked.append(json.loads(text)))
        socket.on("framereceived", lambda got: isinstance(got, bytes) and images.append(got))

    def pictures_sent():
        """Those of the run, and not the one frame that the page opens on."""
        ids = {each["id"] for each in asked if each["ask"] == "picture"}
        return sum(int(image.partition(b"\n")[0]) in ids for image in images)

    stalled.on("websocket", listen)
    with Running(out, "track", *scene.arguments(), *options) as run:
        run.wait_for_records()
        for each in (stalled, page):
            each.goto(page_address(run))
        stage, shown = page.locator("#stage[data-frame]"), set()
        until(lambda: shown.add(stage.get_attribute("data-frame")) or len(shown) > 5, step_s=0.1)
        assert pictures_sent() <= 1
        stalled.close()

        run.send_all(signal.SIGINT)
        expect(page.locator("#state")).to_have_text("Interrupted")
        expect(page.locator("#notice")).to_contain_text("of 19999")
        run.finish(1)
        assert run.stderr.strip().splitlines()[-1].startswith("contourflow: interrupted")
        assert "asyncio" not in run.stderr and "Task" not in run.stderr
