import numpy as np
import pytest
from scipy.stats import multivariate_normal
from skimage.feature import graycomatrix, graycoprops

from contourflow.algorithms.levelset import evolve
from contourflow.algorithms.outline import signed_distance
from contourflow.algorithms.papers.hu2013 import gmm, mrf
from contourflow.algorithms.papers.hu2013.glcm import GREY_LEVELS, cooccurrence_features

Y, X = np.mgrid[-32:33, -32:33]
RADIUS = np.hypot(X, Y).astype(np.float32)


def radius_of(phi):
    return np.sqrt(np.count_nonzero(phi < 0) / np.pi)


def terms_of(colour, spread=8, seed=0):
    pixels = np.random.default_rng(seed).normal(colour, spread, (40, 40, 3))
    return gmm.feature_terms(pixels.clip(0, 255).astype(np.uint8))


def test_box_filters_give_the_features_of_the_cooccurrence_matrix():
    grey = np.random.default_rng(0).integers(0, 256, (9, 9), np.uint8)
    levels = grey // (256 // GREY_LEVELS)
    across = graycomatrix(levels[3:6, 3:7], [1], [0], GREY_LEVELS)
    down = graycomatrix(levels[3:7, 3:6], [1], [np.pi / 2], GREY_LEVELS)

    for name, found in zip(("contrast", "homogeneity"), cooccurrence_features(grey), strict=True):
        assert found[4, 4] == pytest.approx(graycoprops(across + down, name).item(), rel=1e-5)


def test_the_density_is_equation_5():
    regions = [terms_of((40, 90, 200)), terms_of((60, 100, 180), 20)]
    weights, cells = (0.3, 0.7), np.hstack(regions)[:, ::7]
    statistics = np.array(
        [w * t.mean(axis=1, dtype=float) for w, t in zip(weights, regions, strict=True)]
    )

    def normal(region, part):
        samples = region[gmm.LINEAR][part]
        covariance = np.cov(samples, bias=True) + np.diag(gmm.MIN_VARIANCE[part])
        return multivariate_normal(samples.mean(axis=1), covariance).pdf(cells[gmm.LINEAR][part].T)

    expected = sum(
        weight * normal(region, gmm.COLOUR) * normal(region, gmm.TEXTURE)
        for weight, region in zip(weights, regions, strict=True)
    )
    assert gmm.density(statistics, cells) == pytest.approx(expected, rel=2e-3)


def test_the_first_fit_finds_the_colours_and_their_shares():
    red, blue = terms_of((30, 30, 200)), terms_of((200, 60, 30))

    statistics = gmm.fit_mixture(np.hstack([red, red, red, blue]), 2, np.random.default_rng(0))

    minor, major = sorted(statistics, key=lambda row: row[0])
    assert minor[0] == pytest.approx(0.25, abs=0.04)
    assert major[1:4] / major[0] == pytest.approx(red[1:4].mean(axis=1), abs=0.03)


@pytest.mark.parametrize(("rate", "keeps_up"), [(0.05, True), (0.002, False)])
def test_a_region_follows_a_change_of_light_at_our_rate_but_not_at_a_pixels(rate, keeps_up):
    statistics = gmm.fit_mixture(terms_of((90, 90, 90)), 3, np.random.default_rng(0))
    for level in range(90, 150):
        terms = terms_of((level,) * 3, seed=level)
        statistics = gmm.update_mixture(statistics, terms, rate)

    assert (np.median(gmm.density(statistics, terms)) > 0.5) == keeps_up


def test_the_neighbour_term_is_the_ratio_of_equations_16_and_17():
    for objects in range(9):
        around = np.where(np.arange(8) < objects, 1.0, -1.0)
        lead, most = np.sign(2 * objects - 8), max(objects, 8 - objects) / 8
        inside, outside = (np.exp(sign * most**2 / 0.21**2) for sign in (lead, -lead))

        term = mrf.neighbour_logits(np.insert(around, 4, 1).reshape(3, 3))[1, 1]

        assert term == pytest.approx(np.log(inside / outside), rel=1e-5)


@pytest.mark.parametrize(("width", "survives"), [(1, False), (3, True)])
def test_the_mrf_erases_thin_lines(width, survives):
    logits = np.where(np.abs(X) <= width // 2, 8.0, -8.0).astype(np.float32)

    assert (logits + mrf.neighbour_logits(logits) > 0).any() == survives


def test_our_force_finds_the_edge_and_equation_20_as_printed_runs_from_it():
    logits = np.where(RADIUS < 15, 3.0, -3.0).astype(np.float32)
    too_wide = RADIUS - 20
    inside_cost, outside_cost = np.logaddexp(0, -logits), np.logaddexp(0, logits)
    printed = mrf.region_force(np.where(too_wide < 0, inside_cost, -outside_cost))

    assert radius_of(evolve(too_wide, mrf.region_force(logits), 20)) == pytest.approx(15, abs=0.5)
    assert radius_of(evolve(too_wide, printed, 20)) > 20


def test_the_printed_time_step_barely_moves_the_front():
    push = np.ones_like(RADIUS)

    assert radius_of(evolve(RADIUS - 15, push, 20, dt=0.001)) < 15.1
    assert radius_of(evolve(RADIUS - 15, push, 20)) == pytest.approx(15 + 20 * 0.45, abs=0.7)


def test_distances_from_whole_cells_on_every_step_pin_the_front():
    phi = RADIUS - 15
    for _ in range(20):
        phi = signed_distance(evolve(phi, np.ones_like(phi), 1) < 0)

    assert radius_of(phi) < 15 + 20 * 0.45 / 3
