"""Hu et al., section VIII-C: the adaptive prior."""

from collections.abc import Iterator

from benchmarks.papers import scenes
from benchmarks.papers.footage import Footage
from benchmarks.papers.spoiling import trained, with_prior
from benchmarks.papers.trials import Finding, compare

OPEN_HAND_FRAMES = 20


def findings(footage: Footage) -> Iterator[Finding]:
    methods = {"adaptive": with_prior("adaptive"), "colour alone": with_prior("none")}
    pairs = map(scenes.crossing, scenes.SEEDS)
    yield from compare("Overlapping objects keep their outlines", "generated", pairs, methods)

    methods["no updates"] = with_prior("adaptive", update=False)
    hands = map(scenes.closing_hand, scenes.SEEDS)
    tests = (trained(hand, footage.scratch, OPEN_HAND_FRAMES) for hand in hands)
    yield from compare("Updates follow a change of shape", "generated hands", tests, methods)
