"""Measurements from the foreground of a scene that holds a known number of objects."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.geometry.boxes import centre_of, shifted
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.scene.regions import Region
from contourflow.algorithms.window import View
from contourflow.tracking.life_cycle.population import Population
from contourflow.tracking.measurement import Measurement
from contourflow.tracking.outlines import outline_of_cells, outline_of_regions
from contourflow.tracking.sources.bodies import (
    BODIES,
    MIN_MASS,
    Blob,
    Body,
    assign,
    first_owners,
    fitted,
)
from contourflow.tracking.sources.foreground import region_measurement
from contourflow.tracking.types import StreamOptions

Bodies = dict[int, Body]  # By the key of the target.


def counted_measurements(
    life: Population, before: Bodies, options: StreamOptions, views: Mapping[str, View]
) -> tuple[Bodies, list[Measurement]]:
    """One for each object that shows, and one for each free place if a region can fill it."""
    assert options.count is not None
    regions, elapsed_s, found = life.scene.regions, life.tick.elapsed_s, []
    bodies = with_new_bodies(life, {key: each.predicted(elapsed_s) for key, each in before.items()})
    blobs = [Blob.of(each) for each in regions]
    if heaviest := sorted(blobs, key=lambda each: -each.mass)[: options.count]:
        # One that was lost while the camera moved is taken to be like those that show.
        for key in sorted({*life.keys.values()} - bodies.keys() - life.shown.keys()):
            place = np.array(centre_of(life.targets[key].last_box))
            bodies[key] = replace(heaviest[len(heaviest) // 2].body(), centre=place)
    taken = assign(bodies, blobs)
    free = sorted(set(range(len(blobs))) - taken.keys(), key=lambda at: -blobs[at].mass)
    after = {key: replace(each, velocity=np.zeros(2)) for key, each in bodies.items()}
    for at, keys in taken.items():
        if len(keys) == 1:
            body = bodies[keys[0]]
            pieces = [n for n in free if body.distances(blobs[n].points).min() < BODIES.edge]
            free, own = [n for n in free if n not in pieces], [regions[n] for n in (at, *pieces)]
            after[keys[0]] = body.after(Blob.of(*own).body(), elapsed_s, None)
            found.append(region_measurement(life, outline_of_regions(own), keys[0], views))
            continue
        fits, owners = fitted([bodies[key] for key in keys], blobs[at])
        spare = blobs[at].mass - sum(each.mass for each in fits)
        for number, (key, fit) in enumerate(zip(keys, fits, strict=True)):
            after[key] = bodies[key].after(fit, elapsed_s, 1 + spare / fit.mass)
            box = life.targets[key].box
            box = shifted(box, *(fit.centre - centre_of(box)).tolist())
            outline = _part(regions[at], owners == number)
            found.append(region_measurement(life, outline, key, views, box))
    found = [replace(each, is_sure=True) for each in found if each.outline or each.is_part]

    places = options.count - len(life.keys)
    usual = np.median([each.mass for each in bodies.values()] or 0)
    least = 0 if options.empty else MIN_MASS * usual
    wanted = [at for at in free if blobs[at].mass > least][: max(places, 0)]
    for left, at in zip(range(len(wanted) - 1, -1, -1), wanted, strict=True):
        count = round(regions[at].area_px2 / options.empty.usual_area_px2) if options.empty else 1
        count = max(min(count, places - left), 1)
        owners, places = first_owners(blobs[at], count), places - count
        for outline in filter(None, (_part(regions[at], owners == n) for n in range(count))):
            new = region_measurement(life, outline, None, views)
            found.append(replace(new, is_sure=options.empty is not None))
    return after, found


def with_new_bodies(life: Population, bodies: Bodies) -> Bodies:
    """An object that is new, or that the user has marked, is the foreground under its outline."""
    bodies = {key: bodies[key] for key in life.keys.values() if key in bodies}
    for key in life.in_view:
        if (outline := life.shown[key].outline) and (key not in bodies or life.targets[key].drawn):
            near = (each for each in life.scene.regions if each.window.overlaps(outline.window))
            parts = [replace(r, inside=r.inside & (outline.on(r.window) < 0)) for r in near]
            if any(each.inside.any() for each in parts):
                bodies[key] = Blob.of(*parts).body()
    return bodies


def _part(region: Region, chosen: Array) -> Outline | None:
    cells = region.inside.copy()
    cells[region.inside] = chosen
    return outline_of_cells(region.window, cells) if chosen.any() else None
