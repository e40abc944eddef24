"""The walkers' trials again, with the default preset's segmenter in place of the paper's."""

from collections.abc import Iterator
from functools import partial

from benchmarks.papers.footage import WALKERS, Footage
from benchmarks.papers.trials import Finding
from benchmarks.papers.walkers import trials


def findings(footage: Footage) -> Iterator[Finding]:
    walkers = partial(footage.clips, WALKERS)
    yield from trials("real walkers, `default` preset", walkers, footage, "default")
