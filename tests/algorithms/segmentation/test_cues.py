"""The compiled cues and resampling, against plain NumPy and SciPy."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from contourflow.algorithms.geometry.resample import InverseMap, resample
from contourflow.algorithms.inference import WEIGHTS, has_onnxruntime, with_onnxruntime, with_opencv
from contourflow.algorithms.initialisation.prompt_cues import PROMPT_CUE_COUNT
from contourflow.algorithms.segmentation.cues.background import (
    LocalBackground,
    blank_background,
    compare_background,
    move_background,
    update_background,
)
from contourflow.algorithms.segmentation.cues.colour import compare
from contourflow.algorithms.segmentation.cues.local_affinity import nearby_log_ratios
from contourflow.algorithms.segmentation.cues.stack import CUE_COUNT
from contourflow.algorithms.window import Window
from contourflow.settings import PRESETS
from tests.support.requirements import require

steps, origins = st.floats(-3, 3), st.floats(-40, 40)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.builds(
        InverseMap, steps, st.just(0.0), origins, st.sampled_from([0.0, 0.3]), steps, origins
    ),
    st.sampled_from([None, 9.0]),
    st.booleans(),
    st.sampled_from([np.uint8, np.float32]),
)
def test_resampling_agrees_with_scipy(lookup, fill, averaged, dtype):
    values = np.random.default_rng(0).uniform(0, 30, (17, 23, 3)).astype(dtype)

    found = resample(values, lookup, (11, 13), fill, averaged)

    def at(v, u):
        places = [lookup.c * u + lookup.d * v + lookup.y, lookup.a * u + lookup.x]
        mode = "nearest" if fill is None else "grid-constant"
        return map_coordinates(values[..., 1].astype(float), places, None, 1, mode, fill or 0)

    v, u = np.indices((11, 13))
    offsets = [-0.25, 0.25] if averaged else [0]
    exact = np.mean([at(v + down, u + across) for down in offsets for across in offsets], axis=0)
    # OpenCV, which takes the turned maps, may round places to 1/32 of a cell.
    tolerance = 2 if lookup.c else 0.501 if dtype == np.uint8 else 1e-3
    assert found.dtype == dtype and found[..., 1] == pytest.approx(exact, abs=tolerance)


def test_nearby_cells_vote_by_similarity_of_colour():
    rng = np.random.default_rng(0)
    lab, voters = rng.integers(100, 130, (2, 30, 37, 3), np.uint8)
    chance, found = rng.random((30, 37), np.float32), np.empty((2, 30, 37), np.float32)

    nearby_log_ratios(lab, voters, chance, (2, 6), found)

    for step, plane in zip((2, 6), found, strict=True):
        for y, x in [(0, 0), (15, 20), (29, 36)]:
            reach = step * np.arange(-2, 3)
            near = np.ix_((y + reach).clip(0, 29), (x + reach).clip(0, 36))
            spread = (voters[near] - lab[y, x].astype(float)) ** 2 @ (0.006, 0.033, 0.033)
            inside, outside = (
                (side / (1 + spread) ** 2).sum() for side in (chance[near], 1 - chance[near])
            )
            assert plane[y, x] == pytest.approx(np.log((inside + 0.1) / (outside + 0.1)), abs=1e-3)


def test_the_background_cues_hold_over_the_whole_range_of_colours():
    rng = np.random.default_rng(0)
    image, stored = rng.choice(np.array([0, 1, 90, 128, 255], np.uint8), (2, 20, 30, 4))
    found = np.empty((4, 20, 30), np.float32)

    compare_background(LocalBackground(Window(0.0, 0.0, 1.0, 30, 20), stored), image, found)

    lab, old, known = image[..., :3], stored[..., :3], stored[..., 3] / 255
    gaps = np.abs(lab.astype(float) - old)
    distance = np.log1p(np.minimum(gaps @ (1, 2, 2), 255) / 8)
    darkening = np.log((lab[..., 0] + 8.0) / (old[..., 0] + 8.0))
    cues = [2 * distance - 2, np.clip(3 * darkening, -3, 3), np.log1p(gaps @ (0, 0.5, 0.5))]
    assert found == pytest.approx(np.array([*(known * cues), 2 * known - 1]), abs=1e-4)
    assert compare(image, stored) == pytest.approx(np.array([known, distance]), abs=1e-4)


def test_the_background_learns_only_what_is_clear_of_the_object():
    window, hidden = Window(0.0, 0.0, 1.0, 30, 20), np.zeros((20, 30), np.float32)
    hidden[:, 20:] = 1
    background = blank_background(window)

    for colour in [(100, 50, 250, 255)] * 4 + [(200, 0, 250, 255)]:
        background = update_background(background, np.full((20, 30, 4), colour, np.uint8), hidden)
    panned = move_background(background, window.part(-10, 0, 30, 20), np.eye(3)).image

    assert (background.image[:, :19] == (115, 43, 250, 255)).all()
    assert not background.image[:, 19:].any()
    assert (panned[1:-1, 11:29] == (115, 43, 250, 255)).all() and not panned[:, :10, 3].any()


@pytest.mark.parametrize(
    ("name", "cues"),
    [("default", CUE_COUNT), ("start", PROMPT_CUE_COUNT)],
)
def test_both_runtimes_give_the_same_as_windows_change(name, cues):
    require(has_onnxruntime(), "needs onnxruntime")
    one, other = (opened(WEIGHTS / f"{name}.onnx") for opened in (with_onnxruntime, with_opencv))

    for shape in [(112, 112), (40, 160), (112, 112)]:
        values = np.random.default_rng(shape).normal(size=(1, cues, *shape)).astype(np.float32)
        for mine, theirs in zip(one(values), other(values), strict=True):
            assert mine == pytest.approx(theirs, abs=1e-3)


LATE_KERNELS = """
import gc, sys, numba
from contourflow import Tracker
from contourflow.synthetic import demo_scene

def loaded():
    kernels = [k for k in gc.get_objects() if type(k) is numba.core.registry.CPUDispatcher]
    return {(k.py_func.__name__, str(kind)) for k in kernels for kind in k.signatures}

tracker, scene = Tracker(sys.argv[1]), demo_scene(0, (356, 200))
before = loaded()
tracker.add(scene.shot(0).image, mask=scene.shot(0).labels)
tracker.add(scene.shot(0).image, point=(30, 30))
for index in range(1, len(scene), 2):
    tracker.update(scene.shot(index).image)
print(sorted(loaded() - before))
"""


@pytest.mark.parametrize("preset", sorted(PRESETS.keys() - {"accurate"}))
def test_no_frame_waits_for_a_kernel(preset):
    late = subprocess.check_output([sys.executable, "-c", LATE_KERNELS, preset], text=True)

    assert late.strip() == "[]"
