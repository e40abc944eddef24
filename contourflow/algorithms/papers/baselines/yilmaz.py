"""Yilmaz, Li and Shah's tracker, as Hu et al. (2013) compare against it in section VIII-B."""

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.papers.hu2013.segmenter import MixtureSegmenter


class IndependentSegmenter(MixtureSegmenter):
    """Eq. (6): the same mixtures and evolution, but cells are independent, and nothing smooths."""

    curvature_weight = 0.0

    def posterior_logits(self, log_ratio: FloatMap) -> FloatMap:
        return log_ratio


class LengthPriorSegmenter(IndependentSegmenter):
    """With the prior exp(−L(C)/λ), whose gradient is the curvature."""

    curvature_weight = 0.5
