import numpy as np
import pytest

from contourflow.algorithms.papers.damlsm import appearance
from contourflow.algorithms.papers.damlsm.binary_levelset import edge_strength, evolve_binary
from contourflow.algorithms.papers.damlsm.segmenter import find_patch, region_likelihood

Y, X = np.indices((90, 90))
RADIUS = np.hypot(X - 45, Y - 45)


def camouflaged(badge_x=50, grey=False):
    """Noise all over, but for one badge."""
    pixels = np.random.default_rng(0).integers(0, 160, (90, 90, 3), np.uint8)
    pixels[30:42, badge_x - 6 : badge_x + 6] = (20, 240, 250)
    return pixels[..., 1:2].repeat(3, axis=2) if grey else pixels


def test_the_variance_ratio_is_that_of_samples():
    rng = np.random.default_rng(0)
    patch, ring = rng.binomial(9, 0.3, 500), rng.binomial(9, 0.6, 500)
    p, q = (np.bincount(each, minlength=10) / 500 for each in (patch, ring))
    likelihood = np.log(np.maximum(p, 0.001) / np.maximum(q, 0.001))

    pooled = likelihood[np.r_[patch, ring]].var()
    expected = pooled / (likelihood[patch].var() + likelihood[ring].var())

    assert appearance.variance_ratio(p, q) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("grey", [False, True])
def test_the_one_distinct_patch_is_selected_and_found_again(grey):
    bins, rng = appearance.hsv_bins(camouflaged(48, grey)), np.random.default_rng(0)
    ring = appearance.histogram(bins, RADIUS > 30)

    centre, patch = appearance.select_patch(bins, RADIUS < 30, ring)
    particles, moved = np.tile(centre, (200, 1)), appearance.hsv_bins(camouflaged(54, grey))
    for _ in range(3):
        found, particles = find_patch(moved, patch, particles, rng)

    assert centre == pytest.approx((47.5, 35.5))
    assert found == pytest.approx((53.5, 35.5), abs=1)


def test_the_region_likelihood_sees_only_place_and_size_so_it_cannot_segment():
    offset, found = np.zeros(2), np.array([50.0, 45.0])
    square = (np.abs(X - 45) <= 13) & (np.abs(Y - 45) <= 13)
    bar = (np.abs(X - 45) <= 40) & (np.abs(Y - 45) <= 4)

    likelihood = region_likelihood(offset, found, square)

    assert likelihood == pytest.approx(np.exp(-25 * (5 / 27) ** 2))
    assert region_likelihood(offset, found, bar) == pytest.approx(likelihood)


@pytest.mark.parametrize("first_radius", [14, 26])
def test_the_binary_level_set_reaches_the_edge_and_stays_binary(first_radius):
    pixels = np.where(RADIUS < 20, 200, 50).astype(np.uint8)[..., None].repeat(3, axis=2)
    look_alike = np.hypot(X - 8, Y - 8) < 6
    region = np.where((RADIUS < 20) | look_alike, 2.0, -2.0)

    phi = evolve_binary(np.where(first_radius > RADIUS, 1, -1), region, edge_strength(pixels), 30)

    assert np.count_nonzero((phi > 0) != (RADIUS < 20)) < 15
    assert np.abs(phi[np.abs(RADIUS - 20) > 2]).min() > 0.99
