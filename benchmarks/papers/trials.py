"""Runs methods on clips, and judges a claim by the outcome."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tests.support.paper_scenes import Clip
from tests.support.paper_trials import Curves, Method, follow

# Differences in mean J below this come and go with the seed.
MIN_LEAD = 0.005


@dataclass(frozen=True, eq=False)
class Finding:
    """One row of the results. The first of `figures` is the paper's own method."""

    claim: str
    footage: str
    measure: str
    figures: dict[str, float]
    reproduced: bool
    curves: dict[str, dict[str, Curves]] = field(default_factory=dict)  # By clip, then method.


def run_all(clips: Iterable[Clip], methods: Mapping[str, Method]) -> dict[str, dict[str, Curves]]:
    return {clip.name: {name: follow(clip, m) for name, m in methods.items()} for clip in clips}


def judge(
    claim: str,
    footage: str,
    curves: dict[str, dict[str, Curves]],
    methods: Collection[str],
    lead: float = MIN_LEAD,
) -> list[Finding]:
    """The claim holds if the first method's mean J is `lead` above every other's.

    Without clips, as when no data was named, there is no finding.
    """
    if not curves:
        return []
    shown = {clip: {name: each[name] for name in methods} for clip, each in curves.items()}
    figures = {
        name: float(np.mean([each[name].J.mean() for each in shown.values()])) for name in methods
    }
    own, *rivals = figures.values()
    return [Finding(claim, footage, "mean J", figures, own - max(rivals) >= lead, shown)]


def compare(
    claim: str, footage: str, clips: Iterable[Clip], methods: Mapping[str, Method]
) -> list[Finding]:
    return judge(claim, footage, run_all(clips, methods), methods)
