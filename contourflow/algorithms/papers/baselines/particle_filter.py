"""The search that Hu et al. (2013) compare theirs with."""

import numpy as np

from contourflow.algorithms.motion.appearance import describe
from contourflow.algorithms.motion.matching import PoseMatcher
from contourflow.algorithms.motion.pose import PAPER_SIGMAS
from contourflow.algorithms.motion.search import GlobalSearch, SearchRequest, SearchResult
from contourflow.algorithms.window import View

PARTICLES = 200
ROUNDS = 4
SHARPNESS = 25.0


class ParticleFilterSearch(GlobalSearch):
    """Diffusion, weighting and resampling, under the swarm's observation model.

    It runs several rounds a frame, so that it tries about as many poses as the swarm does.
    """

    def find(
        self, search: SearchRequest, now: View, before: View | None, rng: np.random.Generator
    ) -> SearchResult:
        features, _ = describe(now.pixels, search.template.posterior)
        matcher = PoseMatcher(search.template, search.subspace, now.window, features)
        poses = np.tile(np.r_[search.expected, 0, 0, 0, 0], (PARTICLES, 1))
        expected_match = matcher(poses[:1])[0]
        for _ in range(ROUNDS):
            poses += PAPER_SIGMAS * rng.standard_normal(poses.shape)
            weights = np.exp(SHARPNESS * matcher(poses))
            poses = poses[rng.choice(PARTICLES, PARTICLES, p=weights / weights.sum())]
        estimate = poses.mean(axis=0)
        match = float(matcher(estimate[None])[0])
        return SearchResult(estimate, match, match > (0.5 if search.lost else expected_match))
