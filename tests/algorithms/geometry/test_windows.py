import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from contourflow.algorithms.geometry.affine import transform_points, translation
from contourflow.algorithms.geometry.search_window import search_window
from contourflow.algorithms.initialisation.prompt_cues import barrier_distance
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmentation.cues.flow import dense_flow, fit_affine
from contourflow.algorithms.window import Window, crop
from contourflow.frames import Frame
from contourflow.results import render
from contourflow.tracking.types import Track

SIZE = (120, 90)
FRAME = Frame(0, 0.0, np.zeros((90, 120, 3), np.uint8))


def track_of(object_id, mask, whole=None):
    whole = None if whole is None else Outline.of_mask(whole)
    return Track(object_id, "tracked", 1.0, Outline.of_mask(mask), 0, 0, whole=whole)


def block(x, y, width, height):
    mask = np.zeros(SIZE[::-1], bool)
    mask[y : y + height, x : x + width] = True
    return mask


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 1000))
def test_a_mask_comes_back_pixel_for_pixel(seed):
    mask = cv2.blur(np.random.default_rng(seed).random(SIZE[::-1]), (5, 5)) > 0.55

    (found,) = render(FRAME, [track_of(1, mask)], SIZE, whole=False).objects

    assert np.array_equal(found.mask, mask)
    assert found.area == mask.sum()
    assert found.centroid == pytest.approx(np.argwhere(mask).mean(axis=0)[::-1] + 0.5)


def test_holes_run_against_outlines():
    ring = block(10, 20, 60, 40) & ~block(30, 30, 10, 10)

    (found,) = render(FRAME, [track_of(1, ring)], SIZE, whole=False).objects

    outer, hole = map(shapely.LinearRing, found.contours)
    assert (outer.is_ccw, hole.is_ccw) == (True, False)
    assert outer.bounds == pytest.approx((10, 20, 70, 60), abs=0.01)
    assert hole.bounds == pytest.approx((30, 30, 40, 40), abs=0.01)


def test_whole_contours_overlap_and_pixels_go_to_the_object_in_front():
    front, behind = block(40, 20, 30, 30), block(20, 25, 40, 20)
    tracks = [track_of(1, behind & ~front, whole=behind), track_of(2, front)]

    result = render(FRAME, tracks, SIZE, whole=True)

    assert np.array_equal(result.labels == 2, front)
    assert shapely.Polygon(result.objects[0].contours[0]).area == pytest.approx(800, abs=1)


@pytest.mark.parametrize("cell_px", [0.5, 1.0, 2.0, 5.0])
def test_a_cut_reads_the_frame_at_its_cells_centres(cell_px):
    ramp = np.tile(np.arange(240, dtype=np.uint8), (200, 1))
    window = Window(40.0, 30.0, cell_px, 16, 16)

    view = crop(ramp, window, translation(7, 0))

    assert view.pixels[3] == pytest.approx(40 + (np.arange(16) + 0.5) * cell_px - 7.5, abs=0.76)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.tuples(*[st.floats(-3000, 3000)] * 2, *[st.floats(0.5, 5000)] * 2),
    st.tuples(*[st.integers(16, 4000)] * 2),
)
def test_a_search_window_is_bounded_and_meets_the_frame(box, size):
    window = search_window(box, size, None, 112 * 112, 0.5)

    assert window.columns % 8 == window.rows % 8 == 0
    assert window.columns * window.rows < 10 * 112 * 112
    assert window.within(size).any()


def test_flow_and_its_robust_fit_recover_a_known_affine_motion_despite_an_outlier():
    before = np.ascontiguousarray(data.gravel()[:128, :128])
    truth = np.vstack([cv2.getRotationMatrix2D((64, 64), 3, 1.04), [0, 0, 1]]) @ translation(2, -3)
    after = cv2.warpAffine(before, truth[:2], (128, 128), borderMode=cv2.BORDER_REFLECT)
    after[20:60, 20:70] = before[26:66, 12:62]

    found = fit_affine(dense_flow(before, after, fine=True), np.ones((128, 128), np.float32))

    corners = np.array([[16, 16], [112, 16], [16, 112], [112, 112]])
    assert transform_points(found, corners) == pytest.approx(
        transform_points(truth, corners), abs=0.4
    )


def test_the_barrier_distance_is_the_height_of_the_wall_to_be_crossed():
    lab = np.full((*SIZE[::-1], 3), 100, np.uint8)
    lab[block(20, 20, 50, 50) & ~block(25, 25, 40, 40), 0] = 180

    height = np.expm1(barrier_distance(lab, block(0, 0, 120, 1)) + 1) * 8

    assert height[45, 45] == pytest.approx(80, abs=0.01)
    assert height[85, 45] == pytest.approx(0, abs=0.01)
