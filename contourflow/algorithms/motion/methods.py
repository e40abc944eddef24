"""The search methods, by the values of `motion.search`."""

from contourflow.algorithms.motion.pso_search import PsoSearch
from contourflow.algorithms.motion.search import GlobalSearch
from contourflow.algorithms.papers.baselines.particle_filter import ParticleFilterSearch

SEARCHES: dict[str, type[GlobalSearch]] = {
    "pso": PsoSearch,
    "particle-filter": ParticleFilterSearch,
}
