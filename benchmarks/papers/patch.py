"""DAMLSM, section 4: against a Mumford–Shah level set in a particle filter."""

from collections.abc import Iterator

from benchmarks.papers.footage import Footage
from benchmarks.papers.trials import Finding, compare
from tests.support import paper_scenes as scenes
from tests.support.paper_trials import Method

CLAIM = "DAMLSM holds many-coloured targets"
MANY_COLOURED = (
    "hike",
    "lucia",
    "rollerblade",
    "stroller",
    "tennis",
    "segtrack-girl",
    "sbi-ibm-walk",
)
METHODS = {
    "DAMLSM": Method("damlsm"),
    "Mumford–Shah": Method("damlsm", {"levelset.force": "mumford-shah"}),
}


def findings(footage: Footage) -> Iterator[Finding]:
    walkers = (scenes.walker(seed, 48, striped_clothes=True) for seed in footage.seeds)
    yield from compare(CLAIM, "generated walkers", walkers, METHODS)
    yield from compare(CLAIM, "real", footage.clips(MANY_COLOURED), METHODS)
