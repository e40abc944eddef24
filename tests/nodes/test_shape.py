from dataclasses import replace

import numpy as np
import pytest

from contourflow.algorithms.portable import from_plain, to_plain
from contourflow.evaluation.metrics import region_overlap
from tests.support.shapes import X, Y, blob, disc, pixels, run, stage_with, strider, track_of

PRIORS = ["auto", "adaptive", "dynamic", "autoregressive"]
BITE = disc(180, 100, 32)


@pytest.mark.parametrize("prior", PRIORS)
def test_a_hidden_part_is_restored_and_the_visible_outline_is_kept(prior):
    _, tracks = run(stage_with(prior=prior), [blob()] * 6 + [blob() & ~BITE])

    assert [track.aided_by for track in tracks] == [()] * 6 + [("prior",)]
    assert region_overlap(blob(), pixels(tracks[-1].whole)) > 0.97
    assert (pixels(tracks[-1].outline) == blob() & ~BITE).all()


@pytest.mark.parametrize("prior", PRIORS)
def test_moving_turning_and_growing_are_no_occlusion(prior):
    masks = [blob(90 + 3 * n, 100, 0.8 + 0.015 * n, 0.04 * n) for n in range(30)]

    assert not any(track.whole for track in run(stage_with(prior=prior), masks)[1])


def test_a_post_that_creeps_over_the_object_is_seen_through():
    masks = [blob() & (np.abs(X - 215 + 3 * n) > 18) for n in range(26)]

    last = run(stage_with(), masks)[1][-1]

    assert region_overlap(blob(), masks[-1]) < 0.65
    assert region_overlap(blob(), pixels(last.whole)) > 0.93


def test_a_lasting_loss_becomes_the_new_shape_unless_updates_are_off():
    masks = [blob()] * 6 + [blob() & ~BITE] * 90

    restored = [track.whole is not None for track in run(stage_with(), masks)[1]]

    assert all(restored[6:36]) and not any(restored[60:])
    assert run(stage_with(update=False), masks)[1][-1].whole is not None


def test_leaks_are_cut_only_when_asked():
    masks = [blob()] * 6 + [blob() | disc(190, 100, 24)]

    trimmed, kept = (run(stage_with(trim=trim), masks)[1][-1].outline for trim in (True, False))

    assert region_overlap(blob(), pixels(trimmed)) > 0.96
    assert (pixels(kept) == masks[-1]).all()


def test_an_object_that_is_half_hidden_is_occluded():
    _, tracks = run(stage_with(), [blob()] * 6 + [blob() & ~BITE, blob() & (Y < 100)])

    assert [track.status for track in tracks[-3:]] == ["tracked", "tracked", "occluded"]


def test_a_correction_starts_afresh_and_lost_and_removed_objects_are_left_alone():
    stage = stage_with()
    state, _ = run(stage, [blob()] * 6)
    corrected = track_of(blob() & ~BITE, 6, started=6)
    lost = replace(track_of(blob() & ~BITE, 6), status="lost")

    assert stage.step(state, {"tracks": (corrected,)})[1]["tracks"] == (corrected,)
    kept, outputs = stage.step(state, {"tracks": (lost,)})
    assert (kept, outputs["tracks"]) == (state, (lost,))
    assert stage.step(state, {"tracks": ()})[0] == {}


def test_frames_of_low_confidence_are_not_learned():
    stage = stage_with()
    state, _ = run(stage, [blob()] * 6)

    after, _ = stage.step(state, {"tracks": (track_of(blob(scale=1.1), 8, confidence=0.3),)})

    assert after[1].memory.model is state[1].memory.model


def test_auto_turns_dynamic_for_a_walker_only():
    walking, _ = run(stage_with(), map(strider, range(66)))
    turning, _ = run(stage_with(), (blob(angle=0.01 * n) for n in range(66)))

    assert walking[1].memory.model.dynamic is not None
    assert turning[1].memory.model.dynamic is None


def arrays_in(plain):
    if isinstance(plain, dict | list):
        parts = plain.values() if isinstance(plain, dict) else plain
        return [array for part in parts for array in arrays_in(part)]
    return [plain] if isinstance(plain, np.ndarray) else []


@pytest.mark.parametrize("prior", PRIORS)
def test_state_stays_small_and_survives_leaving_the_process(prior):
    stage = stage_with(prior=prior, trim=True, every=1)
    state, _ = run(stage, map(strider, range(72)))
    inputs = {"tracks": (track_of(strider(72) & ~disc(130, 45, 28), 72),)}

    direct, replayed = stage.step(state, inputs), stage.step(from_plain(to_plain(state)), inputs)

    arrays = arrays_in(to_plain(direct))
    assert direct[1]["tracks"][0].whole is not None
    assert all(array.flags.c_contiguous for array in arrays)
    assert sum(array.nbytes for array in arrays) < 900_000
    assert all(map(np.array_equal, arrays, arrays_in(to_plain(replayed))))


@pytest.mark.parametrize("prior", PRIORS)
def test_specks_slivers_and_noise_break_nothing(prior):
    rng = np.random.default_rng(0)
    odd = [disc(9.5, 9.5, 0.5), np.abs(Y - 50) < 0.6, rng.random(X.shape) < 0.3, X > 0, blob()]
    masks = [mask for mask in odd + odd[::-1] for _ in range(8)]

    for track in run(stage_with(prior=prior, trim=True), masks)[1]:
        assert track.outline.area_px2 > 0
        assert np.isfinite([*track.velocity, (track.whole or track.outline).phi.sum()]).all()
