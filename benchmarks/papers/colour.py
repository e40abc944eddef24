"""Hu et al., section VIII-B: the MRF term against independent pixels."""

from collections.abc import Iterator

from benchmarks.papers.footage import WALKERS, Footage
from benchmarks.papers.trials import Finding, compare
from tests.support import paper_scenes as scenes
from tests.support.paper_trials import Method

CLAIM = "The MRF term raises accuracy"
METHODS = {
    name: Method("hu2013", {"levelset.force": force, "shape.prior": "none"})
    for name, force in (
        ("MRF", "mixture"),
        ("independent", "independent"),
        ("length prior", "length-prior"),
    )
}


def findings(footage: Footage) -> Iterator[Finding]:
    yield from compare(CLAIM, "generated stripes", map(scenes.striped, footage.seeds), METHODS)
    yield from compare(CLAIM, "real walkers", footage.clips(WALKERS), METHODS)
