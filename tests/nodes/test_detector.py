"""When the detector runs, and the user's own detections."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from contourflow import InputError, Tracker
from contourflow.frames import Frame
from contourflow.io.prompts.detections import DetectionFile
from contourflow.models.detection import FoundBoxes
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.executors.local import LocalStages
from contourflow.pipeline.graph import OPTIONS, Graph, NodeSpec
from contourflow.settings import make_settings
from contourflow.tracking.commands import make_detections
from contourflow.tracking.types import StreamOptions
from tests.support.yard import FLOOR, RED

SIZE = (1280, 720)
FRAME = Frame(3, 0.5, np.zeros((90, 160, 3), np.uint8))


def find_white(image, _):
    rows, columns = np.nonzero(image[..., 0] > 200)
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    return FoundBoxes(np.array([box], np.float32), np.ones(1, np.float32), ("square",))


def detect(positions, monkeypatch, fps=25, changes=None):
    """The boxes by frame, for a white square in noise."""
    detector = SimpleNamespace(detect=find_white)
    monkeypatch.setattr("contourflow.nodes.detector.open_detector", lambda *_: detector)
    node = NodeSpec("contourflow.nodes.detector:DetectorStage", {"options": (OPTIONS,)})
    options, settings = StreamOptions(classes=("all",)), make_settings(changes=changes)
    engine = Engine(Graph({"detector": node}, "capture.commands"), settings, options=options)
    stages, loop, found = LocalStages(engine.stages, options), LoopState(), {}
    noise = np.random.default_rng(0).integers(60, 90, (2, *SIZE[::-1], 3), np.uint8)

    def call(name, inputs):
        outputs, cpu_s = stages(name, inputs)
        found[outputs["detections"].index] = outputs["detections"].boxes[0]
        return outputs, cpu_s

    for index, x in enumerate(positions):
        image = noise[index % 2].copy()
        image[300:360, x : x + 40] = 255
        loop = engine.step(loop, Frame(index, index / fps, image), call).loop
    return found


def test_it_rests_on_a_still_scene_and_wakes_on_the_first_motion(monkeypatch):
    found = detect([100] * 41 + [112, 124, 136], monkeypatch)

    assert list(found) == [0, 5, 10, 15, 41]
    assert found[41] == pytest.approx([112, 300, 40, 60], abs=2)


@pytest.mark.parametrize(("fps", "every", "step"), [(60, 5, 5), (25, 2, 2), (4, 5, 1)])
def test_on_a_file_it_runs_by_time_or_every_few_frames(monkeypatch, fps, every, step):
    found = detect(range(100, 220, 10), monkeypatch, fps, {"detect.every": every})

    assert list(found) == list(range(0, 12, step))


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("1,-1,11,11,20,30,0.9,-1,-1,-1", None),
        ("1,-1,11,11,20,30,0.9,4,12,0", None),
        ("1,-1,11,11,20,30,0.9,2,-1,-1", "2"),
        ("1,-1,11,11,20,30,0.9,2,0.8", "2"),
        ("1,-1,11,11,20,30,0.9,traffic light", "traffic light"),
        ("Class;frame;x;y;w;h;score\nvélo;1;11;11;20;30;0,9", "vélo"),
        ("frame,x,y,w,h,class_id,class_name\n1,11,11,20,30,0,person", "person"),
    ],
)
def test_a_files_class_column_is_told_from_a_position(tmp_path, text, label):
    (tmp_path / "boxes.txt").write_text(text, encoding="utf-8")

    found = DetectionFile(tmp_path / "boxes.txt", 0.3).on(0, 0.0, SIZE)

    assert (found.boxes.tolist(), found.labels) == ([[10, 10, 20, 30]], (label,))


@pytest.mark.parametrize(
    ("listed", "empty"), [([1, 2, 4], [3]), ([1, 6, 16, 21], [11]), ([1, 2, 20], []), ([1], [])]
)
def test_an_unlisted_frame_is_empty_only_where_the_detector_must_have_run(tmp_path, listed, empty):
    (tmp_path / "boxes.txt").write_text("".join(f"{n},-1,11,11,20,30,1\n" for n in listed))
    file = DetectionFile(tmp_path / "boxes.txt", 0.3)

    found = {n: file.on(n - 1, 0.0, SIZE) for n in range(1, 30)}

    assert [n for n, each in found.items() if each and not len(each.boxes)] == empty


def test_rows_become_boxes_in_order_of_score():
    rows = np.array([[10, 10, 30, 40, 0.5, 2], [-5, 0, 9, 9, 0.9, 0], [500, 0, 600, 9, 1, 0]])

    found = make_detections(FRAME, rows)

    assert found.boxes.tolist() == [[-5, 0, 14, 9], [10, 10, 20, 30]]
    assert (found.labels, found.index, found.time) == (("0", "2"), 3, 0.5)
    assert make_detections(FRAME, []).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([10, 10, 30, 40], "rows of x1"),
        ([[10, 10, 30]], "rows of x1"),
        ([[10, 10, 30, np.nan]], "not finite"),
        ([[50, 50, 20, 30]], "not width and height"),
        ([[0.1, 0.1, 0.5, 0.5]], "fractions"),
    ],
)
def test_bad_rows_are_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        make_detections(FRAME, rows)


def walk(monkeypatch, size, person, frames, fps=10, speed=1):
    """A detector that sees only what is 30 px tall to it. Gives its calls, and the last objects."""
    calls, floor = [], cv2.resize(FLOOR, size)

    def find(image, _):
        calls.append(len(found))
        x, y, width, height = cv2.boundingRect(cv2.inRange(image, (0, 0, 170), (90, 90, 255)))
        boxes = np.array([[x, y, x + width, y + height]] * (height >= 30), np.float32)
        return FoundBoxes(boxes.reshape(-1, 4), np.ones(len(boxes)), ("person",) * len(boxes))

    monkeypatch.setattr(
        "contourflow.nodes.detector.open_detector", lambda *_: SimpleNamespace(detect=find)
    )
    tracker, found = Tracker(detect=["person"]), []
    for n in range(frames):
        image, centre = floor.copy(), ((n - 8) * speed * person[1] / fps, size[1] / 2)
        cv2.ellipse(image, (centre, person, 0), RED, -1)
        found.append(tracker.update(image, time=n / fps))
    return calls, found[-1]


def test_it_looks_closer_at_a_small_walker_in_a_large_frame(monkeypatch):
    _, (found,) = walk(monkeypatch, (3840, 2160), (22, 60), 45)

    assert (found.label, found.status) == ("person", "tracked")
    assert found.bbox == pytest.approx((205, 1050, 22, 60), abs=4)


def test_it_runs_less_often_once_a_lone_walker_is_known(monkeypatch):
    calls, _ = walk(monkeypatch, (640, 360), (30, 80), 60)

    assert set(np.diff([n for n in calls if 8 <= n <= 12])) == {2}
    assert set(np.diff([n for n in calls if n > 40])) == {5}


def test_it_runs_on_each_frame_for_what_goes_its_own_size_between_two_runs(monkeypatch):
    calls, (found,) = walk(monkeypatch, (960, 360), (60, 40), 28, speed=7)

    assert found.bbox == pytest.approx((502, 160, 60, 40), abs=5)
    assert set(np.diff([n for n in calls if n > 18])) == {1}
