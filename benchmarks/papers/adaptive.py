"""Hu et al., section VIII-C: the adaptive prior."""

from collections.abc import Iterator

from benchmarks.papers.footage import Footage
from benchmarks.papers.trials import Finding, compare
from tests.support import paper_scenes as scenes
from tests.support.paper_trials import trained, with_prior

OPEN_HAND_FRAMES = 20


def findings(footage: Footage) -> Iterator[Finding]:
    methods = {"adaptive": with_prior("adaptive"), "colour alone": with_prior("none")}
    pairs = map(scenes.crossing, footage.seeds)
    yield from compare("Overlapping objects keep their outlines", "generated", pairs, methods)

    methods["no updates"] = with_prior("adaptive", update=False)
    hands = map(scenes.closing_hand, footage.seeds)
    tests = (trained(hand, footage.scratch, OPEN_HAND_FRAMES) for hand in hands)
    yield from compare("Updates follow a change of shape", "generated hands", tests, methods)
