"""The review page in Chromium. No graph runs: two cameras are down, and one was removed."""

import csv
import os
from datetime import datetime
from functools import partial
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from contourflow.io.output.growth import Growth
from contourflow.io.output.object_log import portrait_in
from tests.support.browser import PHONE, page_address, press
from tests.support.history import Seen, camera_writer, tracked, write_history
from tests.support.launch import write_launch
from tests.support.processes import PATIENCE_S, Running, until
from tests.support.recordings import decoded, passing_disc, record_clip, write_camera_video

TOKEN = "a-token-for-review"
BROWSER = {"timezone_id": "Asia/Tokyo", "locale": "en-GB"}
MIDNIGHT = datetime(2025, 3, 14, tzinfo=ZoneInfo("Asia/Tokyo")).timestamp()
HOUR, SIZE, FPS, FRAMES = 3600, (192, 108), 10, 32
ODD = "=<b>pond</b>"
# Whether the middles of the red disc in the video and of the outline are both at x.
IN_STEP = """(x) => {
  const [video, outline] = ["video", "#clip-outlines path"].map((q) => document.querySelector(q));
  const copy = new OffscreenCanvas(192, 108).getContext("2d");
  copy.drawImage(video, 0, 0, 192, 108);
  const row = copy.getImageData(0, 54, 192, 1).data;
  const reds = [...Array(192).keys()].filter((at) => row[4 * at] > 170 && row[4 * at + 1] < 90);
  return Math.abs((reds[0] + reds.at(-1)) / 2 - x) < 1.4 && outline?.getBBox().x + 18 === x;
}"""


def record_disc(folder, video, start):
    """The disc passes as object 7, and after an outage of an hour the scene is empty."""
    with camera_writer(folder) as writer:
        for index, time in enumerate(record_clip(folder, video, start)):
            record = {"frame": index, "time": time, "size": SIZE}
            record["objects"] = [tracked(7, (12 + 3 * index, 36, 36, 36), "ball")]
            writer.add(record, SIZE, None, {}, partial(portrait_in, passing_disc(index, SIZE)))
        writer.add({"frame": FRAMES, "time": start + HOUR, "objects": []}, SIZE, None, {})
    growth = Growth(folder, 2**30, None)
    growth.add(0, 0)
    growth.add(20_000, 10)
    growth.save()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, videos = tmp_path_factory.mktemp("review"), {}
    for name, codec, hour in (("door", "h264", 3), ("yard", "hevc", 22)):
        videos[name] = write_camera_video(folder / f"{name}.mkv", codec, [SIZE], FRAMES, FPS)
        record_disc(folder / "out" / name, videos[name], MIDNIGHT + hour * HOUR)
    people = [Seen(at, MIDNIGHT + 600 * at, MIDNIGHT + 600 * at + 20) for at in range(1, 101)]
    others = [Seen(200, MIDNIGHT + HOUR, MIDNIGHT + 9 * HOUR, "@car", (ODD,))]
    write_history(folder / "out/shed", people + others, [(MIDNIGHT, MIDNIGHT + 17 * HOUR)], [ODD])
    streams = {name: {"source": f"zmq+ipc://{folder}/{name}"} for name in ("door", "yard", "new")}
    launch = write_launch(folder, streams, view={"port": 0, "token": TOKEN})
    (temporary := folder / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    with Running(folder / "out", "node", "view", launch, env=environment) as run:
        home = page_address(run)
        yield SimpleNamespace(home=home, url=f"{home}review?token={TOKEN}", videos=videos)
        run.popen.terminate()
        assert (run.popen.wait(PATIENCE_S), run.stderr) == (0, "")
        assert not list(temporary.glob("*/*.mp4"))


def fetch(site, path, **headers):
    try:
        with urlopen(Request(site.home + path, headers=headers)) as answer:
            return answer.status, answer.read()
    except HTTPError as refusal:
        return refusal.code, refusal.read()


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return started.value


def test_an_operator_finds_what_happened(site, visit):
    page = visit(site.url, **BROWSER)
    cards, total = page.locator(".sighting"), page.locator("#total")
    expect(total).to_have_text("103 objects")  # Of the last day on which a camera ran.
    assert page.url == f"{site.home}review?day=2025-03-14"
    expect(cards.first).to_have_text("3 s ball22:00:00yard")
    expect(cards.first.locator("img")).to_have_class("loaded")
    expect(page.get_by_role("alert")).to_contain_text("new: it has stored nothing")
    expect(page.locator("#storage")).to_contain_text("days of video fit")
    cards.nth(59).scroll_into_view_if_needed()
    expect(cards).to_have_count(103)

    page.locator("#bars g").nth(3).click()
    expect(total).to_have_text("7 objects")
    expect(page.locator("#sightings h2")).to_have_text(["Fri 14 Mar · 3:00", "There already"])
    expect(cards.locator(".label")).to_have_text([*6 * ["person"], "ball", "@car"])
    page.get_by_label("Camera", exact=True).select_option("door")
    expect(cards.locator(".camera")).to_have_text(["door"])
    page.go_back()
    page.get_by_label("Zone").select_option(ODD)
    expect(cards.locator(".zones")).to_have_text([ODD])

    page.get_by_label("From").fill("00:30")
    expect(total).to_have_text("1 object")
    counts = download(page, "Download the counts")
    rows = list(csv.DictReader(counts.path().read_text().splitlines()))
    assert [list(row.values())[3:7] for row in rows if row["count"] != "0"] == [
        ["2025-03-14 01:00:00+09:00", "'@car", f"'{ODD}", "1"]
    ]
    assert {row["stream"] for row in rows} == {"door", "yard", "shed"}

    page.get_by_label("Label").select_option("ball")
    expect(page.locator("#nothing")).to_contain_text("No object passes the filters")
    page.get_by_label("Zone").select_option("")
    page.get_by_label("Period").select_option("7 days")
    expect(page.locator("#bars g")).to_have_count(7)
    expect(page.locator("#bars g").last).to_have_attribute("data-count", "2")
    page.get_by_role("button", name="yard", exact=True).click()
    expect(total).to_have_text("1 object")
    assert download(page, "Download the counts").suggested_filename == "counts-yard-2025-03-08.csv"


@pytest.mark.parametrize(("camera", "screen"), [("door", {}), ("yard", PHONE)])
def test_an_alerts_link_plays_the_clip_with_its_outlines(site, visit, camera, screen):
    page = visit(f"{site.home}review?stream={camera}&id=7", **BROWSER | screen)
    # The browser may promise more than it can play.
    page.add_init_script("HTMLMediaElement.prototype.canPlayType = () => 'maybe'")
    page.get_by_label("token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("ball 7")
    until(lambda: page.evaluate("document.querySelector('video').currentTime"))
    page.evaluate("document.querySelector('video').pause()")
    for index in (21, 2, 3, 30):
        page.evaluate("(s) => document.querySelector('video').currentTime = s", (index + 0.5) / FPS)
        until(partial(page.evaluate, IN_STEP, 30 + 3 * index))
        # From here on no frame is announced, as happens in Chromium after one seek in 200.
        page.evaluate("document.querySelector('video').requestVideoFrameCallback = () => 0")
    shown = page.locator("video").bounding_box()
    assert page.locator("#clip-outlines").bounding_box() == pytest.approx(shown)
    assert shown["width"] / shown["height"] == pytest.approx(SIZE[0] / SIZE[1], abs=0.02)
    press(page, "Outlines")
    expect(page.locator("#clip-outlines path")).to_be_hidden()

    clip = download(page, "Download the clip")

    assert clip.suggested_filename.startswith(f"{camera}-2025-03-1")
    assert [each[1] for each in decoded(clip.path())] == [
        each[1] for each in decoded(site.videos[camera])
    ]
    press(page, "Close")
    expect(page.locator(".sighting .camera")).to_have_text([camera])
    if screen:
        press(page, "Counts and timeline")
    expect(page.locator("#bars")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_the_timeline_marks_outages_and_plays_a_moment_until_one_signs_out(site, visit):
    page = visit(f"{site.url}&day=2025-03-14&from=02:00&to=06:00", **BROWSER)
    lane = page.get_by_role("img", name="door: 1 object, 1 outage")
    width = lane.bounding_box()["width"]
    lane.hover(position={"x": 0.4 * width, "y": 9})
    expect(page.locator("#pointed")).to_contain_text("Down from 14 Mar, 3:00:03 to")
    lane.click(position={"x": 0.24 * width, "y": 9})
    expect(page.locator("#clip-time")).to_contain_text("3:00:0")
    press(page, "Close")
    page.locator(".sighting").first.click()
    expect(page.locator("#clip-notice")).to_have_text("No video of this time is kept.")
    press(page, "Close")

    press(page, "Sign out")

    expect(page.get_by_label("token")).to_be_visible()
    assert page.request.get(f"{site.home}clip.mp4?stream=door&id=7").status == 401


@pytest.mark.parametrize(
    "path",
    [
        *(f"{name}?stream=door&id=7" for name in ("clip.mp4", "image.jpg", "review/frames")),
        *(f"review/{name}?start=0&end=9" for name in ("objects", "overview", "counts.csv")),
    ],
)
def test_recordings_have_the_same_guards_as_the_rest(site, path):
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    assert fetch(site, path)[0] == 401
    assert fetch(site, path, Authorization="Bearer wrong")[0] == 401
    assert fetch(site, path, Origin="http://site.example", **bearer)[0] == 403
    assert fetch(site, path, **bearer)[0] == 200


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("clip.mp4?stream=door&id=8", 404, "door has no object 8"),
        (f"clip.mp4?stream=door&id={10**30}", 404, "door has no object"),
        ("clip.mp4?stream=door&start=5", 400, "either an object's id, or start and end"),
        ("clip.mp4?stream=door&start=5&end=9000", 400, "600 s at most"),
        ("clip.mp4?stream=shed&id=1", 404, "nothing is recorded"),
        ("image.jpg?stream=../out/door&id=7", 404, "no such camera"),
        ("review/objects?start=9&end=1", 400, "end must be after start"),
        ("review/objects?start=nan&end=1", 400, "start"),
        ("review/overview?start=1&end=9&tz=Mars", 400, "not a time zone"),
    ],
)
def test_a_bad_question_is_told_why(site, path, status, words):
    answer = fetch(site, f"{path}&token={TOKEN}")
    assert answer[0] == status and words in answer[1].decode()
