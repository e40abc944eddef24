"""Hu et al., sections VIII-C and VIII-D: the priors on walkers, under ellipses and noise.

Models are trained on the first half of each clip, and tested on the second.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from benchmarks.papers.footage import WALKERS, Footage
from benchmarks.papers.trials import Finding, judge, run_all
from tests.support import paper_scenes as scenes
from tests.support.paper_scenes import Clip
from tests.support.paper_trials import trained, under_ellipses, under_noise, with_prior

ALONE = "colour alone"
PRIORS = ("adaptive", "dynamic")
MIN_GAIN, MAX_COST = 0.05, 0.01


def findings(footage: Footage) -> Iterator[Finding]:
    generated = partial(map, scenes.walker, footage.seeds)
    yield from trials("generated walkers", generated, footage, "hu2013")
    yield from trials("real walkers", partial(footage.clips, WALKERS), footage, "hu2013")


def trials(
    name: str, clips: Callable[[], Iterable[Clip]], footage: Footage, preset: str
) -> Iterator[Finding]:
    def run(degrade: Callable[[Clip], Clip], *priors: str) -> Callable[..., list[Finding]]:
        methods = {ALONE: with_prior("none", preset)} | {p: with_prior(p, preset) for p in priors}
        tests = (degrade(trained(clip, footage.scratch)) for clip in clips())
        return partial(judge, footage=name, curves=run_all(tests, methods))

    published = preset == "hu2013"
    hidden = run(under_ellipses, *PRIORS, *["autoregressive"] * published)
    clean = run(lambda clip: clip, *PRIORS)
    for prior in PRIORS:
        pair = (prior, ALONE)
        yield from hidden(
            f"The {prior} prior gains 0.05 under ellipses", methods=pair, lead=MIN_GAIN
        )
        yield from clean(
            f"The {prior} prior costs under 0.01 when clean", methods=pair, lead=-MAX_COST
        )
    if published:
        noisy = run(under_noise, "dynamic", "autoregressive")
        rivals = ("dynamic", ALONE, "autoregressive")
        yield from hidden("The dynamic prior is best under ellipses", methods=rivals)
        yield from noisy("The dynamic prior is best under noise", methods=rivals)
        late = run(partial(under_noise, first=3), "dynamic", "autoregressive")
        yield from late("The dynamic prior is best when noise sets in", methods=rivals)
