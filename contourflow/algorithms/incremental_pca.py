"""Incremental PCA with a mean update and forgetting: Ross, Lim, Lin and Yang (2008)."""

import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap
from contourflow.algorithms.portable import portable

# Directions this much weaker than the strongest are rounding noise.
MIN_SINGULAR_FRACTION = 1e-5


@portable
class Subspace:
    """The principal components of the vectors seen so far. All arrays are float32."""

    mean: FloatMap  # (size,)
    basis: FloatMap  # (rank, size): orthonormal rows, the strongest first. The rank may be 0.
    singular_values: FloatMap  # (rank,), of the centred samples.
    count: float  # Of samples, less what was forgotten.

    @staticmethod
    def fit(samples: Array, rank: int) -> "Subspace":
        """Batch PCA of `samples`, one a row, keeping at most `rank` components."""
        samples = np.asarray(samples, np.float64)
        mean = samples.mean(axis=0)
        return _decompose(mean, samples - mean, len(samples), rank)

    def updated(self, samples: Array, rank: int, forgetting: float = 1.0) -> "Subspace":
        """Add `samples`, one a row. With nothing dropped or forgotten, this equals `fit`."""
        samples = np.asarray(samples, np.float64)
        old, new = forgetting * self.count, len(samples)
        new_mean = samples.mean(axis=0)
        shift = new_mean - self.mean
        # These rows have the same scatter matrix as all the samples about their joint mean.
        rows = np.vstack(
            [
                forgetting * self.singular_values[:, None] * self.basis,
                samples - new_mean,
                np.sqrt(old * new / (old + new)) * shift,
            ]
        )
        return _decompose(self.mean + new / (old + new) * shift, rows, old + new, rank)

    @property
    def variances(self) -> FloatMap:
        """Of the samples along each row of the basis."""
        return self.singular_values**2 / np.float32(self.count)

    def project(self, vectors: Array) -> Array:
        """The coefficients of one vector, or of one a row."""
        return (vectors - self.mean) @ self.basis.T

    def reconstruct(self, coefficients: Array) -> Array:
        return self.mean + coefficients @ self.basis


def _decompose(mean: Array, rows: Array, count: float, rank: int) -> Subspace:
    """An SVD of `rows` through the smaller of their two Gram matrices, which is much faster."""
    wide = len(rows) <= rows.shape[1]
    energies, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    values = np.sqrt(np.maximum(energies[::-1][:rank], 0))
    values = values[values > MIN_SINGULAR_FRACTION * max(values.max(initial=0), np.abs(mean).max())]
    strongest = vectors[:, ::-1][:, : len(values)].T
    basis = (strongest / values[:, None]) @ rows if wide else strongest
    return Subspace(
        mean.astype(np.float32),
        np.ascontiguousarray(basis, np.float32),
        values.astype(np.float32),
        float(count),
    )
