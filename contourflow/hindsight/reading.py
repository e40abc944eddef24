"""Turns a file's records, and some of its images, into sightings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.geometry.boxes import covered_fraction
from contourflow.hindsight.paths import Sighting
from contourflow.hindsight.scores import colours_of
from contourflow.io.edits.objects import stored_object
from contourflow.zones.geometry import is_reidentified

_SAMPLE_S = 0.13  # Between two samples of the colours.
_USUAL_S = 2.0  # Over which an object's usual colours are averaged.


class Reader:
    """Takes the records in order. `step_s` is the usual time between two."""

    def __init__(self, step_s: float) -> None:
        self._step_s = step_s
        self.time = -step_s  # It always goes forwards, even if the file's clock does not.
        self._clock: float | None = None
        self._sampled = -np.inf
        self._sums: dict[int, Array] = {}
        self._usual: dict[int, Array] = {}

    def read(self, record: Mapping[str, Any], image: Image | None = None) -> list[Sighting]:
        step_s = 0.0 if self._clock is None else record["time"] - self._clock
        step_s = step_s if step_s > 0 else self._step_s
        self.time, self._clock = self.time + step_s, record["time"]
        seen = [each for each in record["objects"] if each["bbox"]]
        boxes = [tuple(each.get("full_bbox") or each["bbox"]) for each in seen]
        sightings = [
            Sighting(
                *(record["frame"], self.time, step_s, each["id"], box, record["size"]),
                max((covered_fraction(box, b) for b in boxes if b is not box), default=0),
                *(each.get("identity", 1.0), each.get("score", 1.0), each.get("label")),
                *(each["status"] == "tracked", is_reidentified(each)),
            )
            for each, box in zip(seen, boxes, strict=True)
        ]
        if image is not None and self.time >= self._sampled + _SAMPLE_S:
            self._sampled = self.time
            self._sums = {
                e["id"]: self._sums[e["id"]] for e in record["objects"] if e["id"] in self._sums
            }
            for each, sighting in zip(seen, sightings, strict=True):
                sighting.colours = colours_of(image, stored_object(each, record["size"]))
                earlier = self._sums.get(sighting.track, 0) * np.float32(1 - _SAMPLE_S / _USUAL_S)
                self._sums[sighting.track] = (
                    earlier + np.float32(sighting.clearness) * sighting.colours
                )
            self._usual = {at: e / (np.linalg.norm(e) + 1e-9) for at, e in self._sums.items()}
        usual = [(e.track, self._usual[e.track]) for e in sightings if e.track in self._usual]
        for sighting in sightings:
            sighting.crowd = [colours for track, colours in usual if track != sighting.track]
        return sightings
