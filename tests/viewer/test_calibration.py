import numpy as np
import pytest

from contourflow.errors import InputError
from contourflow.viewer.calibration import grid_of

SIZE, FOCAL_PX, HEIGHT_M, HORIZON_PX = (1280, 720), 900, 6, 100
SQUARE = [[0, 0], [90, 0], [90, 90], [0, 90]]


def on_ground(pixels):
    """For a level pinhole camera."""
    x, y = np.moveaxis(np.array(pixels, float), -1, 0)
    ahead = FOCAL_PX * HEIGHT_M / (y - HORIZON_PX)
    return np.stack([ahead * (x - SIZE[0] / 2) / FOCAL_PX, ahead], axis=-1)


@pytest.mark.parametrize("origin", [(0, 0), (691_003.3, 5_334_000.7)], ids=["local", "map"])
def test_the_grid_lies_on_whole_steps_of_the_ground_and_ends_below_the_horizon(origin):
    pixels = [[300, 650], [1000, 600], [800, 350], [450, 330]]
    table = {"pixels": pixels, "metres": (on_ground(pixels) + origin).tolist()}
    grid = grid_of({"kind": "ground", "table": table}, SIZE)

    assert grid["step"] == 2 and np.array(grid["lines"])[..., 1].min() > HORIZON_PX + 100
    steps = (on_ground(grid["lines"]) + origin) / 2
    off_line = np.abs(steps - steps[:, :1].round()).max(axis=1)
    assert off_line.min(axis=1).max() < 0.02
    assert np.bincount(off_line.argmin(axis=1)).min() > 15  # In both directions.


def test_a_scale_gives_squares_of_a_round_size():
    table = {"pixels": [[10, 10], [310, 410]], "metres": 0.25}  # 2,000 px a metre.
    grid = grid_of({"kind": "scale", "table": table}, SIZE)
    upright = {x0 for (x0, _), (x1, _) in grid["lines"] if x0 == x1 and 0 <= x0 <= SIZE[0]}
    assert (grid["step"], upright) == (0.05, set(range(0, SIZE[0], 100)))


@pytest.mark.parametrize(
    ("kind", "pixels", "metres", "message"),
    [
        ("scale", SQUARE[:2], 0, "Give a length above zero"),
        ("scale", SQUARE[:1] * 2, 1, "two different ends"),
        ("ground", SQUARE, [[0, 0], [1, 0], [0, 1], [1, 1]], "their positions are not in the same"),
        ("ground", SQUARE, [[0, 0], [1, 0], [2, 0], [0, 1]], "the positions in metres lie on one"),
        ("ground", SQUARE, [[0, 0], [0, 0], [1, 1], [0, 1]], "two points have the same position"),
        ("ground", [*SQUARE[:3], [45, 0]], SQUARE, "points in the image lie on one line"),
    ],
)
def test_a_mistake_is_told_in_the_pages_words(kind, pixels, metres, message):
    with pytest.raises(InputError, match=message):
        grid_of({"kind": kind, "table": {"pixels": pixels, "metres": metres}}, SIZE)
