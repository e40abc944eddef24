import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from contourflow.algorithms.shape.dominant_sets import dominant_sets
from contourflow.algorithms.shape.dynamic import DynamicModel, evolve_under_mode, predict_shape
from contourflow.algorithms.shape.modes import (
    Modes,
    learn_modes,
    mode_log_posteriors,
    period,
    shape_distances,
)
from contourflow.evaluation.metrics import region_overlap
from tests.support.shapes import STRIDE_FRAMES, as_shape, blob, disc, strider


def planted(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(4), [20, 12, 8, 5]))
    points = 10 * np.eye(12)[labels] + rng.normal(0, 0.5, (len(labels), 12))
    return labels, cdist(points, points)


@pytest.mark.parametrize("seed", range(5))
def test_dominant_sets_recover_planted_clusters_and_their_number(seed):
    labels, distances = planted(seed)

    assert adjusted_rand_score(labels, dominant_sets(distances, 5.0, limit=12)) == 1


def test_dominant_sets_fail_on_distances_as_edge_weights():
    labels, distances = planted(0)
    disguised = -np.log(distances / distances.max() + 1e-9)

    assert adjusted_rand_score(labels, dominant_sets(disguised, 1.0, limit=12)) < 0.5


def test_the_distance_between_shapes_counts_the_cells_in_one_only():
    shapes = np.random.default_rng(0).normal(size=(5, 13, 17)).astype(np.float32)
    inside = shapes.reshape(5, -1) < 0

    assert shape_distances(shapes[:2], shapes) == pytest.approx(
        cdist(inside[:2], inside, "cityblock")
    )


def test_a_cycle_of_three_shapes_gives_three_modes_in_a_ring():
    cycle = [as_shape(mask) for mask in (strider(0), strider(6), blob())]

    modes = learn_modes(np.array(cycle * 10))

    order = shape_distances(np.array(cycle), modes.means).argmin(axis=1)
    assert sorted(order) == [0, 1, 2] == list(range(len(modes.rates)))
    assert modes.transitions[order, np.roll(order, -1)].min() > 0.9
    # These samples have no spread, and most transitions never happen.
    assert modes.sigmas.min() > 0 and modes.transitions.min() > 0
    assert modes.transitions.sum(axis=1) == pytest.approx(1)


def two_modes(rates, transitions):
    means = np.array([as_shape(blob())] * 2)
    return Modes(means, np.ones_like(means), np.array(rates), np.array(transitions))


def test_a_close_fit_goes_to_the_tight_mode_which_needs_the_factor_lambda():
    modes, near = two_modes([1e-3, 1e-6], np.full((2, 2), 0.5)), as_shape(blob(scale=1.01))
    distance = shape_distances(near[None], modes.means)[0]

    assert (-modes.rates * distance**2).argmax() == 1  # Eq. (29) as printed.
    assert mode_log_posteriors(modes, near, 0).argmax() == 0


def test_the_transition_matrix_decides_between_equal_fits():
    modes = two_modes([1e-3, 1e-3], [[0.1, 0.9], [0.9, 0.1]])

    assert [mode_log_posteriors(modes, modes.means[0], last).argmax() for last in (0, 1)] == [1, 0]


def test_a_hidden_part_gives_equation_29_the_loosest_mode_and_ours_the_right_one():
    means = np.array([as_shape(strider(6)), as_shape(strider(0))])
    modes = Modes(means, np.ones_like(means), np.array([1e-3, 1e-5]), np.full((2, 2), 0.5))
    hidden = as_shape(strider(6) & ~disc(130, 40, 30))

    mean, _ = predict_shape(DynamicModel(None, modes, (), 0, means[0], (0,)), hidden)

    assert mode_log_posteriors(modes, hidden, 0).argmax() == 1
    assert region_overlap(means[0] < 0, mean < 0) > 0.98


def test_evolution_under_a_mode_fills_a_bite_and_cuts_a_leak():
    """Eq. (31) is a square, so as printed it could do only one of the two."""
    mean = as_shape(blob())
    spoiled = as_shape(blob() & ~disc(185, 100, 28) | disc(68, 100, 24))

    evolved = evolve_under_mode(spoiled, mean, np.full_like(mean, 0.7))

    assert (
        region_overlap(mean < 0, spoiled < 0) < 0.8 < 0.95 < region_overlap(mean < 0, evolved < 0)
    )
    assert evolve_under_mode(mean + 0.5, mean, np.full_like(mean, 0.7)) is None


def test_a_stride_is_periodic_but_turning_and_jitter_are_not():
    rng, frames = np.random.default_rng(0), range(48)

    assert period(np.array([as_shape(strider(n)) for n in frames])) == STRIDE_FRAMES
    assert period(np.array([as_shape(blob(angle=0.02 * n)) for n in frames])) is None
    assert period(np.array([as_shape(blob(rng.normal(130, 5))) for _ in frames])) is None
