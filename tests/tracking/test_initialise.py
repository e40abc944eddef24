import sys

import cv2
import numpy as np
import pytest
from skimage import data

from contourflow.algorithms.initialisation.prompt_segmenter import _without_noise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window
from contourflow.settings import make_settings
from contourflow.tracking.outlining.initialise import Initialiser, group_prompts
from contourflow.tracking.types import Remove, Start

SHAPE = (120, 200)
FRAME = Window(0.0, 0.0, 1.0, SHAPE[1], SHAPE[0])
LEFT, RIGHT = (60.0, 60.0), (104.0, 60.0)


def disc(centre, radius):
    rows, columns = np.indices(SHAPE) + 0.5
    return np.hypot(columns - centre[0], rows - centre[1]) < radius


BIG, SMALL = disc(LEFT, 28), disc(RIGHT, 18) & ~disc(LEFT, 28)
IMAGE = cv2.cvtColor(data.gravel()[: SHAPE[0], : SHAPE[1]] // 3 + 90, cv2.COLOR_GRAY2BGR)
IMAGE[BIG], IMAGE[SMALL] = (30, 30, 220), (220, 120, 20)


@pytest.fixture(scope="module", params=["builtin", "sam"])
def initialiser(request):
    if request.param == "sam":
        request.getfixturevalue("sam")
    return Initialiser(make_settings(changes={"prompt.model": request.param}))


def pixels(first):
    return first.outline.on(FRAME) < 0


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


def test_a_box_is_outlined_with_an_estimated_confidence(initialiser):
    (first,) = initialiser.preview(IMAGE, [Start(1, box=(32.0, 32.0, 56.0, 56.0))])

    assert iou(pixels(first), BIG) > 0.85
    assert 0.5 < first.confidence < 1


def test_a_click_adds_a_part_and_keeps_the_rest(initialiser):
    (first,) = initialiser.preview(IMAGE, [Start(1, include=(RIGHT,))], Outline.of_mask(BIG))

    assert pixels(first)[BIG].all()
    assert iou(pixels(first), BIG | SMALL) > 0.9


def test_a_click_removes_a_part_and_a_later_one_brings_it_back(initialiser):
    starts = [Start(1, outline=Outline.of_mask(BIG | SMALL)), Start(1, exclude=(RIGHT,))]

    assert iou(pixels(initialiser.preview(IMAGE, starts)[0]), BIG) > 0.88
    again = initialiser.preview(IMAGE, [*starts, Start(1, include=(RIGHT,))])[0]
    assert iou(pixels(again), BIG | SMALL) > 0.9


def test_a_click_on_nothing_still_adds_its_own_spot(initialiser):
    starts = [Start(1, include=((170.5, 30.5),))]

    assert pixels(initialiser.preview(IMAGE, starts, Outline.of_mask(BIG))[0])[30, 170]


def test_a_click_cannot_remove_the_whole_object(initialiser):
    (first,) = initialiser.preview(IMAGE, [Start(1, exclude=(LEFT,))], Outline.of_mask(BIG))

    assert pixels(first).sum() > 0.15 * BIG.sum()
    assert not pixels(first)[60, 60]


def test_one_click_gives_the_whole_person_and_offers_her_parts(sam):
    photo = cv2.resize(data.astronaut()[..., ::-1], (256, 256))
    initialiser = Initialiser(make_settings("accurate"))

    whole, *parts = initialiser.preview(photo, [Start(1, point=(80.0, 170.0))])

    face, hair, suit, flag = (60, 112), (18, 112), (170, 80), (40, 15)
    inside = whole.outline.on(Window(0.0, 0.0, 1.0, 256, 256)) < 0
    assert [inside[each] for each in (face, hair, suit, flag)] == [True, True, True, False]
    assert parts[-1].outline.area_px2 < 0.5 * whole.outline.area_px2


def test_clicks_follow_the_last_shape_of_their_object():
    box, point = Start(1, box=(0.0, 0.0, 9.0, 9.0)), Start(1, point=LEFT)
    click, other = Start(1, include=(RIGHT,)), Start(2, exclude=(RIGHT,))

    grouped = group_prompts([box, click, other, point, click, Start(3, point=LEFT), Remove(3)])

    assert grouped == {1: [point, click], 2: [other]}


def test_without_sam_a_click_offers_outlines_of_other_sizes():
    photo = cv2.resize(data.astronaut()[..., ::-1], (256, 256))
    initialiser = Initialiser(make_settings(changes={"prompt.model": "builtin"}))

    _, *others = initialiser.preview(photo, [Start(1, point=(80.0, 170.0))])

    areas = [each.outline.area_px2 for each in others]
    assert len(areas) >= 2 and areas == sorted(set(areas), reverse=True)


@pytest.mark.parametrize("lacks", [None, "the extra", "the weights"])
def test_by_default_sam_previews_clicks_if_it_can_and_never_boxes(sam, lacks, monkeypatch, caplog):
    changes = {"levelset.backbone": "no-such-folder"} if lacks == "the weights" else {}
    if lacks == "the extra":
        monkeypatch.setitem(sys.modules, "safetensors", None)
    initialiser, click = Initialiser(make_settings(changes=changes)), Start(0, point=LEFT)

    first, *_ = initialiser.preview(IMAGE, [click])

    assert iou(pixels(first), BIG) > 0.6
    assert initialiser.previews_better(click) == (first.crop is not None) == (lacks is None)
    assert not initialiser.previews_better(Start(1, box=(32.0, 32.0, 56.0, 56.0)))
    assert caplog.text.count("the built-in net outlines clicks") == (lacks == "the weights")


def test_unsure_holes_and_specks_go_but_a_clear_hole_stays():
    phi = np.where(BIG, -5, 5).astype(np.float32)
    phi[disc((50, 50), 4)], phi[disc((120, 100), 4)], phi[disc((70, 70), 4)] = 0.5, -0.5, 4

    assert np.array_equal(_without_noise(phi) < 0, BIG & ~disc((70, 70), 4))
