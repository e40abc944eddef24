"""Summaries and movements, of a generated junction that is seen from above."""

import json
import shutil
import tracemalloc
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest

from contourflow.cli.export import export, report
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.output.layout import OutputSpec, check_output, clear_output
from contourflow.io.output.reader import ResultFolder
from contourflow.io.output.recorder import Recorder
from contourflow.io.output.writer import ResultWriter
from contourflow.results import FrameResult, TrackedObject
from contourflow.zones import Zone, check_ground, check_zone_set
from contourflow.zones.scene import CameraScene
from tests.io.export.test_events_in_exports import cells, rows
from tests.io.export.test_exports import exported, page, record_run, scene, source  # noqa: F401
from tests.support.results import call
from tests.support.stored_runs import BAY, ENTER, LEAVE, square, stored_run

ARMS = {"north": (0, -1), "=east": (1, 0), "south": (0, 1), "west": (-1, 0)}
LINES = [
    {
        "name": name,
        "points": [
            100 + 60 * x - 20 * y,
            100 + 60 * y + 20 * x,
            100 + 60 * x + 20 * y,
            100 + 60 * y - 20 * x,
        ],
    }
    for name, (x, y) in ARMS.items()
]
MIDDLE = {"name": "middle", "polygon": [70, 70, 130, 70, 130, 130, 70, 130]}
SCALE = {"pixels": [[0, 0], [30, 40]], "metres": 5}
_rng = np.random.default_rng(0)
# By id: the arms, the label, and pixels a frame. One sets off every 0.4 s.
CARS = {
    at: (*_rng.choice(list(ARMS), 2, replace=False).tolist(), ["car", "bus"][at % 2], 3 + at % 4)
    for at in range(1, 13)
}
FRAMES = 110


def junction(index):
    image, objects = np.zeros((200, 200, 3), np.uint8), []
    for at, (origin, destination, label, speed) in CARS.items():
        if abs(along := speed * (index - 4 * at) - 90) <= 90:
            x, y = np.multiply(ARMS[origin if along < 0 else destination], abs(along)) + 100
            box = (int(x) - 4, int(y) - 4, 8, 8)
            geometry = {"bbox": box, "centroid": (float(x), float(y)), "area": 64, "label": label}
            geometry |= {"patch": np.ones((8, 8), bool), "frame_size": (200, 200)}
            objects.append(TrackedObject(at, "tracked", 1.0, **geometry))
            image[y - 4 : y + 4, x - 4 : x + 4] = 20 * at
    return FrameResult(Frame(index, index / 10, image), objects)


def record(folder, frames=range(FRAMES), close=True, states=None, **spec):
    writer = ResultWriter(OutputSpec(folder=folder, overlay=False, masks=False, **spec))
    states = [] if states is None else states
    recorder = Recorder(writer, states[-1] if states else None, check_ground(None, scale=SCALE))
    for index in frames:
        recorder.add(made := junction(index), made.record(), check_zone_set([MIDDLE], LINES))
        if index % 25 == 0:
            writer.sync()
    states.append(recorder.state)
    if close:
        writer.close()
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return record(tmp_path_factory.mktemp("runs") / "monday")


def table(folder):
    return [
        {k: v for k, v in row.items() if k not in ("stream", "image")}
        for row in rows(folder, "objects")
    ]


def test_each_object_has_a_row_in_true_units(run):
    found = rows(run, "objects", "--speed-unit", "km/h")

    assert [int(row["id"]) for row in found] == list(CARS)
    for row, (at, (origin, destination, label, speed)) in zip(found, CARS.items(), strict=True):
        names = [row[key].lstrip("'") for key in ("stream", "label", "first_line", "last_line")]
        assert names == ["monday", label, origin, destination] and "=" not in row["last_line"][0]
        assert (row["first_direction"], row["last_direction"]) == ("left", "right")
        assert float(row["start"]) == pytest.approx(0.4 * at)
        assert float(row["end"]) == pytest.approx(0.4 * at + 18 / speed)
        assert float(row["distance"]) == pytest.approx(18, 0.01)
        for key in ("mean_speed", "top_speed"):
            assert float(row[key]) == pytest.approx(3.6 * speed, 0.01)
        assert float(row["seconds_middle"]) == pytest.approx(6 / speed, abs=0.15)
        assert (row["entries_middle"], row["distance_unit"]) == ("1", "m")
        x, y = np.multiply(ARMS[origin], 90) + 100
        wanted = junction(4 * at).frame.image[y - 6 : y + 5, x - 6 : x + 5].astype(int)
        assert np.abs(cv2.imread(row["image"]) - wanted).mean() < 5 < wanted.mean()


def test_movements_equal_the_ground_truth(run):
    wanted = Counter(
        (2 * int((0.4 * at + 3.1 / speed) // 2), *names) for at, (*names, speed) in CARS.items()
    )
    found = rows(run, "movements", "--interval", "2s")
    assert wanted == {
        (int(row["start"]), row["from"].lstrip("'"), row["to"].lstrip("'"), row["label"]): int(
            row["count"]
        )
        for row in found
    }


@pytest.mark.parametrize("cap", [{}, {"endless": True, "max_mb": 0.06}], ids=["file", "capped"])
def test_summaries_outlast_kills_stops_and_the_cap(run, tmp_path, cap):
    options = cap | {"states": []}
    record(tmp_path, range(40), close=False, **options)
    assert [row["id"] for row in table(tmp_path)] == [str(at) for at in range(1, 10)]
    record(tmp_path, range(35, 70), **options)
    record(tmp_path, range(70, FRAMES), **options)

    assert ResultFolder(tmp_path).has_deleted_records == bool(cap)
    stored = [json.loads(line) for line in (tmp_path / "objects.jsonl").read_text().splitlines()]
    assert sorted(each["id"] for each in stored) == list(CARS)
    assert table(tmp_path) == table(run)


@pytest.mark.parametrize("removed", ["objects*", "objects.jsonl", "objects.json"])
def test_a_folder_without_summaries_gives_the_same_and_gets_them_back(run, tmp_path, removed):
    old = shutil.copytree(run, tmp_path / "old", ignore=shutil.ignore_patterns(removed))
    assert table(old) == table(run)

    record(old, [])
    assert (old / "objects.jsonl").read_bytes() == (run / "objects.jsonl").read_bytes()
    first, _ = rows(Path(__file__).parents[1] / "format-1", "objects")
    assert (first["entries_door"], first["distance_unit"]) == ("1", "px")


def test_an_object_that_comes_back_has_one_row(tmp_path):
    events = {0: [ENTER], 3: [LEAVE], 5: [ENTER]}
    objects = [[] if n in (3, 4) else [square(1, 9 + 10 * n, 80)] for n in range(8)]
    run = stored_run(tmp_path, [(n, objects[n], events.get(n, [])) for n in range(8)], [BAY])

    (row,) = rows(run, "objects")
    keys = ("start", "end", "distance", "mean_speed", "seconds_bay", "entries_bay")
    assert [float(row[key]) for key in keys] == [0, 7, 40, 10, 5, 2]
    with pytest.raises(InputError, match=r"need a \[ground\]"):
        rows(run, "objects", "--speed-unit", "mph")


def test_the_time_in_a_zone_is_exact_for_one_that_lingers_on_its_edge(tmp_path):
    heights = (
        70 + 2.5 * np.sin(np.arange(300) / 4) + np.interp(range(300), (0, 150, 300), (-5, 9, -5))
    )
    arena, state, records = CameraScene([Zone(**BAY, anchor="centre")], None, (400, 100)), {}, []
    for n, y in enumerate(heights.tolist()):
        mouse = square(1, 50, y - 2) | {"bbox": [40, round(y) - 10, 24, 20], "area": 480}
        state, made = arena.apply(
            state, {"frame": n, "time": n / 30, "size": [400, 100], "objects": [mouse]}
        )
        records.append((made["time"], made["objects"], made["events"]))

    (row,) = rows(stored_run(tmp_path, records, [BAY]), "objects")
    assert float(row["seconds_bay"]) == pytest.approx((heights > 70).sum() / 30, abs=0.002)
    assert row["entries_bay"] == "1"


def test_memory_does_not_grow_with_the_objects(tmp_path):
    peaks = []
    for count in (10, 300, 3000):  # The first loads what is needed.
        events = [[each | {"id": n + 1} for each in (ENTER, LEAVE, ENTER)] for n in range(count)]
        stored_run(tmp_path, [(n, [square(n + 1, 9, 80)], events[n]) for n in range(count)], [BAY])
        tracemalloc.start()
        tables = [exported(tmp_path, form) for form in ("objects", "movements")]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(tables[0].read_text().splitlines()) == count + 1

    assert peaks[2] < 1.2 * peaks[1]


def test_a_parent_folder_gives_one_table_and_one_report(run, tmp_path, page):  # noqa: F811
    for name in ("day10", "day9"):
        shutil.copytree(run, tmp_path / name)

    for form in ("objects", "movements", "counts", "csv"):
        streams = [row["stream"] for row in rows(tmp_path, form)]
        assert streams == [name for name in ("day9", "day10") for _ in rows(run, form)]
    assert len(call(export, tmp_path, "--format", "mot").splitlines()) == 2

    page.goto(Path(call(report, tmp_path, "--speed-unit", "mph").strip()).as_uri())
    speeds = [2.23694 * speed for *_, speed in CARS.values()]
    assert page.locator("#streams tr").last.inner_text().split()[-2:] == [
        f"{np.percentile(speeds, 85):.1f}", "mph",
    ]  # fmt: skip
    pairs, names = Counter(each[:2] for each in CARS.values()), sorted(ARMS)
    matrix = cells(page.locator("#s1-movements table").first.inner_html())
    assert np.reshape(matrix, (4, 5))[:, :4].astype(int).tolist() == [
        [pairs[origin, destination] for destination in names] for origin in names
    ]
    page.set_viewport_size({"width": 700, "height": 990})  # A4, within its margins.
    page.emulate_media(media="print")
    is_cut = "e => e.scrollHeight > e.clientHeight || e.scrollWidth > e.clientWidth"
    assert page.eval_on_selector_all(".scroll", f"all => all.filter({is_cut}).length") == 0


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_supervision_reads_the_data_sets(tmp_path, source, form):  # noqa: F811
    sv = pytest.importorskip("supervision")
    run = record_run(tmp_path / "run", source)
    options = ["--images"] * (form == "coco")
    exported(run, form, "--every", 2, *options)
    folder, frames = exported(run, form, "--every", 1, *options), {}

    for split in ("train", "val"):
        images = str(folder / "images" / split)
        if form == "yolo":
            paths = images, str(folder / "labels" / split), str(folder / "data.yaml")
            data = sv.DetectionDataset.from_yolo(*paths)
        else:
            data = sv.DetectionDataset.from_coco(images, str(folder / f"{split}.json"), True)
        assert data.classes == ["object"]
        for path, image, found in data:
            frames[index := int(Path(path).stem[-5:])] = split
            assert np.array_equal(found.mask, list(scene(index).values()))
            assert (
                np.abs(image - cv2.imread(str(source / f"shot{index}.png")).astype(int)).mean() < 3
            )
    assert frames == {2: "train", 4: "train", 8: "train", 10: "train", 12: "val"}  # 6 has a loss.

    check_output(OutputSpec(folder=run), overwrite=True)
    clear_output(OutputSpec(folder=run))
    assert [path.name for path in run.iterdir() if path.is_file() or path.name == "export"] == []
