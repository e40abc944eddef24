"""The frames on which the shape stage needs no call."""

from dataclasses import replace

import pytest

from contourflow.nodes.stage import NOTE
from tests.support.shapes import blob, disc, stage_with, track_of


def tracks_on(frame):
    """One object is bitten, lost, corrected and swollen in turn; another comes and goes."""
    mask = blob(100 + frame, scale=1.15 if frame in (31, 32) else 1.0)
    if 9 <= frame < 15:
        mask &= ~disc(150 + frame, 100, 40)
    track = track_of(mask, frame, started=0 if frame < 25 else 25)
    if 20 <= frame < 23:
        track = replace(track, status="lost")
    other = replace(track_of(disc(230, 30, 15), frame, started=3), id=2)
    return (track, other) if 3 <= frame < 8 else (track,)


@pytest.mark.parametrize("shape", [{}, {"trim": True}, {"every": 5}, {"prior": "none"}])
def test_the_shortcut_gives_what_the_step_gives_and_misses_no_change_of_state(shape):
    stage, taken = stage_with(**shape), 0
    state, outputs = stage.step(None, {"tracks": tracks_on(0)})
    for frame in range(1, 40):
        inputs, before = {"tracks": tracks_on(frame)}, state
        short = stage.shortcut(outputs[NOTE], inputs)
        state, outputs = stage.step(before, inputs)
        if short is not None:
            assert (short["tracks"], state) == (outputs["tracks"], before)
            taken += 1
    assert taken >= 10
