"""The two motion stages alone, given true outlines; and then inside the tracker."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from contourflow import Tracker
from contourflow.algorithms.geometry.affine import scale_of, transform_points
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import from_plain, to_plain
from contourflow.algorithms.window import crop
from contourflow.evaluation.metrics import region_overlap
from contourflow.nodes.abrupt import AbruptStage
from contourflow.nodes.pso import SearchStage
from contourflow.settings import make_settings
from contourflow.synthetic import JUMP_FRAME, demo_scene
from contourflow.tracking.types import Tick, Track
from tests.support.camera_shake import shake_offsets, with_shake
from tests.support.scenes import shot, sprite

FIGURE, HOME = sprite(1), (90, 110)


def tracks_of(masks):
    return tuple(Track(n, "tracked", 1.0, Outline.of_mask(m), 0, 0) for n, m in enumerate(masks, 1))


def place(before, now, tracks, state=None, index=1, **motion):
    """The motions, whether a search ran, and the abrupt stage's state."""
    settings = make_settings(changes={"motion": motion})
    tick = Tick("test", 0, index, 0.0, 1, now.shape[1::-1], 9)

    def run(stage, state, inputs):
        inputs = from_plain(to_plain(inputs)) | {"tick": tick}
        images = {"previous": before, "current": now}
        views = {key: crop(images[c.frame], c.window) for key, c in stage.cuts(inputs).items()}
        return stage.step(from_plain(to_plain(state)), inputs | {"views": views})

    state, outputs = run(AbruptStage(settings), state, {"tracks": tracks})
    if not outputs["searches"]:
        return outputs["motions"], False, state
    return run(SearchStage(settings), None, outputs)[1]["motions"], True, state


def landing(motion, start=HOME):
    return tuple(transform_points(motion.matrix, np.array(start, float)))


def test_small_step_is_followed_without_a_search():
    before, masks = shot((FIGURE, HOME))

    motions, searched, _ = place(before, shot((FIGURE, (95, 107)))[0], tracks_of(masks))

    assert not searched
    assert landing(motions[1]) == pytest.approx((95, 107), abs=1)
    assert motions[1].match > 0.85


@pytest.mark.parametrize("grey", [False, True])
def test_jump_across_the_frame_is_found(grey):
    angle, scale = 0.15, 1.12
    linear = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    (before, masks), (now, _) = shot((FIGURE, HOME)), shot((FIGURE, (235, 160), linear))
    if grey:
        before, now = (np.repeat(image[..., 1:2], 3, axis=2) for image in (before, now))

    motion = place(before, now, tracks_of(masks), particles=200)[0][1]

    assert motion.searched
    assert landing(motion) == pytest.approx((235, 160), abs=1.5)
    # The stage puts a cost on warps, so they come out small.
    assert 1.04 < scale_of(motion.matrix) < scale + 0.01
    assert 0.05 < np.arctan2(motion.matrix[1, 0], motion.matrix[0, 0]) < angle + 0.01


def test_baselines_reach_less_far():
    before, masks = shot((FIGURE, HOME))

    def landed(centre, search):
        motions, _, _ = place(before, shot((FIGURE, centre))[0], tracks_of(masks), search=search)
        return landing(motions[1])

    assert landed((108, 110), "particle-filter") == pytest.approx((108, 110), abs=3)
    assert landed((235, 160), "particle-filter")[0] < 170
    assert landed((108, 110), "none") == HOME


@pytest.mark.parametrize("twin_is_tracked", [False, True])
def test_hidden_object_does_not_jump_to_its_twin(twin_is_tracked):
    before, masks = shot((FIGURE, HOME), (FIGURE, (220, 120)))
    now = before.copy()
    now[:, 70:125] = (0, 200, 0)

    motions, searched, _ = place(before, now, tracks_of(masks[: 1 + twin_is_tracked]))

    assert searched
    assert landing(motions[1]) == pytest.approx(HOME, abs=8)


def test_twins_keep_their_ids_through_camera_shake():
    before, masks = shot((FIGURE, HOME), (FIGURE, (170, 110)))
    now, _ = shot((FIGURE, (165, 120)), (FIGURE, (245, 120)), pan=(-75, -10))

    motions, _, _ = place(before, now, tracks_of(masks))

    assert landing(motions[1]) == pytest.approx((165, 120), abs=3)
    assert landing(motions[2], (170, 110)) == pytest.approx((245, 120), abs=3)


def test_lost_object_is_found_at_another_size_but_not_in_another_scene():
    before, masks = shot((FIGURE, HOME))
    (track,) = tracks_of(masks)
    _, _, state = place(before, before, (track,))
    lost = (replace(track, status="lost"),)

    back = place(before, shot((FIGURE, (250, 60), 1.4 * np.eye(2)))[0], lost, state)[0][1]
    elsewhere = place(before, shot(scene="coffee")[0], lost, state)[0][1]

    assert back.searched
    assert landing(back) == pytest.approx((250, 60), abs=3)
    assert scale_of(back.matrix) == pytest.approx(1.4, abs=0.12)
    assert not elsewhere.searched
    assert elsewhere.match < 0.5


def test_tiny_lost_object_is_found_by_sweeping_a_large_frame():
    def frame(x, y):
        image = np.full((1080, 1920, 3), 90, np.uint8)
        mask = np.zeros(image.shape[:2], bool)
        image[y : y + 56, x : x + 56], mask[y : y + 56, x : x + 56] = FIGURE[0], True
        return image, mask

    (before, mask), (now, _) = frame(100, 100), frame(1700, 900)
    (track,) = tracks_of([mask])
    _, _, state = place(before, before, (track,))
    lost = (replace(track, status="lost"),)

    motions = [place(now, now, lost, state, index)[0][1] for index in range(8)]

    found = [landing(motion, (128, 128)) for motion in motions if motion.searched]
    assert found
    assert all(centre == pytest.approx((1728, 928), abs=5) for centre in found)


@pytest.mark.parametrize(
    "box", [(0, 0, 2, 2), (0, 0, 320, 240), (0, 100, 320, 1), (319, 0, 1, 240)]
)
@pytest.mark.parametrize("search", ["pso", "particle-filter"])
def test_odd_outlines_on_blank_frames_stay_put(box, search):
    blank = np.zeros((240, 320, 3), np.uint8)
    mask = cv2.rectangle(np.zeros((240, 320), np.uint8), box, 1, -1) > 0

    motion = place(blank, blank, tracks_of([mask]), search=search)[0][1]

    assert not motion.searched
    assert motion.matrix == pytest.approx(np.eye(3), abs=1)


def test_shake_moves_image_and_mask_together_within_the_limit():
    offsets = shake_offsets(500, 160, seed=3)
    jumps = np.linalg.norm(np.diff(offsets, axis=0), axis=1)
    _, (mask,) = shot((FIGURE, (160, 120)))

    _, moved = with_shake([mask.view(np.uint8)] * 2, offsets, labels=True)

    assert 140 < jumps.max() <= 160
    assert np.array_equal(moved, np.roll(mask, offsets[1], axis=(1, 0)))


def test_search_fires_on_the_demos_jump_and_not_before():
    shots = [demo_scene(0).shot(index) for index in range(JUMP_FRAME - 6, JUMP_FRAME + 1)]
    tracker = Tracker()
    tracker.add(shots[0].image, mask=shots[0].labels == 1)

    found = [tracker.update(each.image)[0] for each in shots[1:]]

    assert ["search" in each.aided_by for each in found] == [False] * 5 + [True]
    assert region_overlap(shots[-1].labels == 1, found[-1].mask) > 0.85


def test_object_is_found_again_after_a_cut_to_another_scene():
    first, (mask,) = shot((FIGURE, HOME))
    back, (mask_after,) = shot((FIGURE, (230, 150)))
    tracker = Tracker()
    tracker.add(first, mask=mask)
    tracker.update(first)

    away = [tracker.update(shot(scene="coffee", pan=(n, 0))[0])[0].status for n in range(6)]
    found = [tracker.update(back)[0] for _ in range(3)][-1]

    assert "tracked" not in away
    assert (found.id, found.status) == (1, "tracked")
    assert region_overlap(mask_after, found.mask) > 0.8
