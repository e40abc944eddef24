"""Surfaces for bodies and backgrounds."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image
from contourflow.algorithms.photographs import photograph

COLOUR_PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry")
GREY_PHOTOGRAPHS = ("camera", "brick", "grass", "gravel", "coins", "moon")


def clouds(
    rng: np.random.Generator, size: tuple[int, int], grain: float, octaves: int = 3
) -> FloatMap:
    """Smooth noise of unit spread, with blobs about `grain` pixels wide."""
    total = np.zeros(size[::-1], np.float32)
    for octave in range(octaves):
        rows, columns = (int(side * 2**octave / grain) + 2 for side in size[::-1])
        noise = rng.standard_normal((rows, columns), np.float32)
        total += cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC) * 0.6**octave
    return total / total.std()


def everyday_colour(rng: np.random.Generator) -> Array:
    """Mostly dull, as outdoors and in clothes; now and then vivid, black or white."""
    lightness = rng.choice(
        [rng.uniform(15, 60), rng.uniform(50, 190), rng.uniform(190, 245)], p=[0.25, 0.6, 0.15]
    )
    chroma = rng.normal((1, 5), rng.choice([3, 10, 28], p=[0.35, 0.4, 0.25]))
    lab = np.clip([lightness, *(128 + chroma)], 0, 255).astype(np.uint8)
    return cv2.cvtColor(lab[None, None], cv2.COLOR_Lab2BGR)[0, 0].astype(np.float32)


def _photograph_piece(
    rng: np.random.Generator, size: tuple[int, int], names: tuple[str, ...]
) -> FloatMap:
    source = photograph(names[rng.integers(len(names))])
    angle = rng.choice([0, 90, 180, rng.uniform(0, 360)])
    centre: Array = rng.uniform(0.2, 0.8, 2) * source.shape[1::-1]
    matrix: Array = cv2.getRotationMatrix2D(tuple(centre), angle, np.exp(rng.uniform(-0.6, 0.6)))
    matrix[:, 2] += np.divide(size, 2) - centre
    return cv2.warpAffine(source, matrix, size, borderMode=cv2.BORDER_REFLECT).astype(np.float32)


def _dead_leaves(rng: np.random.Generator, size: tuple[int, int], colour: Array) -> FloatMap:
    """Overlapping shapes of all sizes, which have the statistics of clutter."""
    palette = [colour] + [everyday_colour(rng) * 0.6 + colour * 0.4 for _ in range(rng.integers(5))]
    canvas = np.empty((*size[::-1], 3), np.uint8)
    canvas[:] = colour
    count, square = size[0] * size[1] // int(rng.choice([150, 600, 2500])) + 3, rng.random() < 0.4
    radii = np.minimum(2.5 / rng.random((count, 1)) ** 0.7 * rng.uniform(0.5, 2, (count, 2)), 90)
    for (x, y), (a, b) in zip(
        rng.random((count, 2)) * size, radii * rng.uniform(1, 2.5), strict=True
    ):
        shade = (palette[rng.integers(len(palette))] * rng.uniform(0.6, 1.3)).tolist()
        if square:
            cv2.rectangle(canvas, (int(x - a), int(y - b)), (int(x + a), int(y + b)), shade, -1)
        else:
            cv2.ellipse(
                canvas, ((x, y), (2 * a, 2 * b), rng.uniform(0, 180)), shade, -1, cv2.LINE_AA
            )
    return canvas.astype(np.float32)


def surface(
    rng: np.random.Generator, size: tuple[int, int], colour: Array, busy: float = 0.4
) -> Image:
    """A texture around `colour`. With probability `busy` it has many colours and hard edges."""
    if rng.random() >= busy:
        grain = _photograph_piece(rng, size, GREY_PHOTOGRAPHS + COLOUR_PHOTOGRAPHS)[..., 1:2]
        strength = np.exp(rng.uniform(np.log(0.02), np.log(0.35)))
        texture = colour + (colour + 25) * (grain - grain.mean()) / (grain.std() + 5) * strength
    elif rng.random() < 0.55:
        piece = _photograph_piece(rng, size, COLOUR_PHOTOGRAPHS)[..., rng.permutation(3)]
        grey = piece.mean(axis=2, keepdims=True)
        piece = grey + (piece - grey) * rng.uniform(0.15, 1)
        texture = colour + (piece - piece.mean(axis=(0, 1))) * rng.uniform(0.4, 1)
    else:
        texture = _dead_leaves(rng, size, colour)
        texture *= 1 + clouds(rng, size, 8, 2)[..., None] * rng.uniform(0, 0.08)
    shading = clouds(rng, size, rng.uniform(0.15, 0.6) * max(size))[..., None]
    return np.clip(texture * np.exp(shading * rng.uniform(0.02, 0.25)), 0, 255).astype(np.uint8)
