"""Which layer each frame of an edited object comes from, and the proxy. No stage runs here."""

from contextlib import closing

import numpy as np
import pytest
from pydantic_core import to_json

from contourflow.frames import Frame
from contourflow.io.edits.merge import Results
from contourflow.io.edits.objects import object_of
from contourflow.io.edits.store import RUN, LayerStore
from contourflow.io.prompts.command_log import CommandLog, Present
from contourflow.io.prompts.stored import Prompt, encode_mask
from contourflow.pipeline.coordinator.editing.proxy import PART_FRAMES, Proxy
from tests.support.media import number_of, numbered

SIZE = (64, 32)
NOW = Present(0, SIZE)
RIGHT, WRONG, LOST = 8, 40, None


def square(x):
    mask = np.zeros(SIZE[::-1], bool)
    if x is not None:
        mask[8:18, x : x + 10] = True
    return mask


def prompt(frame, scope="both", object_id=1, x=RIGHT):
    shape = {"remove": True} if x is None else {"mask": encode_mask(square(x))}
    return Prompt(frame=frame, id=object_id, scope=scope, size=SIZE, **shape)


def fill(store, layer, places):
    """Object 1 at those x from frame 0 on. Its confidence tells the layer."""
    for frame, x in enumerate(places):
        listed = object_of(1, square(x)).record() | {"confidence": 0.9 if layer == RUN else 0.8}
        store.add(layer, to_json({"frame": frame, "time": frame, "objects": [listed]}), None)


@pytest.fixture
def store(tmp_path):
    (tmp_path / ".state").mkdir()
    with closing(LayerStore(tmp_path)) as opened:
        yield opened


@pytest.mark.parametrize(
    ("ahead", "behind", "sources"),
    [
        ([RIGHT] * 9, [RIGHT] * 9, "FFFFFBBB"),
        ([RIGHT] * 3 + [WRONG] * 6, [RIGHT] * 9, "FBBBBBBB"),
        ([RIGHT] * 3 + [WRONG] * 6, [WRONG] * 2 + [RIGHT] * 7, "FFFFFBBB"),
        ([RIGHT] * 7 + [LOST] * 2, [LOST] * 7 + [RIGHT] * 2, "FFFFFFFB"),
    ],
)
def test_between_two_fixed_frames_the_pass_that_arrives_right_is_taken(
    store, ahead, behind, sources
):
    prompts = CommandLog(prompts=(prompt(0, "run"), prompt(8)))
    fill(store, RUN, ahead)
    results = Results(store, prompts, 0)
    backward, forward = results.plan.passes
    assert (backward.end, forward.end) == (0, None)
    fill(store, backward.layer, behind)
    fill(store, forward.layer, [RIGHT] * 9)

    found = [results.on(frame, SIZE).objects[0].confidence for frame in range(8)]

    assert "".join({0.9: "F", 0.8: "B"}[each] for each in found) == sources


def test_an_edit_ends_its_neighbours_passes_and_leaves_their_layers(store):
    one = CommandLog(prompts=(prompt(10), prompt(50)))
    before, after = (
        Results(store, each, 0).plan.passes for each in (one, one.with_prompt(prompt(30), NOW))
    )

    ends = {(each.frame, each.backward): each.end for each in after}
    assert ends == {
        **{(10, True): 0, (10, False): 30, (30, True): 10},
        **{(30, False): 50, (50, True): 30, (50, False): None},
    }
    assert {each.layer for each in before} < {each.layer for each in after}


def test_paint_keeps_its_pixels_over_another_object_and_an_erased_one_is_gone(store):
    fill(store, RUN, [RIGHT] * 3)
    painted = CommandLog(prompts=(prompt(1, object_id=2, x=RIGHT + 6),))

    under, over = Results(store, painted, 0).on(1, SIZE).objects
    assert np.array_equal(over.mask, square(RIGHT + 6))
    assert under.bbox == (RIGHT, 8, 6, 10)

    erased = Results(store, painted.with_prompt(prompt(None, x=None), NOW), 0)
    assert erased.ids == [2] and erased.on(0, SIZE).objects == []


def test_the_proxy_gives_each_frame_under_its_own_index(tmp_path):
    (tmp_path / ".state").mkdir()
    proxy, indices = Proxy(tmp_path, 3, 2), range(3, 3 + 2 * PART_FRAMES, 2)
    proxy.write(3, (Frame(index, index / 25, numbered(index)) for index in indices))

    assert proxy.first_missing() == indices[-1] + 2
    for index in indices:
        frame, size = next(proxy.read(index))
        assert (frame.index, number_of(frame.image), size) == (index, index, (160, 96))
