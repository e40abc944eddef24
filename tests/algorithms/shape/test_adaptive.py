import numpy as np
import pytest
from sklearn.decomposition import PCA

from contourflow.algorithms.incremental_pca import Subspace
from contourflow.algorithms.papers.baselines.autoregressive import predict_next
from contourflow.algorithms.shape import adaptive
from contourflow.algorithms.shape.adaptive import BETA, fuse
from tests.support.shapes import as_shape, disc, strider


def test_the_prior_learns_what_batch_pca_does_when_it_forgets_nothing(monkeypatch):
    monkeypatch.setattr(adaptive, "FORGETTING", 1.0)
    shapes = [as_shape(strider(0.43 * frame)) for frame in range(13)]
    prior = adaptive.AdaptivePrior()

    model = prior.initialise(shapes[0], None)
    for shape in shapes[1:]:
        model = prior.update(model, shape, at_once=False)

    batch = PCA(4, svd_solver="full").fit(np.reshape(shapes, (13, -1)).astype(float))
    assert model.subspace.mean == pytest.approx(batch.mean_, abs=1e-4)
    assert model.subspace.singular_values[:4] == pytest.approx(batch.singular_values_, rel=1e-3)
    assert np.abs(model.subspace.basis[:4] @ batch.components_.T) == pytest.approx(
        np.eye(4), abs=1e-2
    )


def test_the_subspace_is_updated_every_fourth_frame_and_whenever_the_prior_acts():
    prior, shape = adaptive.AdaptivePrior(), as_shape(strider(0))
    model, updated = prior.initialise(shape, None), []
    for acted in [False] * 5 + [True] * 2:
        before, model = model.subspace, prior.update(model, shape, acted)
        updated.append(model.subspace is not before)

    assert updated == [False, False, False, True, False, True, True]


def test_the_printed_gate_is_blind_to_an_occlusion_that_ours_sees():
    shapes = np.array([as_shape(strider(frame)) for frame in range(12)])
    subspace = Subspace.fit(shapes.reshape(12, -1), 3)
    bitten = as_shape(strider(3) & ~disc(130, 45, 28))

    printed = (subspace.project(bitten.ravel()) ** 2 / subspace.variances).sum()

    assert printed < adaptive.PARAMS.min_gate < adaptive.shape_error(subspace, bitten)
    assert adaptive.shape_error(subspace, as_shape(strider(3.5))) < adaptive.PARAMS.min_gate


@pytest.mark.parametrize("tolerance", [0.5, 2.0])
def test_fusion_keeps_small_differences_and_takes_the_prior_for_large_ones(tolerance):
    colour = np.float32([0.1, -0.5, 0.7, 1.3, -3, 40]) * np.float32(tolerance)
    assert np.float32(BETA) * np.exp(-(colour[-1] ** 2)) == 0  # Eq. (23) as printed.

    fused = fuse(colour, np.zeros_like(colour), np.full_like(colour, tolerance))

    assert fused[:3] == pytest.approx(colour[:3], rel=0.1)
    assert fused[3:] == pytest.approx(0, abs=0.05 * tolerance)


def test_the_autoregression_continues_a_sine():
    series = np.sin(np.outer(np.arange(101), [0.5, 0.9])).astype(np.float32)

    assert predict_next(series[:-1]) == pytest.approx(series[-1], abs=0.05)
