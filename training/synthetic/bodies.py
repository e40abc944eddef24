"""Jointed, textured bodies. A body's own coordinates are about one unit across."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from contourflow.algorithms.arrays import Array, Image
from contourflow.synthetic.sprites import Part

_TURN = np.linspace(0, 2 * np.pi, 28, endpoint=False)
Paint = Callable[[], Image]


def oval(rng: np.random.Generator, radii: ArrayLike, rough: float, square: float = 2) -> Array:
    radius = (np.abs(np.cos(_TURN)) ** square + np.abs(np.sin(_TURN)) ** square) ** (-1 / square)
    for wave in range(2, 7):
        radius *= 1 + rng.normal(0, rough / wave) * np.cos(wave * _TURN + rng.uniform(0, 7))
    return np.column_stack([radius * np.cos(_TURN), radius * np.sin(_TURN)]) * np.asarray(radii)


def _bone(rng: np.random.Generator, length: float, width: float) -> Array:
    """Hangs down from the origin, and tapers."""
    shape = oval(rng, (width / 2, length / 2 + width / 3), 0.08, 3.5)
    shape[:, 0] *= 1 - rng.uniform(0, 0.6) * shape[:, 1] / length
    return shape + np.array([0, length / 2])


def _add_limb(
    parts: list[Part],
    rng: np.random.Generator,
    textures: tuple[Image, Image],
    joint: tuple[float, float],
    size: tuple[float, float],
    angle: float,
    swing: float,
    phase: float,
) -> None:
    length, width = size[0] / 2, size[1]
    upper, lower = _bone(rng, length, width), _bone(rng, length, width * 0.7)
    depth = rng.uniform(-0.1, 0.1)
    parts.append(Part(upper, textures[0], joint, None, angle, swing, phase, depth=depth))
    knee = rng.uniform(-0.5, 0.5)
    parts.append(
        Part(lower, textures[1], (0, length), len(parts) - 1, knee, swing * 0.8, phase + 1.2)
    )


def walker(rng: np.random.Generator, paint: Paint) -> list[Part]:
    shirt, trousers, skin = paint(), paint(), paint()
    stride, girth = rng.uniform(0.15, 0.8), rng.uniform(0.8, 1.5)
    parts: list[Part] = []
    for side in (0, np.pi):
        legs = (trousers, trousers if rng.random() < 0.7 else skin)
        _add_limb(
            parts, rng, legs, (0.03 * np.cos(side), 0.05), (0.62, 0.14 * girth), 0, stride, side
        )
    parts.append(Part(oval(rng, (0.13 * girth, 0.27), 0.15, 3), shirt, (0, -0.15), wobble=0.04))
    parts.append(Part(oval(rng, (0.075, 0.095), 0.1), skin, (0.01, -0.49), swing=0.1))
    if rng.random() < 0.6:
        parts.append(Part(oval(rng, (0.07, 0.06), 0.3), paint(), (-0.02, -0.54)))
    if rng.random() < 0.4:
        joint = (rng.uniform(-0.25, 0.25), rng.uniform(-0.25, 0.15))
        parts.append(Part(oval(rng, rng.uniform(0.06, 0.2, 2), 0.3, 3), paint(), joint, depth=0.1))
    for side in (0, np.pi):
        arms = (shirt, shirt if rng.random() < 0.5 else skin)
        shoulder, raised = (0.08 * np.cos(side), -0.35), rng.normal(0, 0.6)
        _add_limb(parts, rng, arms, shoulder, (0.48, 0.08 * girth), raised, stride, side + np.pi)
    return parts


def animal(rng: np.random.Generator, paint: Paint) -> list[Part]:
    coat = paint()
    belly, legs = rng.uniform(0.13, 0.3), (rng.uniform(0.3, 0.6), rng.uniform(0.04, 0.19))
    stride = rng.uniform(0.15, 0.7)
    parts: list[Part] = []
    for x, phase in ((-0.3, 0), (-0.27, np.pi), (0.27, 1), (0.3, 1 + np.pi))[
        : rng.choice([2, 4, 4])
    ]:
        textures = (coat, coat if rng.random() < 0.8 else paint())
        _add_limb(parts, rng, textures, (x, 0), legs, 0, stride, phase)
    _add_limb(parts, rng, (coat, coat), (-0.4, -0.08), (rng.uniform(0.1, 0.4), 0.05), 1, 0.4, 2)
    parts.append(Part(oval(rng, (0.44, belly), 0.15, 2.6), coat, (0, -0.05), wobble=0.03))
    neck = rng.uniform(0.12, 0.38)
    bone = _bone(rng, neck, belly * rng.uniform(0.4, 1.3))
    parts.append(Part(bone, coat, (0.33, -0.1), None, rng.uniform(-2.9, -1.2), 0.15, depth=0.1))
    head = oval(rng, rng.uniform(0.06, 0.15, 2), 0.3)
    parts.append(Part(head, coat if rng.random() < 0.6 else paint(), (0, neck), len(parts) - 1))
    return parts


def _wheel(
    rng: np.random.Generator, tyre: Image, joint: tuple[float, float], radius: float
) -> Part:
    rim = oval(rng, (radius, radius), 0)
    hole = rim * rng.uniform(0.5, 0.8) if radius > 0.16 and rng.random() < 0.4 else None
    return Part(rim, tyre, joint, spin=1.0, hole=hole)


def vehicle(rng: np.random.Generator, paint: Paint) -> list[Part]:
    body, glass, tyre = paint(), paint(), paint() // 3
    height, length = rng.uniform(0.1, 0.3), rng.uniform(0.45, 0.8)
    cabin = (rng.uniform(-0.15, 0.15), -height)
    roof = oval(rng, (length * rng.uniform(0.4, 0.85), rng.uniform(0.08, 0.2)), 0.1, 4)
    parts = [
        Part(roof, body if rng.random() < 0.6 else paint(), cabin, depth=-0.1),
        Part(oval(rng, (length, height), 0.08, rng.uniform(3, 9)), body),
        Part(roof * (0.8, 0.5), glass, (cabin[0], cabin[1] - 0.03), depth=-0.05),
    ]
    if rng.random() < 0.75:
        radius = rng.uniform(0.06, 0.13)
        parts += [_wheel(rng, tyre, (x * length, height), radius) for x in (-0.6, 0.6)]
    return parts


def rider(rng: np.random.Generator, paint: Paint) -> list[Part]:
    parts, tyre = walker(rng, paint), paint() // 2
    radius, reach = rng.uniform(0.12, 0.24), rng.uniform(0.3, 0.45)
    parts += [_wheel(rng, tyre, (x, 0.5), radius) for x in (-reach, reach)]
    return [*parts, Part(oval(rng, (reach, rng.uniform(0.04, 0.18)), 0.5), paint(), (0, 0.3))]


def blob(rng: np.random.Generator, paint: Paint) -> list[Part]:
    coat = paint()
    a, b = rng.uniform(0.22, 0.5, 2)
    parts: list[Part] = []
    for angle in rng.uniform(0, 2 * np.pi, rng.choice([0, 0, 1, 2, 4, 6])):
        joint = (-0.7 * a * np.sin(angle), 0.7 * b * np.cos(angle))
        size = (rng.uniform(0.2, 0.6), np.exp(rng.uniform(np.log(0.03), np.log(0.3))))
        texture = coat if rng.random() < 0.6 else paint()
        _add_limb(
            parts, rng, (texture, texture), joint, size, angle, rng.uniform(0, 0.8), angle * 3
        )
    shape = oval(rng, (a, b), rng.choice([0.02, 0.15, 0.4]), rng.choice([2, 2, 6]))
    parts.append(Part(shape, coat, wobble=rng.choice([0, 0.08])))
    if rng.random() < 0.4:
        parts.append(Part(oval(rng, (a * 0.7, b * 0.5), 0.4), paint(), (0, -b * 0.6), depth=0.2))
    return parts


def pole(rng: np.random.Generator, paint: Paint) -> list[Part]:
    width = np.exp(rng.uniform(np.log(0.015), np.log(0.22)))
    return [
        Part(oval(rng, (width, 3), 0.03, 8), paint(), angle=rng.choice([0, rng.normal(0, 0.7)]))
    ]


def bush(rng: np.random.Generator, paint: Paint) -> list[Part]:
    leaves = paint()
    return [
        Part(oval(rng, rng.uniform(0.02, 0.14, 2), 0.6), leaves, (x, y), swing=0.1, phase=9 * x)
        for x, y in rng.normal(0, 0.3, (rng.integers(4, 14), 2))
    ]


KINDS = (walker, walker, walker, animal, animal, vehicle, vehicle, rider, blob, blob)
