"""`Tracker(live=True)` and feeds. Slow work is held at a gate, so nothing depends on speed."""

import copy
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from contourflow import Tracker
from contourflow.models.detection import FoundBoxes
from contourflow.models.sam.network import Sam
from tests.support.footage import fed
from tests.support.processes import PATIENCE_S, records_in, until
from tests.support.scenes import shot, sprite

FIGURE, OTHER = sprite(1), sprite(2)


def scene(index):
    return shot((FIGURE, (80 + 3 * index, 100)), (OTHER, (240, 190)))


def box_of(mask):
    return cv2.boundingRect(mask.view(np.uint8))


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.fixture
def gate():
    opened = threading.Event()

    def held(work):
        def call(*arguments):
            assert threading.current_thread() is not threading.main_thread()
            assert opened.wait(PATIENCE_S)
            return work(*arguments)

        return call

    def release():
        opened.set()
        for thread in threading.enumerate():
            if thread.name in ("detector", "sam"):
                thread.join()

    yield SimpleNamespace(held=held, release=release)
    release()


def test_update_does_not_wait_for_the_detector(gate, monkeypatch):
    x, y, width, height = box_of(scene(0)[1][0])
    found = FoundBoxes(np.array([[x, y, x + width, y + height]], np.float32), np.ones(1), ("cat",))
    detector = SimpleNamespace(detect=gate.held(lambda *_: found))
    monkeypatch.setattr("contourflow.nodes.detector.open_detector", lambda *_: detector)
    tracker = Tracker(detect=["cat"], live=True)

    assert [tracker.update(scene(index)[0]) for index in range(4)] == [[]] * 4
    gate.release()
    image, masks = scene(4)
    (cat,) = tracker.update(image)

    assert cat.label == "cat" and iou(cat.mask, masks[0]) > 0.7  # Where it is now.
    # Neither a prompt on that frame nor a copy loses what has come from the background.
    assert tracker.add(image, mask=masks[1]) == 2
    assert [each.id for each in copy.deepcopy(tracker).update(scene(5)[0])] == [1, 2]


@pytest.mark.parametrize("frames", [3, 40])
def test_sam_corrects_a_prompt_later_where_the_object_is_by_then(sam, gate, monkeypatch, frames):
    tracker = Tracker(settings={"prompt.model": "sam"}, live=True)
    monkeypatch.setattr(Sam, "encode", gate.held(Sam.encode))
    image, masks = scene(0)
    tracker.add(image, box=box_of(masks[0]), label="cat")
    removed = tracker.add(image, box=box_of(masks[1]))
    tracker.update(scene(1)[0])
    tracker.remove(removed)

    for index in range(2, frames):
        (cat,) = tracker.update(scene(index)[0])
        assert cat.status == "tracked" and cat.confidence < 1
    gate.release()
    (cat,) = tracker.update(scene(frames)[0])

    assert (cat.id, cat.label, cat.confidence) == (1, "cat", 1)  # That of an exact outline.
    assert iou(cat.mask, scene(frames)[1][0]) > 0.88


def test_sam_adds_a_clicked_part_to_the_outline_that_was_there(sam, gate, monkeypatch):
    tracker = Tracker(settings={"prompt.model": "sam"}, live=True)
    monkeypatch.setattr(Sam, "encode", gate.held(Sam.encode))
    image, (first, second) = shot((FIGURE, (100, 100)), (OTHER, (148, 100)))
    tracker.add(image, mask=first & ~second)
    tracker.update(image)
    tracker.refine(1, image, include=[(150, 100)])
    tracker.update(image)

    gate.release()
    (both,) = tracker.update(image)

    assert both.confidence == 1 and iou(both.mask, first | second) > 0.8


def test_a_click_on_a_feed_is_outlined_at_once_and_then_by_sam(sam, tmp_path):
    image = np.full((120, 120, 3), 110, np.uint8)
    cv2.circle(image, (50, 60), 20, (30, 30, 220), -1)
    with fed(tmp_path / "out", "--point", "50,60", "--in-process") as (run, push):

        def corrected():
            push([image])
            objects = [each for record in records_in(run.out) for each in record["objects"]]
            assert objects[0]["confidence"] < 1
            return next((each for each in objects if each["confidence"] == 1), None)

        assert until(corrected, step_s=0.3)["area"] == pytest.approx(np.pi * 20**2, rel=0.12)
