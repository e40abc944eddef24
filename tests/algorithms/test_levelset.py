import numpy as np
import pytest
from scipy import ndimage

from contourflow.algorithms.levelset import BAND_CELLS, evolve, reinitialise
from contourflow.algorithms.outline import signed_distance

Y, X = np.mgrid[-40:41, -40:41]


def circle(radius):
    return (np.hypot(X - 0.3, Y + 0.2) - radius).astype(np.float32)


def radius_of(phi):
    return np.sqrt(np.clip(0.5 - reinitialise(phi), 0, 1).sum() / np.pi)


def test_a_circle_shrinks_as_curvature_flow_predicts():
    shrunk = evolve(circle(25), np.zeros_like(X, np.float32), 500, dt=0.45, curvature_weight=0.5)

    # dr/dt = -ε/r gives r² = r0² - 2εt.
    assert radius_of(shrunk) == pytest.approx(np.sqrt(25**2 - 2 * 0.5 * 0.45 * 500), abs=0.5)


@pytest.mark.parametrize("force", [1.0, -1.0, 0.5])
def test_a_front_moves_at_the_speed_of_the_force(force):
    moved = evolve(circle(20), np.full(X.shape, force, np.float32), 20, curvature_weight=0)

    assert radius_of(moved) == pytest.approx(20 + force * 0.45 * 20, abs=0.5)


def test_a_front_stops_where_the_force_changes_sign():
    settled = evolve(circle(12), -circle(21.4), 80, curvature_weight=0)

    assert radius_of(settled) == pytest.approx(21.4, abs=0.15)


def test_reinitialising_gives_the_true_distance_from_a_distorted_function():
    distorted = circle(17.3) * (1.5 + np.sin(X / 9)).astype(np.float32)

    found = reinitialise(distorted)

    assert np.abs(found - np.clip(circle(17.3), -BAND_CELLS, BAND_CELLS)).max() < 0.08


def test_the_signed_distance_of_a_mask_is_the_exact_distance_transform():
    inside = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(60, 80)), 4) > 0
    depth, gap = map(ndimage.distance_transform_edt, (inside, ~inside))

    assert signed_distance(inside) == pytest.approx(
        np.where(inside, 0.5 - depth, gap - 0.5), abs=1e-3
    )


def test_the_signed_distance_does_not_depend_on_where_arrays_lie_in_memory():
    inside, ballast, results = circle(23.4) < 0, [], set()

    for size in range(32):
        ballast.append(np.empty(inside.size + 4 * size, np.float32))
        ballast.append(signed_distance(inside))
        results.add(ballast[-1].tobytes())

    assert len(results) == 1


def test_an_unstable_step_is_refused():
    with pytest.raises(ValueError, match="unstable"):
        evolve(circle(5), circle(5), 1, dt=2.0)
