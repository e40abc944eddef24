import numpy as np
import pytest

from contourflow.algorithms.motion import matching
from contourflow.algorithms.motion.appearance import Appearance, describe, template_window
from contourflow.algorithms.motion.pose import pose_matrix
from contourflow.algorithms.motion.pso_search import pso_maximise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window, crop
from tests.support.scenes import SIZE, shot, sprite


def test_shifts_match_by_lins_concordance(monkeypatch):
    monkeypatch.setattr(matching, "MAX_ENERGY", 1e6)
    rng = np.random.default_rng(0)
    features = rng.uniform(0, 255, (4, 12, 15)).astype(np.float32)
    template = features[:, 4:9, 3:10].copy()
    weights = rng.integers(0, 3, (5, 7)).astype(np.float32)

    matches = matching.match_shifts(features, template, weights)

    def energy(values):
        return np.average(np.square(values).sum(axis=0), weights=weights)

    mean = np.array([np.average(plane, weights=weights) for plane in template])[:, None, None]
    assert matches.shape == (8, 9)
    for (y, x), found in np.ndenumerate(matches):
        place = features[:, y : y + 5, x : x + 7]
        expected = 1 - energy(place - template) / (energy(place - mean) + energy(template - mean))
        assert found == pytest.approx(expected, abs=1e-3)


def test_peak_is_a_parabolas_vertex():
    y, x = np.mgrid[:5, :5]

    assert matching.peak(-((x - 2.3) ** 2) - (y - 0.8) ** 2, 1, 2) == pytest.approx((2.3, 0.8))


def test_swarm_finds_a_maximum_outside_its_first_spread():
    rng = np.random.default_rng(0)
    summit = np.array([3.0, -2, 1, 0, 2, -1])

    def fitness(states):
        return -np.square(states - summit).sum(axis=1)

    assert pso_maximise(fitness, rng.normal(size=(60, 6)), 80, rng) == pytest.approx(
        summit, abs=0.02
    )


def test_pose_turns_and_scales_about_the_centre():
    matrix = pose_matrix(np.array([5, -3, np.pi / 2, np.log(2), 0, 0]), np.array([10.0, 20.0]))

    assert matrix @ (10, 20, 1) == pytest.approx((15, 17, 1))
    assert matrix @ (11, 20, 1) == pytest.approx((15, 19, 1))


def learned(*shots):
    appearance = None
    for image, (mask,) in shots:
        outline = Outline.of_mask(mask)
        window = template_window(outline.box)
        observation = window, crop(image, window).pixels, outline.on(window), window.within(SIZE)
        appearance = (
            appearance.update(*observation) if appearance else Appearance.first(*observation)
        )
    return appearance


def matcher_on(image, appearance):
    template = appearance.template
    view = crop(image, Window.over((0, 0, *SIZE), 10**6, finest_px=template.window.cell_px))
    features, _ = describe(view.pixels, template.posterior)
    return matching.PoseMatcher(template, appearance.subspace, view.window, features)


def test_swarm_recovers_a_known_affine_motion():
    figure, linear = sprite(1, side=90), np.array([[1.1, -0.12], [0.2, 0.92]])
    appearance = learned(shot((figure, (150, 100))))
    matcher = matcher_on(shot((figure, (162, 93), linear))[0], appearance)
    rng = np.random.default_rng(0)
    particles = rng.normal(size=(200, 6)) * (8, 8, 0.1, 0.1, 0.1, 0.1)

    matrix = pose_matrix(pso_maximise(matcher, particles, 40, rng), appearance.template.centre)

    assert matrix[:2, :2] == pytest.approx(linear, abs=0.03)
    assert matrix @ (150, 100, 1) == pytest.approx((162, 93, 1), abs=0.7)


def test_a_change_that_was_seen_before_is_tolerated():
    plain, blinking = sprite(1), sprite(1)
    blinking[0][10:28] = 255 - blinking[0][10:28]
    usual, blink = (shot((figure, (150, 100))) for figure in (plain, blinking))

    novice, veteran = (
        matcher_on(blink[0], learned(*history))(np.zeros((1, 6)))[0]
        for history in ([usual] * 9, [usual, blink] * 4 + [usual])
    )

    assert veteran > novice + 0.1
