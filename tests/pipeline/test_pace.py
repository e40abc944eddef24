"""A feed that lacks CPU gets fewer runs of the net, and still an outline on each frame."""

import pytest

from contourflow.algorithms.inference import FusionNet
from contourflow.frames import Frame
from contourflow.pipeline.coordinator.pace import Pace
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.executors.local import LocalStages
from contourflow.pipeline.graph import standard_graph
from contourflow.settings import Settings
from contourflow.tracking.types import Start, StreamOptions
from tests.support.discs import box_around, picture

PERIOD_S = 0.04


def paced(pace, nets_s, frames):
    for _ in range(frames):
        pace.note(0.004 + nets_s / pace.outline_every, PERIOD_S)
    return pace.outline_every


def test_outlines_are_made_as_often_as_fits_and_a_slow_frame_changes_nothing():
    pace = Pace()
    pace.note(1.0, PERIOD_S)

    assert paced(pace, 0.01, 5) == 1
    assert paced(pace, 0.075, 60) == 3
    assert paced(pace, 0.01, 60) == 1


def test_an_outline_follows_its_object_between_the_nets_runs(monkeypatch):
    options = StreamOptions(outline_every=3)
    engine = Engine(standard_graph(), Settings(), options=options)
    stages, loop = LocalStages(engine.stages, options), LoopState()
    runs, run = [], FusionNet.__call__
    for n in range(32):
        if n == 2:
            monkeypatch.setattr(FusionNet, "__call__", lambda *a: runs.append(1) or run(*a))
        centre = 100 + 4 * n, 110
        starts = [Start(1, box=box_around(centre))] * (n == 0)
        result = engine.step(loop, Frame(n, n * PERIOD_S, picture(centre, None)), stages, starts)
        loop, (track,) = result.loop, result.tracks
        assert track.outline.centroid == pytest.approx(centre, abs=2)

    assert len(runs) == 10
