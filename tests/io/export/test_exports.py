import csv
import io
import json
import math
import shutil
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco
from pycocotools.coco import COCO

from contourflow.cli.export import export, report
from contourflow.errors import InputError
from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.writer import ResultWriter
from contourflow.io.rle import decode_runs, encode_runs
from contourflow.zones import Line, Zone, update_zones
from tests.support.cameras import MjpegFeed, self_signed
from tests.support.media import clip, difference, numbered
from tests.support.processes import records_in
from tests.support.requirements import require_program
from tests.support.results import X, Y, call, disc, result, write
from tests.support.stored_runs import BAY, ENTER, LEAVE, square, stored_run

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
FRAMES = range(2, 14, 2)
FORMULA, MARKUP = "=SUM(A1)", '<b>"bold"</b><script>document.title=1</script>'
RING = disc(130, 30, 20) & ~disc(130, 30, 10)


def ellipse(index):
    """Semi-axes 24 and 8, dipping 30° to the right, and moving 5 px a frame."""
    x, y, turn = X - 20 - 5 * index, Y - 70, math.radians(30)
    along, across = x * math.cos(turn) + y * math.sin(turn), y * math.cos(turn) - x * math.sin(turn)
    return np.hypot(along / 24, across / 8) < 1


def scene(index):
    return {1: ellipse(index), 2: None if index == 6 else RING}


def record_run(folder, source, **spec):
    zones = [Zone(name=FORMULA, polygon=[0, 55, 40, 55, 40, 96, 0, 96])]
    lines = [Line(name=MARKUP, points=[55, 96, 55, 40])]
    state = None
    with ResultWriter(
        OutputSpec(folder=folder, **spec), str(source), places=zones + lines
    ) as writer:
        for index in FRAMES:
            made = result(index, scene(index))
            state, events = update_zones(zones, lines, state, made.record())
            writer.write(made, made.record() | {"events": events})
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "<b>"
    folder.mkdir()
    for index in range(14):
        Image.fromarray(numbered(index)[..., ::-1]).save(folder / f"shot{index}.png")
    return folder


@pytest.fixture
def run(tmp_path, source):
    return record_run(tmp_path / "run", source)


def exported(folder, form, *options):
    return Path(call(export, folder, "--format", form, *options).strip())


def test_csv_measures_match_the_geometry(run):
    rows = list(csv.DictReader(io.StringIO(call(export, run, "--format", "csv", "--out", "-"))))
    oval, ring = rows[2], rows[3]

    assert [(int(row["frame"]), int(row["id"])) for row in rows] == [
        (n, at) for n in FRAMES for at in (1, 2)
    ]
    assert float(oval["area"]) == pytest.approx(math.pi * 24 * 8, rel=0.02)
    assert float(oval["orientation"]) == pytest.approx(30, abs=1)
    assert float(oval["speed"]) == pytest.approx(5 * 25)
    assert (float(oval["centroid_x"]), float(oval["centroid_y"])) == (40, 70)
    outer, hole = json.loads((run / "tracks.jsonl").read_text().splitlines()[1])["objects"][1][
        "contours"
    ]
    length = shapely.Polygon(outer, [hole]).length
    assert float(ring["perimeter"]) == pytest.approx(length, abs=0.01)
    assert [rows[5][key] for key in ("status", "area", "speed")] == ["lost", "", ""]
    assert rows[0]["speed"] == rows[7]["speed"] == ""


def test_names_stay_text_in_csv(run):
    rows = list(csv.DictReader(exported(run, "csv").open(encoding="utf-8", newline="")))

    assert (rows[0]["zones"], rows[0]["events"]) == (f"'{FORMULA}", f"enter: {FORMULA}")
    assert rows[-2]["zones"] == ""
    assert any(f"cross to right: {MARKUP}" in row["events"] for row in rows)


@pytest.mark.parametrize("masks", [True, False])
def test_pycocotools_reads_back_the_masks(tmp_path, source, masks):
    data = COCO(exported(record_run(tmp_path, source, masks=masks), "coco"))

    assert [image["file_name"] for image in data.imgs.values()] == [f"shot{n}.png" for n in FRAMES]
    assert len(data.anns) == 11
    for each in data.anns.values():
        wanted = scene(each["image_id"])[each["track_id"]]
        assert np.count_nonzero(data.annToMask(each) != wanted) <= (0 if masks else 4)
        assert coco.toBbox(each["segmentation"]).tolist() == each["bbox"]
        assert coco.area(each["segmentation"]) == each["area"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_run_lengths_equal_those_of_pycocotools(mask):
    size = mask.shape[::-1]
    wanted = coco.encode(np.asfortranarray(mask.astype(np.uint8)))["counts"].decode()

    assert encode_runs(mask, (0, 0), size) == wanted
    assert np.array_equal(decode_runs(wanted, size), mask)


def test_mot_counts_from_one_and_leaves_out_the_lost(run):
    rows = np.loadtxt(exported(run, "mot"), delimiter=",")
    assert rows[1].tolist() == [3, 2, 111, 11, 40, 40, 0.9, 1, 1, -1]
    assert rows[rows[:, 1] == 2, 0].tolist() == [3, 5, 9, 11, 13]


def test_labels_full_boxes_and_ground_reach_the_exports(run):
    added = {"full_bbox": [-2.5, 10, 40, 60.25], "velocity": [3, -4], "ground": [1.5, 2.5]}
    added |= {"ground_velocity": [0.3, 0.4], "ground_speed": 0.5, "label": FORMULA + "\né"}
    added |= {"identity": 0.75, "score": 0.6, "stationary": True}
    records = records_in(run)
    for record in records:
        record["objects"][0] |= added
    records[-1]["objects"][1]["label"] = "car"
    (run / "tracks.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))

    header, row, *_ = csv.reader(exported(run, "csv").open(encoding="utf-8", newline=""))
    assert header.index("events") == 16 and header[19] == "label"
    assert row[19] == "'" + added["label"]
    assert list(map(float, row[20:31])) == [3, -4, -2.5, 10, 40, 60.25, 1.5, 2.5, 0.3, 0.4, 0.5]

    rows = np.loadtxt(path := exported(run, "mot"), delimiter=",")
    assert rows[0].tolist() == [3, 1, -1.5, 11, 40, 60.25, 0.9, 1, 1, -1]
    assert path.with_name("mot.labels.txt").read_text() == "object\n"
    assert dict(zip(header[31:], row[31:], strict=True)) == {
        "identity": "0.75", "score": "0.6", "stationary": "1", "hidden": "0",
    }  # fmt: skip

    data = COCO(exported(run, "coco"))
    names = [data.cats[data.anns[at]["category_id"]]["name"] for at in (1, 2, 11)]
    assert names == [added["label"], "object", "car"] and data.anns[1]["ground"] == [1.5, 2.5]

    comment = Image.open(exported(run, "cutout") / "00012.png").info["Comment"]
    assert json.loads(comment) == {"1": added["label"], "2": "car"}


def test_cutouts_hold_the_sources_pixels_and_nothing_else(run, tmp_path):
    whole = np.asarray(Image.open(exported(run, "cutout") / "00008.png"))
    inside = ellipse(8) | RING
    assert np.array_equal(whole[..., 3], 255 * inside)
    assert np.array_equal(whole[..., 2::-1], numbered(8) * inside[..., None])

    folder = exported(run, "cutout", "--crop", "--out", tmp_path / "crops")
    assert len(list(folder.iterdir())) == 11
    assert np.array_equal(
        np.asarray(Image.open(folder / "00008-2.png"))[..., 3], 255 * RING[10:50, 110:150]
    )


def test_a_moved_source_can_be_named(tmp_path, source):
    run = record_run(tmp_path / "run", tmp_path / "gone.mp4")

    with pytest.raises(InputError, match=r"gone\.mp4: .* --source"):
        exported(run, "cutout")
    assert len(list(exported(run, "cutout", "--source", source).iterdir())) == 6
    assert call(report, run, "--out", "-").count("data:image/jpeg") == 7  # From the overlay.


def test_a_url_is_read_again_only_on_request_and_its_certificate_is_checked(tmp_path):
    certificate = self_signed(tmp_path / "server.pem")
    with MjpegFeed(certificate=certificate) as server:
        server.files["/clip.mkv"] = clip(tmp_path / "clip.mkv", 14).read_bytes()
        address = server.address.replace("cam", "clip.mkv")
        run = record_run(tmp_path / "run", address, endless=True, overlay=False)

        with pytest.raises(InputError, match="give it with --source"):
            exported(run, "cutout")
        assert "data:image/jpeg" not in call(report, run, "--out", "-") and not server.requests
        with pytest.raises(InputError, match=r"self-signed.*--ca-file"):
            call(report, run, "--source", address)
        with pytest.raises(InputError, match="is a live feed"):
            exported(run, "cutout", "--source", server.address, "--insecure")

        image = Image.open(exported(run, "cutout", "--ca-file", certificate) / "00008.png")
        assert difference(np.asarray(image)[..., 2::-1][ellipse(8)], numbered(8)[ellipse(8)]) < 5
        assert call(report, run, "--insecure", "--out", "-").count("data:image/jpeg") == 7


def test_an_option_of_another_format_is_refused(run):
    with pytest.raises(InputError, match="--interval goes only with --format counts"):
        exported(run, "csv", "--interval", "1m")


def test_an_export_replaces_nothing_unasked(run, tmp_path, source):
    (mine := tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        exported(run, "csv", "--out", mine)
    for form, out in [("csv", run / "tracks.jsonl"), ("cutout", run / "masks"), ("cutout", source)]:
        with pytest.raises(InputError, match="belongs to the run"):
            exported(run, form, "--out", out, "--overwrite")

    assert mine.read_text() == "mine"
    assert exported(run, "csv", "--out", mine, "--overwrite").read_text().startswith("frame,time")


def test_torn_damaged_and_newer_results(run):
    log = run / "tracks.jsonl"
    log.write_bytes(log.read_bytes()[:-9])
    assert len(exported(run, "mot").read_text().splitlines()) == 9

    log.write_bytes(log.read_bytes().replace(b'"frame":4', b'"frame":"x"'))
    with pytest.raises(InputError, match=r"tracks\.jsonl: line 2: frame"):
        exported(run, "csv")
    assert not (run / "export/tracks.csv").exists()

    (run / "summary.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="format is 2, but this release reads 1"):
        exported(run, "csv")
    with pytest.raises(InputError, match="not a result folder"):
        exported(run / "masks", "csv")


def test_results_of_format_1_still_open(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "format-1", tmp_path / "run")

    assert len(COCO(exported(run, "coco")).anns) == 3
    assert "enter: door" in exported(run, "csv").read_text()
    assert "zone,door,,enter,,1,3" in exported(run, "counts").read_text()
    assert np.loadtxt(exported(run, "mot"), delimiter=",")[:, 7].tolist() == [1] * 3
    assert COCO(exported(run, "coco")).cats[1]["name"] == "object"
    assert call(report, run, "--out", "-").count("data:image/jpeg") == 4


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium")).new_page()


def test_the_report_of_a_crowd_in_a_browser(tmp_path, page):
    """Each object takes a lane of its own downwards, and then waits in the bay for 2 s."""
    gate = {"name": "gate", "points": [[0, 50], [400, 50]]}
    gate["directions"] = {"left": "up", "right": MARKUP}
    records = []
    for frame in range(90):
        ids = range(max(frame - 3, 1), min(frame, 80) + 1)
        objects = [square(at, 5 * at - 5, min(20 + 60 * (frame - at), 80), MARKUP) for at in ids]
        kinds = {1: [{"type": "cross", "line": "gate", "to": "right"}, ENTER], 3: [LEAVE]}
        events = [e | {"id": at, "label": MARKUP} for at in ids for e in kinds.get(frame - at, [])]
        records.append((frame, objects, events))
    page.goto(Path(call(report, stored_run(tmp_path, records, [BAY, gate])).strip()).as_uri())

    colours = page.eval_on_selector_all(
        "#trajectories .object path", "all => all.map(path => path.getAttribute('stroke'))"
    )
    assert len(set(colours)) == page.locator("#objects tr[id]").count() == 80
    assert MARKUP in page.inner_text("#object-80") and page.locator("b, script").count() == 0
    up, down = page.locator("#trajectories .direction").all()
    assert (up.text_content().strip(), down.text_content().strip()) == ("up 0", f"{MARKUP} 80")
    tops = [each.locator("polygon").bounding_box()["y"] for each in (up, down)]
    assert tops[0] < tops[1]
    bars = page.locator("#counts figure").first.locator("rect title").all_text_contents()
    assert sum(int(text.split(": ")[1].split()[0]) for text in bars) == 80
    stays = page.locator("#stays td").all_inner_texts()
    assert stays == ["bay", MARKUP, "80", "2 s", "2 s", "2 s", "0"]
    with urlopen(page.get_attribute("#heat image", "href")) as heat:
        brightness = np.asarray(Image.open(heat).convert("L")).sum(axis=1)
    assert 100 * brightness.argmax() / len(brightness) == pytest.approx(84, abs=2)  # Their feet.


def test_the_report_and_a_killed_runs_overlay_in_a_browser(run, tmp_path, page):
    write(killed := tmp_path / "killed", range(30), close=False)
    write(killed, range(25, 60), close=False)
    (killed / "page.html").write_text("<video muted src='overlay.mp4'></video>")
    played = """async () => {
        const video = document.querySelector("video");
        video.playbackRate = 8;
        await video.play();
        await new Promise((done, fail) => { video.onended = done; video.onerror = fail; });
        return [video.videoWidth, video.currentTime];
    }"""
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address := Path(call(report, run).strip()).as_uri())

    assert page.inner_text("h1") == "<b>"
    assert page.locator("b, script").count() == 0
    assert MARKUP in page.inner_text("#events") and FORMULA in page.inner_text("#counts")
    assert page.locator("#frames figure").count() == 6
    assert page.locator("#charts path").count() == 4
    way = page.locator("#trajectories path[stroke='#19e3c0']")
    assert way.evaluate("path => path.getTotalLength()") == pytest.approx(50, abs=0.1)
    assert [url for url in fetched if not url.startswith("data:")] == [address]

    page.goto((killed / "page.html").as_uri())
    assert page.evaluate(played) == [160, pytest.approx(49 / 25, abs=0.05)]
