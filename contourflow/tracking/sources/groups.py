"""Splits one moving region among the objects that are in it together.

Each object's last clear image is fitted to the region, the nearest object first. A cell then goes
to the object whose image lies there and has its colour.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box, FloatMap, Image, Mask
from contourflow.algorithms.geometry.boxes import centre_of, enclosing, padded, shifted, size_of
from contourflow.algorithms.jit import jit
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import View, Window, recrop
from contourflow.tracking.life_cycle.target import Target
from contourflow.tracking.outlines import outline_of_cells


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupParams:
    cells_across: int = 14  # Of the smallest object.
    max_cells: int = 160 * 160
    reach: float = 0.5  # Of a fit, in sizes.
    # The cost of a cell of an object's image. On the background it is 1.
    wrong_colour_cost: float = 0.6
    hidden_cost: float = 0.35
    wrong_colour: float = 90.0  # In levels, summed over the channels.
    shift_cost: float = 0.015  # Of a squared standard deviation of the predicted place.
    min_spread: float = 0.08  # In sizes.
    gap_cost: float = 3.0  # For a cell's owner: of a gap of one size to its shape.
    max_gap: float = 0.35
    behind_cost: float = 0.15


GROUPS = GroupParams()


@jit
def _fit_costs(
    pixels: Image, fixed: FloatMap, image: Image, inside: Mask, rates: FloatMap, costs: FloatMap
) -> None:
    """The summed cost of `image` at each shift. Where `fixed` is not negative, that is the cost."""
    reach = len(costs) // 2
    for y in range(reach, inside.shape[0] - reach):
        for x in range(reach, inside.shape[1] - reach):
            if not inside[y, x]:
                continue
            for down in range(len(costs)):
                for across in range(len(costs)):
                    v, u = y + down - reach, x + across - reach
                    cost = fixed[v, u]
                    if cost < 0:
                        error = np.float32(0)
                        for c in range(3):
                            error += abs(np.float32(pixels[v, u, c]) - np.float32(image[y, x, c]))
                        cost = min(error * rates[0], rates[1])
                    costs[down, across] += cost


def prepare_groups() -> None:
    """Compile the kernel, so that the first group does not wait for it."""
    image, plane = np.zeros((1, 1, 3), np.uint8), np.zeros((1, 1), np.float32)
    _fit_costs(image, plane, image, plane > 0, np.zeros(2, np.float32), plane.copy())


def split_region(
    region: Outline, members: Mapping[int, Target], view: View
) -> dict[int, tuple[Box, Outline | None]]:
    """For each member, the full box at which its image fits best, and its part of the region.

    Each of the `members` has a clear image. `view` shows the whole frame.
    """
    boxes = [padded(each.box, GROUPS.reach * size_of(each.box)) for each in members.values()]
    smallest = min(size_of(each.box) for each in members.values())
    finest_px = max(smallest / GROUPS.cells_across, view.window.cell_px)
    window = Window.over(enclosing([region.box, *boxes]), GROUPS.max_cells, finest_px=finest_px)
    pixels, foreground = recrop(view, window).pixels, region.on(window) < 0
    fixed = np.where(foreground, np.float32(-1), np.float32(1))
    fitted, costs = {}, []
    # Nearer objects stand lower in the image.
    for object_id in sorted(members, key=lambda n: -sum(members[n].box[1::2])):
        target = members[object_id]
        fitted[object_id] = box = _fitted_box(target, View(window, pixels), fixed)
        image, inside = _drawn(target, box, window)
        errors = cv2.absdiff(pixels, image).sum(axis=2, dtype=np.float32) / GROUPS.wrong_colour
        gaps = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)
        gaps = gaps * np.float32(window.cell_px / size_of(box))
        cost = GROUPS.wrong_colour_cost * np.where(inside, np.minimum(errors, 1), 1)
        cost += GROUPS.gap_cost * gaps + GROUPS.behind_cost * (
            fixed == np.float32(GROUPS.hidden_cost)
        )
        costs.append(cv2.blur(np.where(gaps < GROUPS.max_gap, cost, np.float32(9)), (3, 3)))
        fixed[inside & foreground] = GROUPS.hidden_cost
    owners = np.where(foreground & (np.min(costs, axis=0) < 8), np.argmin(costs, axis=0), -1)
    return {
        n: (box, outline_of_cells(window, owners == number))
        for number, (n, box) in enumerate(fitted.items())
    }


def _drawn(target: Target, box: Box, window: Window) -> tuple[Image, Mask]:
    """The object's last clear image and its cells, were its full box `box`."""
    clear = target.clear
    assert clear is not None and clear.image is not None
    zoom = size_of(box) / clear.size_px
    (x, y), (u, v) = centre_of(box), centre_of(clear.outline.box)
    motion = np.array([[zoom, 0, x - zoom * u], [0, zoom, y - zoom * v], [0, 0, 1]])
    return recrop(clear.image, window, motion).pixels, clear.outline.on(window, motion) < 0


def _fitted_box(target: Target, view: View, fixed: FloatMap) -> Box:
    size_px, cell_px = size_of(target.box), view.window.cell_px
    image, inside = _drawn(target, target.box, view.window)
    reach = math.ceil(GROUPS.reach * size_px / cell_px)
    costs = np.zeros((2 * reach + 1,) * 2, np.float32)
    rates = np.array([1 / GROUPS.wrong_colour, 1], np.float32) * np.float32(
        GROUPS.wrong_colour_cost
    )
    _fit_costs(view.pixels, fixed, image, inside, rates, costs)
    steps = np.arange(-reach, reach + 1) * cell_px
    across, down = np.hypot(target.filter.spread[:2], GROUPS.min_spread * size_px)
    distances = np.square(steps / down)[:, None] + np.square(steps / across)
    best = (costs / max(int(inside.sum()), 1) + GROUPS.shift_cost * distances).argmin()
    row, column = divmod(int(best), len(steps))
    return shifted(target.box, float(steps[column]), float(steps[row]))
