import numpy as np
import pytest

from contourflow.algorithms.geometry.affine import scale_of, transform_points
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.shape import registration
from contourflow.algorithms.shape.canonical_frame import canonical_grid, shape_of
from tests.support.shapes import X, Y, blob

SIDES = [0, 1.3, 2.6, 3.9, 5.2]


def errors(scale, angle, hidden_towards):
    """Of the recovered centre in pixels, scale and angle, with a quarter of the shape cut off."""
    first = Outline.of_mask(blob())
    grid = canonical_grid(first.box)
    template = shape_of(first, grid.frame_from_cell, grid.shape)
    moved = blob(138, 94, scale, angle)
    along = X * np.cos(hidden_towards) + Y * np.sin(hidden_towards)
    seen = Outline.of_mask(moved & (along < np.quantile(along[moved], 0.75)))

    points = registration.contour_points(seen)
    pose = registration.register(points, template, [grid.frame_from_cell])

    motion = pose @ grid.cell_from_frame
    centre = transform_points(motion, np.array([130.0, 100.0]))
    turned = np.arctan2(motion[1, 0], motion[0, 0])
    return np.hypot(*(centre - (138, 94))), abs(scale_of(motion) / scale - 1), abs(turned - angle)


@pytest.mark.parametrize("hidden_towards", SIDES)
@pytest.mark.parametrize(("scale", "angle"), [(1.15, 0.2), (0.9, -0.15)])
def test_recovers_a_known_transform_with_a_quarter_hidden(scale, angle, hidden_towards):
    centre_px, scale_error, radians = errors(scale, angle, hidden_towards)

    assert centre_px < 1.0
    assert scale_error < 0.02
    assert radians < 0.03


def test_least_squares_is_dragged_by_the_hidden_quarter(monkeypatch):
    robust_px = max(errors(1.0, 0.0, side)[0] for side in SIDES)
    # So wide a Cauchy loss is a parabola.
    monkeypatch.setattr(registration, "WIDTHS_CELLS", np.full((3, 2), 20.0))

    assert np.mean([errors(1.0, 0.0, side)[0] for side in SIDES]) > max(3.0, 5 * robust_px)


def test_a_shape_is_the_distance_to_its_contour_in_grid_cells_at_any_size():
    for radius in (30, 80):
        outline = Outline.of_mask(np.hypot(X - 130, Y - 100) < radius)
        grid = canonical_grid(outline.box)
        shape = shape_of(outline, grid.frame_from_cell, grid.shape)

        cells = np.stack(np.indices(grid.shape)[::-1], axis=-1)
        x, y = np.moveaxis(transform_points(grid.frame_from_cell, cells), -1, 0)
        exact = (np.hypot(x - 130, y - 100) - radius) / grid.cell_px
        assert np.abs(shape - exact.clip(-5, 5)).max() < 0.8
