"""Shares the foreground among a known number of objects, each of which is taken as an ellipse."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.regions import Region
from contourflow.tracking.life_cycle.matching import load_solver


@dataclass(frozen=True, slots=True, kw_only=True)
class BodyParams:
    # Costs, where a region that accounts for all of a body's mass is worth 1.
    far_cost: float = 0.6
    lost_cost: float = 0.3
    hidden_cost_per_s: float = 0.1  # Of staying in a region that has no room for it.
    velocity_s: float = 0.06  # Time constants.
    shape_s: float = 0.3
    shrink_s: float = 5.0  # Of its mass, so that it is known again after hiding.
    edge: float = 3.0  # The squared distance in deviations at which a body's own cells thin out.
    fit_steps: int = 8


BODIES = BodyParams()
MIN_MASS = 0.15  # Of an object's. Less is a shadow, a reflection or a dropping.


@dataclass(frozen=True, slots=True, eq=False)
class Blob:
    """The cells of some regions."""

    points: Array  # (n, 2), in frame coordinates.
    masses: Array  # Area times contrast.
    cell_px: float

    @staticmethod
    def of(*regions: Region) -> "Blob":
        side, points, masses = regions[0].window.cell_px, [], []
        for each in regions:
            assert each.contrast is not None
            points.append((np.argwhere(each.inside)[:, ::-1] + 0.5) * side + each.box[:2])
            masses.append((each.contrast[each.inside] + 1.0) * side**2)
        return Blob(np.concatenate(points), np.concatenate(masses), side)

    @property
    def mass(self) -> float:
        return float(self.masses.sum())

    def body(self, shares: Array | float = 1.0) -> "Body":
        """The ellipse of some share of each cell."""
        masses = self.masses * shares + 1e-9
        centre = masses @ self.points / masses.sum()
        offsets = self.points - centre
        (xx, xy), (_, yy) = ((offsets.T * masses) @ offsets / masses.sum()).tolist()
        mean, half = (xx + yy) / 2 + self.cell_px**2 / 3, math.hypot((xx - yy) / 2, xy)
        axes, angle = np.sqrt([mean + half, mean - half]), math.atan2(2 * xy, xx - yy) / 2
        return Body(centre, axes, angle, float(masses.sum()), np.zeros(2))


@portable
class Body:
    centre: Array
    axes: Array  # The deviations along and across it.
    angle: float
    mass: float
    velocity: Array
    hidden_s: float = 0.0  # For how long it has shared a region that has no room for it.

    @property
    def size_px(self) -> float:
        return 4 * math.sqrt(self.axes.prod())

    def distances(self, points: Array) -> Array:
        """Squared, in deviations."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.square((points - self.centre) @ ([[cos, -sin], [sin, cos]] / self.axes)).sum(1)

    def predicted(self, elapsed_s: float) -> "Body":
        return replace(self, centre=self.centre + self.velocity * elapsed_s)

    def after(self, seen: "Body", elapsed_s: float, room: float | None) -> "Body":
        """From its prediction. In company it keeps its shape, and `room` of it has space."""
        elapsed_s, miss = max(elapsed_s, 1e-3), seen.centre - self.centre
        rate = 1 - math.exp(-elapsed_s / BODIES.velocity_s)
        has_jumped = math.hypot(*miss) > 2 * self.size_px + elapsed_s * math.hypot(*self.velocity)
        velocity = (self.velocity + rate * miss / elapsed_s) * (not has_jumped)
        moved = replace(self, centre=seen.centre, angle=seen.angle, velocity=velocity, hidden_s=0.0)
        if room is not None:
            return replace(moved, hidden_s=(self.hidden_s + elapsed_s) * bool(room < 1 / 4))
        mass_s = BODIES.shape_s if seen.mass > self.mass else BODIES.shrink_s
        axes = self.axes + min(elapsed_s / BODIES.shape_s, 1) * (seen.axes - self.axes)
        mass = self.mass + min(elapsed_s / mass_s, 1) * (seen.mass - self.mass)
        return replace(moved, axes=axes, mass=mass)


def assign(bodies: Mapping[int, Body], blobs: Sequence[Blob]) -> dict[int, list[int]]:
    """For each blob that is taken, its bodies. Each further one finds less mass left for it."""
    if not (bodies and blobs):
        return {}
    own = np.array([each.mass for each in bodies.values()])[:, None]
    hidden_s = np.array([each.hidden_s for each in bodies.values()])[:, None]
    centres = np.array([each.centre for each in bodies.values()])
    sizes = np.array([each.size_px for each in bodies.values()])
    places, costs = [], []
    for at, blob in enumerate(blobs):
        gaps = np.sqrt(np.square(centres[:, None] - blob.points[::2]).sum(axis=2).min(axis=1))
        away = (gaps + np.hypot(*(centres - blob.points.mean(axis=0)).T) / 8) / sizes
        earlier = np.arange(max(int(np.count_nonzero(gaps < sizes)), 1))
        room = np.clip(blob.mass / own - earlier, 0, 1)
        cost = (BODIES.far_cost * away / (away + 1))[:, None] - room
        cost += BODIES.hidden_cost_per_s * hidden_s * (earlier > 0) * (1 - room)
        cost += BODIES.lost_cost * (gaps > sizes)[:, None] * np.where(earlier > 0, 9, 1)
        cost += blob.mass < MIN_MASS * own
        places += [at] * len(earlier)
        costs.append(cost)
    lost = np.full((len(bodies), len(bodies)), BODIES.lost_cost)
    taken: dict[int, list[int]] = {}
    for key, column in zip(bodies, load_solver()(np.hstack([*costs, lost]))[1], strict=True):
        if column < len(places):
            taken.setdefault(places[column], []).append(key)
    return taken


def fitted(bodies: Sequence[Body], blob: Blob) -> tuple[list[Body], Array]:
    """The bodies, moved and turned to cover a blob together, and the owner of each cell.

    This is EM for a mixture of Gaussians, but that they may overlap: each has its own cells whole.
    """
    for _ in range(BODIES.fit_steps):
        distances = np.array([each.distances(blob.points) for each in bodies])
        shares = np.exp((distances.min(axis=0) - distances) / 2)
        shares = np.maximum(shares / shares.sum(axis=0), (1 + np.tanh(BODIES.edge - distances)) / 2)
        seen = map(blob.body, shares)
        bodies = [
            replace(body, centre=now.centre, angle=now.angle) if now.mass > 1e-3 else body
            for body, now in zip(bodies, seen, strict=True)
        ]
    return list(bodies), np.argmin([each.distances(blob.points) for each in bodies], axis=0)


def first_owners(blob: Blob, count: int) -> Array:
    """The owner of each cell, of `count` objects that have not been seen apart."""
    whole, best = blob.body(), (math.inf, np.zeros(len(blob.points), int))
    for angle in (whole.angle, whole.angle + math.pi / 2):
        ranks = (blob.points @ (math.cos(angle), math.sin(angle))).argsort().argsort()
        owners = ranks * count // len(ranks)
        for _ in range(BODIES.fit_steps):
            bodies = [blob.body(owners == n) for n in range(count)]
            costs = [each.distances(blob.points) / 4 + math.log(each.size_px) for each in bodies]
            owners = np.argmin(costs, axis=0)
        best = min(best, (np.min(costs, axis=0).mean(), owners), key=lambda each: each[0])
    return best[1]
