import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from contourflow.cli.evaluate import command
from contourflow.errors import InputError
from contourflow.evaluation.metrics import boundary_measure, read_truth, score_masks
from contourflow.io.palette import MASK_PALETTE
from tests.support.datasets import list_sequences


def square(left, side=40):
    mask = np.zeros((150, 200), bool)
    mask[50 : 50 + side, left : left + side] = True
    return mask


def save(folder, masks, palette=None):
    folder.mkdir(parents=True)
    for index, mask in enumerate(masks):
        if mask is not None:
            image = Image.fromarray(mask.astype(np.uint8))
            if palette is not None:
                image.putpalette(palette.ravel().tolist())
            image.save(folder / f"{index:05}.png")


def evaluate(*arguments):
    done = CliRunner().invoke(command, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(done.output)


def test_shifted_squares_score_as_by_hand():
    scores = score_masks(square(50), square(60))
    assert (scores.J, scores.AR) == (30 / 50, (30 - 20) / 40)
    # The tolerance at this size is 2 px.
    assert score_masks(square(50), square(52)).F == 1 > score_masks(square(50), square(53)).F


def test_empty_masks():
    nothing = square(0, 0)
    assert score_masks(square(50), nothing) == (0, 0, -1)
    assert score_masks(nothing, nothing)[:2] == (1, 1) and math.isnan(
        score_masks(nothing, nothing).AR
    )


@pytest.mark.parametrize("seed", range(3))
def test_f_equals_a_search_over_all_pairs_of_edge_pixels(seed):
    noise = np.random.default_rng(seed).normal(size=(2, 150, 200))
    masks = [gaussian_filter(noise[0] + share * noise[1], 12) > 0.01 for share in (0, 0.4)]
    edges = [
        [(y, x) for y, x in np.ndindex(m.shape) if len({*m[y : y + 2, x : x + 2].flat}) > 1]
        for m in masks
    ]
    near = cdist(*edges) <= 2
    recall, precision = near.any(axis=1).mean(), near.any(axis=0).mean()

    assert boundary_measure(*masks) == pytest.approx(2 / (1 / recall + 1 / precision))


def test_folders_leave_out_the_ends_and_weigh_sequences_equally(tmp_path):
    save(tmp_path / "truth/a", [square(50)] * 5)
    save(tmp_path / "truth/b", [square(50)] * 3)
    save(tmp_path / "found/a/masks", [None, square(50), square(60), None, None])
    save(tmp_path / "found/b", [square(0), square(50), square(0)])

    scores = evaluate(tmp_path / "truth", tmp_path / "found")

    assert scores["sequences"]["a"]["J"] == pytest.approx((1 + 0.6 + 0) / 3)
    assert scores["mean"]["J"] == pytest.approx((1.6 / 3 + 1) / 2)
    assert evaluate(tmp_path / "truth/a", tmp_path / "found/a", "--every", 2)["mean"]["J"] == 0.6


def test_swapped_ids_count_only_per_object(tmp_path):
    save(tmp_path / "truth", [square(10) + 2 * square(100)] * 3)
    save(tmp_path / "found", [2 * square(10) + square(100)] * 3)

    assert evaluate(tmp_path / "truth", tmp_path / "found")["mean"]["J"] == 1
    assert evaluate(tmp_path / "truth", tmp_path / "found", "--per-object")["mean"]["J"] == 0


@pytest.mark.parametrize("options", [[], ["--per-object"]])
@pytest.mark.parametrize("palette", [MASK_PALETTE, None])
def test_void_is_not_scored_but_white_is(tmp_path, palette, options):
    void, nothing = 255 * square(50), 0 * square(10)
    save(tmp_path / "truth", [square(10) + void, square(10) + void, void, void], palette)
    save(tmp_path / "found", [square(10), square(20) | square(10), nothing, nothing], palette)
    save(tmp_path / "white", [255 * square(10)] * 3, palette)
    save(tmp_path / "shifted", [square(20)] * 3, palette)

    scores = evaluate(tmp_path / "truth", tmp_path / "found", *options)["mean"]

    assert scores == {"J": 1, "F": 1, "AR": 1}
    assert evaluate(tmp_path / "white", tmp_path / "shifted", *options)["mean"]["J"] == 0.6
    assert evaluate(tmp_path / "white", tmp_path / "white", *options)["mean"]["J"] == 1
    assert np.array_equal(read_truth(tmp_path / "truth/00000.png"), square(10))


def test_per_object_counts_objects_equally(tmp_path):
    three = square(10) + 2 * square(60) + 3 * square(110)
    save(tmp_path / "truth/three", [three] * 3)
    save(tmp_path / "found/three", [three] * 3)
    save(tmp_path / "truth/one", [square(10)] * 5)
    save(tmp_path / "found/one", [square(20)] * 5)

    scores = evaluate(tmp_path / "truth", tmp_path / "found", "--per-object")

    assert scores["mean"]["J"] == pytest.approx((3 + 0.6) / 4)
    assert scores["sequences"]["three"]["J"] == 1


def test_mistakes_are_not_scored_as_zero(tmp_path):
    save(tmp_path / "truth", [square(50)] * 3)
    save(tmp_path / "small", [square(50)[:99]] * 3)
    save(tmp_path / "none", [])
    for truth, found, cause in [
        ("truth", "gone", "no such folder"),
        ("truth", "none", "holds no mask named"),
        ("truth", "small", "size is 200x99"),
        ("none", "truth", "holds 0 PNG masks"),
    ]:
        with pytest.raises(InputError, match=cause):
            evaluate(tmp_path / truth, tmp_path / found)


def test_a_data_set_pairs_frames_with_masks_or_boxes(tmp_path):
    for name in ("frames/a", "truth/a", "frames/unlabelled"):
        save(tmp_path / name, [square(50)] * 2)
    (tmp_path / "frames/b.mp4").touch()
    (tmp_path / "truth/b.txt").write_text("1,2,3,4\nnan,nan,nan,nan\n")

    a, b = list_sequences(tmp_path)

    assert (a.name, len(a.masks), b.source.name, b.masks) == ("a", 2, "b.mp4", [])
    np.testing.assert_equal(b.boxes, [[1, 2, 3, 4], [np.nan] * 4])
    with pytest.raises(InputError, match="no sequence 'c'"):
        list_sequences(tmp_path, ["c"])
