import numpy as np
import pytest

from contourflow.algorithms.incremental_pca import Subspace


def samples(count, size):
    rng = np.random.default_rng(0)
    drift = np.linspace(0, 3, count)[:, None] * rng.normal(size=size)
    return rng.normal(size=(count, size)) * np.linspace(1, 4, size) + drift


@pytest.mark.parametrize(("size", "batch"), [(60, 1), (60, 4), (6, 5)])
def test_incremental_pca_equals_batch_pca(size, batch):
    data = samples(21, size)
    subspace = Subspace.fit(data[:1], rank=30)
    for first in range(1, len(data), batch):
        subspace = subspace.updated(data[first : first + batch], rank=30)

    _, values, basis = np.linalg.svd(data - data.mean(axis=0), full_matrices=False)
    rank = min(size, len(data) - 1)
    assert subspace.count == len(data)
    assert subspace.mean == pytest.approx(data.mean(axis=0), abs=1e-4)
    assert subspace.singular_values == pytest.approx(values[:rank], rel=1e-4)
    assert np.abs(subspace.basis @ basis[:rank].T) == pytest.approx(np.eye(rank), abs=1e-3)
    assert subspace.reconstruct(subspace.project(data)) == pytest.approx(data, abs=1e-3)


def test_forgetting_weighs_old_samples_down():
    subspace = Subspace.fit(np.zeros((10, 3)), rank=2).updated(np.ones((5, 3)), 2, forgetting=0.5)

    assert subspace.count == 10
    assert subspace.mean == pytest.approx([0.5] * 3)


def test_equal_samples_span_nothing():
    same = np.full((4, 8), 0.3)

    assert Subspace.fit(same, rank=3).updated(same, rank=3).basis.shape == (0, 8)
