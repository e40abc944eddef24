"""A region's colour and texture mixture: Hu et al. (2013), section III-B, eq. (5).

A Gaussian's log density and its sufficient statistics are both linear in the features' products
up to the second order. So each is one matrix product with the same `terms`.
"""

import warnings

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image
from contourflow.algorithms.papers.hu2013.glcm import cooccurrence_features

COLOUR, TEXTURE = slice(0, 3), slice(3, 5)
FEATURES = 5
# Colour and texture are independent within a component, so they share no product.
PAIRS = np.array([(i, j) for i in range(5) for j in range(i, 5) if (i < 3) == (j < 3)]).T
LINEAR, QUADRATIC = slice(1, 1 + FEATURES), slice(1 + FEATURES, None)
COLOUR_UNIT = 32.0  # Lab levels. Features near ±1 keep float32 products exact enough.
MIN_VARIANCE = np.array([4 / COLOUR_UNIT, 2 / COLOUR_UNIT, 2 / COLOUR_UNIT, 0.4, 0.2]) ** 2
MAX_FITTED_CELLS = 1200
BLOCK_CELLS = 2048  # Few enough to stay in the cache.
MIN_LOG_DENSITY = -40.0  # Far lower, and float32 turns denormal and slow.


def feature_terms(pixels: Image) -> FloatMap:
    """Rows of 1, then L, a, b, log contrast and homogeneity, then products. A column per cell."""
    planes = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab))
    contrast, homogeneity = cooccurrence_features(planes[0])
    terms = np.empty((1 + FEATURES + PAIRS.shape[1], contrast.size), np.float32)
    terms[0] = 1
    features = terms[LINEAR]
    features[COLOUR] = np.reshape(planes, (3, -1))
    features[COLOUR] -= 128
    features[COLOUR] /= COLOUR_UNIT
    features[TEXTURE] = np.log(1 + np.abs(contrast)).ravel(), homogeneity.ravel()
    for product, first, second in zip(terms[QUADRATIC], *PAIRS, strict=True):
        np.multiply(features[first], features[second], out=product)
    return terms


def fit_mixture(terms: FloatMap, components: int, rng: np.random.Generator) -> Array:
    """Steps 1 to 3: fit colour, label the cells, and give each label's sufficient statistics."""
    # Here, since the coordinator loads this module too, only to learn a force's window size.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    count = min(terms.shape[1], MAX_FITTED_CELLS)
    if count < 2 * components:
        return np.tile(terms.sum(axis=1, dtype=float) / max(count, 1) / components, (components, 1))
    terms = terms[:, rng.choice(terms.shape[1], count, replace=False)].astype(float)
    colour_model = GaussianMixture(
        components,
        reg_covar=MIN_VARIANCE[1],
        max_iter=15,
        init_params="k-means++",
        random_state=int(rng.integers(2**31)),
    )
    with warnings.catch_warnings():
        # The online update carries on where the fit stops.
        warnings.simplefilter("ignore", ConvergenceWarning)
        labels = colour_model.fit_predict(terms[LINEAR][COLOUR].T)
    return (labels == np.arange(components)[:, None]) @ terms.T / count


def _log_density_factors(statistics: Array) -> FloatMap:
    """A row per component. Times `terms`, it gives the logarithm of a summand of eq. (5)."""
    fraction = np.maximum(statistics[:, 0], 1e-12)
    moments = statistics / fraction[:, None]
    mean = moments[:, LINEAR]
    first, second = PAIRS
    covariance = np.zeros((len(fraction), FEATURES, FEATURES))
    covariance[:, first, second] = moments[:, QUADRATIC] - mean[:, first] * mean[:, second]
    covariance[:, second, first] = covariance[:, first, second]
    covariance += np.diag(MIN_VARIANCE)
    precision = np.linalg.inv(covariance)
    pull = np.einsum("kij,kj->ki", precision, mean)
    volume = np.linalg.slogdet(2 * np.pi * covariance)[1]
    factors = np.column_stack(
        [
            np.log(fraction) - (volume + (pull * mean).sum(axis=1)) / 2,
            pull,
            precision[:, first, second] * np.where(first == second, -0.5, -1.0),
        ]
    )
    return factors.astype(np.float32)


def _summands(factors: FloatMap, terms: FloatMap) -> FloatMap:
    logs = factors @ terms
    return np.exp(np.maximum(logs, MIN_LOG_DENSITY, out=logs), out=logs)


def density(statistics: Array, terms: FloatMap) -> FloatMap:
    """Eq. (5) at each cell."""
    factors, total = _log_density_factors(statistics), np.empty(terms.shape[1], np.float32)
    for first in range(0, len(total), BLOCK_CELLS):
        block = slice(first, first + BLOCK_CELLS)
        _summands(factors, terms[:, block]).sum(axis=0, out=total[block])
    return total


def update_mixture(statistics: Array, terms: FloatMap, rate: float) -> Array:
    """One step of online EM on a region's cells. Stauffer and Grimson's rate is for one pixel."""
    if terms.shape[1] == 0:
        return statistics
    densities = _summands(_log_density_factors(statistics), terms)
    fresh = (densities / densities.sum(axis=0)) @ terms.T / terms.shape[1]
    return (1 - rate) * statistics + rate * fresh.astype(float)


def replace_weakest(statistics: Array, terms: FloatMap, fraction: float) -> Array:
    """As Stauffer and Grimson do: cells that match no component take the weakest one's place."""
    weakest = statistics[:, 0].argmin()
    if fraction <= statistics[weakest, 0]:
        return statistics
    renewed = statistics.copy()
    renewed[weakest] = fraction * terms.mean(axis=1, dtype=float)
    return renewed / renewed[:, 0].sum()
