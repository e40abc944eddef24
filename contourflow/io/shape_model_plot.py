"""Draws a shape model: its mean, its modes and the transitions between them."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image
from contourflow.algorithms.shape.training import ShapeModel

TILE_PX, SQUARE_PX, LINE_PX = 180, 40, 26
TILES_A_ROW = 6
SHOWN_COMPONENTS = 5
WHITE, DARK, FILL = (255, 255, 255), (40, 40, 40), (235, 200, 160)
LESS, MORE = (180, 110, 20), (30, 110, 230)


def draw_model(model: ShapeModel) -> Image:
    subspace, modes, mean = model.subspace, model.modes, model.mean
    deviations = 2 * np.sqrt(subspace.variances)[:, None] * subspace.basis
    components = [
        _tile(f"component {number}", mean, deviation.reshape(mean.shape))
        for number, deviation in enumerate(deviations[:SHOWN_COMPONENTS], 1)
    ]
    tiles = [
        _tile(f"mode {number}", *mode)
        for number, mode in enumerate(zip(modes.means, 2 * modes.sigmas, strict=True), 1)
    ]
    rows = [
        _caption(f"The mean of {len(model.coefficients)} shapes, and its components at 2 sigma"),
        np.hstack([_tile("mean", mean), *components]),
        _caption("Modes, with 2 sigma to each side"),
        *(np.hstack(tiles[n : n + TILES_A_ROW]) for n in range(0, len(tiles), TILES_A_ROW)),
        _caption("Transitions in percent, from the row's mode to the column's"),
        _matrix(modes.transitions),
    ]
    width = max(row.shape[1] for row in rows)
    padded = [
        np.pad(r, ((0, 8), (8, 8 + width - r.shape[1]), (0, 0)), constant_values=255) for r in rows
    ]
    return np.vstack(padded)


def _blank(height: int, width: int) -> Image:
    return np.full((height, width, 3), WHITE, np.uint8)


def _write(image: Image, text: str, x: int, y: int) -> None:
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, DARK, 1, cv2.LINE_AA)


def _caption(text: str) -> Image:
    image = _blank(LINE_PX, TILES_A_ROW * TILE_PX)
    _write(image, text, 0, LINE_PX - 6)
    return image


def _tile(title: str, shape: FloatMap, deviation: FloatMap | None = None) -> Image:
    size = [max(side * TILE_PX // max(shape.shape), 1) for side in shape.shape[::-1]]

    def inside(phi: FloatMap) -> Array:
        return (cv2.resize(phi, size) < 0).astype(np.uint8)

    image = _blank(size[1] + LINE_PX, TILE_PX)
    _write(image, title, 0, LINE_PX - 8)
    drawing = image[LINE_PX:]
    drawing[:, : size[0]][inside(shape) > 0] = FILL
    lines = (
        [(shape, DARK)]
        if deviation is None
        else [(shape + deviation, LESS), (shape - deviation, MORE)]
    )
    for phi, colour in lines:
        contours, _ = cv2.findContours(inside(phi), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(drawing, contours, -1, colour, 1, cv2.LINE_AA)
    return image


def _matrix(probabilities: Array) -> Image:
    side = (len(probabilities) + 1) * SQUARE_PX
    image = _blank(side, side)
    for (row, column), probability in np.ndenumerate(probabilities):
        x, y = (column + 1) * SQUARE_PX, (row + 1) * SQUARE_PX
        shade = WHITE + np.sqrt(probability) * np.subtract(MORE, WHITE)
        image[y : y + SQUARE_PX - 1, x : x + SQUARE_PX - 1] = shade
        _write(image, f"{100 * probability:.0f}", x + 6, y + 25)
    for number in range(1, len(probabilities) + 1):
        _write(image, str(number), number * SQUARE_PX + 6, 28)
        _write(image, str(number), 6, number * SQUARE_PX + 25)
    return image
