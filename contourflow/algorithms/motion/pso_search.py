"""The search of Hu et al. (2013), section VII, seeded so that it reaches across the frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap
from contourflow.algorithms.motion.appearance import Template, describe
from contourflow.algorithms.motion.matching import PoseMatcher, match_shifts, peak
from contourflow.algorithms.motion.pose import LOG_SCALE
from contourflow.algorithms.motion.search import GlobalSearch, SearchRequest, SearchResult
from contourflow.algorithms.window import View, Window

# Clerc and Kennedy's constriction, under which a swarm converges. The paper gives no values.
INERTIA = 0.7298
ACCELERATION = 1.496
SCAN_CELLS_ACROSS = 11
PEAKS = 5
LOST_SCALES = (0.7, 1.0, 1.4)
ITERATIONS = 8
# Per pose parameter; x and y are fractions of the template's size.
SEED_SPREAD = np.array([0.04, 0.04, 0.06, 0.06, 0.03, 0.02])
# A change by this much costs 0.01 of match: the flow that follows copes better with too little
# rotation and scaling than with too much.
WARP_UNITS = np.array([0.05, 0.05, 0.04, 0.03])
MAX_ELAPSED = 6  # Warps grow with the root of the frames skipped, up to this many.


@dataclass(frozen=True, slots=True)
class SearchParams:
    jump_reach: float = 0.6  # In template sizes: a longer jump costs no more.
    jump_cost: float = 0.2  # This and the rest are in units of match.
    partial_jump_cost: float = 0.5  # A small part of an object matches too many things.
    camera_cost: float = 0.03
    distractor_cost: float = 0.8
    outside_cost: float = 0.3
    distance_cost: float = 0.2
    random_cost: float = 0.08
    min_seed_lead: float = 0.02  # Of the best seed over the prediction, for the swarm to run.
    min_lead: float = 0.03  # Of the swarm's best over the prediction.
    min_match: float = 0.35
    min_lost_match: float = 0.52


PARAMS = SearchParams()


def pso_maximise(
    fitness: Callable[[Array], Array], particles: Array, iterations: int, rng: np.random.Generator
) -> Array:
    """Hu et al. (2013), eqs. (33) to (35): the best state that `particles`, one a row, reach."""
    own_best, own_fitness = particles.copy(), fitness(particles)
    velocity = np.zeros_like(particles)
    for own_pull, shared_pull in ACCELERATION * rng.random((iterations, 2, *particles.shape)):
        best = own_best[own_fitness.argmax()]
        velocity = (
            INERTIA * velocity
            + own_pull * (own_best - particles)
            + shared_pull * (best - particles)
        )
        particles = particles + velocity
        found = fitness(particles)
        better = found > own_fitness
        own_best[better], own_fitness[better] = particles[better], found[better]
    return own_best[own_fitness.argmax()]


class PsoSearch(GlobalSearch):
    refines_predictions = True

    def find(
        self, search: SearchRequest, now: View, before: View | None, rng: np.random.Generator
    ) -> SearchResult:
        template = search.template
        features, _ = describe(now.pixels, template.posterior)
        matcher = PoseMatcher(template, search.subspace, now.window, features)
        expected = np.r_[search.expected, 0, 0, 0, 0]
        scales = LOST_SCALES if search.lost else (1.0,)
        seeds = np.vstack(
            [expected, *(_peaks(template, now.window, features, s)[0] for s in scales)]
        )
        if before is None:
            seed_costs = _occupied_costs(search, seeds, np.zeros(2)) + _return_costs(
                search, seeds, rng
            )
        else:
            earlier, _ = describe(before.pixels, template.posterior)
            camera = _camera_shift(earlier[0], features[0]) * now.window.cell_px
            seeds = np.vstack([seeds, np.r_[camera, 0, 0, 0, 0]])
            seed_costs = _jump_costs(search, seeds, camera) + _occupied_costs(search, seeds, camera)
            matches = matcher(seeds)
            # Usually only the object's appearance has changed, and no other place matches well.
            scores = matches - seed_costs
            if search.elapsed == 1 and scores.max() < scores[0] + PARAMS.min_seed_lead:
                return SearchResult(expected, float(matches[0]), False)
            earlier_matcher = PoseMatcher(template, search.subspace, now.window, earlier)
            seed_costs += _distractor_costs(search, seeds, camera, matches, earlier_matcher)

        def nearest_seed(poses: Array) -> Array:
            return np.square(poses[:, None, :2] - seeds[:, :2]).sum(axis=2).argmin(axis=1)

        warp_scale = math.sqrt(min(search.elapsed, MAX_ELAPSED))
        warp_units = WARP_UNITS * warp_scale * (1, 4 if search.lost else 1, 1, 1)

        def fitness(poses: Array) -> Array:
            warp_costs = 0.01 * np.square(poses[:, 2:] / warp_units).sum(axis=1)
            return matcher(poses) - warp_costs - seed_costs[nearest_seed(poses)]

        # Most particles start around the most promising seeds.
        seed_fitness = fitness(seeds)
        odds = np.exp(10 * seed_fitness)
        parents = rng.choice(len(seeds), self.particles, p=odds / odds.sum())
        spread = SEED_SPREAD * (template.size_px, template.size_px, *[warp_scale] * 4)
        particles = seeds[parents] + spread * rng.standard_normal((self.particles, 6))
        particles[0] = seeds[seed_fitness.argmax()]
        best = pso_maximise(fitness, particles, ITERATIONS, rng)[None]
        match, score = float(matcher(best)[0]), float(fitness(best)[0])
        if search.lost:
            occupied = _occupied_costs(search, best, np.zeros(2))[0]
            return SearchResult(best[0], match, match - occupied > PARAMS.min_lost_match)
        return SearchResult(
            best[0], match, match > PARAMS.min_match and score > seed_fitness[0] + PARAMS.min_lead
        )


def scan(template: Template, view: View) -> tuple[Array, Array]:
    """The shifts at which the template best matches a view, and those matches."""
    poses, matches = _peaks(template, view.window, describe(view.pixels, template.posterior)[0], 1)
    return poses[:, :2], matches


def _peaks(
    template: Template, window: Window, features: FloatMap, scale: float
) -> tuple[Array, Array]:
    """The template's best coarse matches at `scale` times its size: their poses, and how good."""
    _, _, width, height = template.window.box
    shrink = min(window.cell_px * SCAN_CELLS_ACROSS / (scale * template.size_px), 1.0)
    columns, rows = max(round(window.columns * shrink), 2), max(round(window.rows * shrink), 2)
    if shrink < 1:
        features = np.array(
            [cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA) for plane in features]
        )
    cell_px = np.divide(window.box[2:], (columns, rows))
    across, down = np.clip(np.rint(scale * np.divide((width, height), cell_px)), 1, (columns, rows))
    matches = match_shifts(features, *template.resized(int(across), int(down)))
    maxima = np.flatnonzero(matches == cv2.dilate(matches, np.ones((5, 5), np.uint8)))
    maxima = maxima[np.argsort(-matches.ravel()[maxima], kind="stable")[:PEAKS]]
    corners = np.array([peak(matches, *divmod(int(at), matches.shape[1])) for at in maxima])
    poses = np.zeros((len(corners), 6))
    poses[:, :2] = (
        (corners + np.array([across, down]) / 2) * cell_px + window.box[:2] - template.centre
    )
    poses[:, LOG_SCALE] = math.log(scale)
    return poses, matches.ravel()[maxima]


def _camera_shift(before: FloatMap, now: FloatMap) -> Array:
    """How the image as a whole has moved, in cells."""
    shift, _ = cv2.phaseCorrelate(before - before.mean(), now - now.mean())
    return np.nan_to_num(np.array(shift))


def _jump_costs(search: SearchRequest, seeds: Array, camera: Array) -> Array:
    """An object is most likely where it was predicted, or where the camera's motion puts it."""
    max_cost = PARAMS.jump_cost if search.whole else PARAMS.partial_jump_cost

    def cost(anchor: Array) -> Array:
        gaps = np.linalg.norm(seeds[:, :2] - anchor, axis=1) / search.template.size_px
        return max_cost * (1 - np.exp(-np.square(gaps / PARAMS.jump_reach)))

    return np.minimum(cost(search.expected), PARAMS.camera_cost + cost(camera))


def _return_costs(search: SearchRequest, seeds: Array, rng: np.random.Generator) -> Array:
    """A lost object more likely returns near where it went, and a match needs real pixels.

    The random part lets near-best places be tried: the best may fail its check on every frame.
    """
    extent = np.exp(seeds[:, [LOG_SCALE]]) * search.template.window.box[2:]
    corners = search.template.centre + seeds[:, :2] - extent / 2
    visible = np.minimum(corners + extent, search.frame_size) - np.maximum(corners, 0)
    outside = 1 - np.maximum(visible / extent, 0).prod(axis=1)
    far = np.linalg.norm(seeds[:, :2], axis=1) / math.hypot(*search.frame_size)
    return (
        PARAMS.outside_cost * outside
        + PARAMS.distance_cost * far
        + PARAMS.random_cost * rng.random(len(seeds))
    )


def _occupied_costs(search: SearchRequest, seeds: Array, camera: Array) -> Array:
    """A seed in another object's box, and nearer to its place than to its own, is that object."""
    halves = search.others[:, 2:] / 2
    offsets = (
        (search.template.centre + seeds[:, :2] - camera)[:, None] - search.others[:, :2] - halves
    )
    occupied = (np.abs(offsets) < halves).all(axis=2)
    if not search.lost:
        own_gaps = [
            np.linalg.norm(seeds[:, :2] - at, axis=1) for at in (camera, camera + search.expected)
        ]
        occupied &= np.linalg.norm(offsets, axis=2) < np.minimum(*own_gaps)[:, None]
    return PARAMS.distractor_cost * occupied.any(axis=1)


def _distractor_costs(
    search: SearchRequest, seeds: Array, camera: Array, matches: Array, before: PoseMatcher
) -> Array:
    """A place away from the object that already matched on the previous frame is a distractor."""
    size_px = search.template.size_px
    steps = 0.08 * size_px * np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
    poses = np.repeat(seeds[:, None], len(steps), axis=1)
    poses[:, :, :2] += steps - camera
    earlier = before(poses.reshape(-1, 6)).reshape(len(seeds), -1).max(axis=1)
    apart = np.linalg.norm(seeds[:, :2] - camera, axis=1) > 0.6 * size_px
    return PARAMS.distractor_cost * apart * np.clip((earlier - matches) / 0.2 + 1, 0, 1)
