"""The one score of a measurement against a target, and the one assignment that uses it."""

import json
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.geometry.boxes import centre_of
from contourflow.algorithms.inference import WEIGHTS as WEIGHTS_FOLDER
from contourflow.tracking.life_cycle.features import PairFeatures, reach_px
from contourflow.tracking.life_cycle.target import Target
from contourflow.tracking.measurement import Measurement

WEIGHTS_FILE = WEIGHTS_FOLDER / "matching.json"  # `training.fit_matching` writes it.
# By the kind of pair, and then by feature.
WEIGHTS: dict[str, dict[str, float]] = json.loads(WEIGHTS_FILE.read_text())
BRIEF_LOSS_S = 0.25  # After a shorter one, a region is matched as if there had been none.
MIN_LOG_ODDS = -2.0  # For a pair to be assigned.
SURE_LOG_ODDS = 6.0


def load_solver() -> Callable[[Array], tuple[Array, Array]]:
    """SciPy is slow to load, and many runs never need it."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment


def _best_pairs(gains: Array) -> tuple[Array, Array]:
    """The rows and columns whose gains, which are not negative, have the largest sum."""
    rows = np.flatnonzero(gains.any(axis=1))
    columns = gains[rows].argmax(axis=1)
    # The solver is needed only where rows compete for a column.
    return (rows, columns) if len(set(columns)) == len(rows) else load_solver()(-gains)


def kind_of(target: Target, measurement: Measurement) -> str:
    """A "candidate" must show by its looks that it is the target."""
    if measurement.source == "detector":
        return "detection"
    if measurement.source == "segmenter" and not target.lost_s:
        return "outline"
    is_lost = target.id is not None and target.lost_s > BRIEF_LOSS_S
    return "candidate" if is_lost or measurement.source in ("segmenter", "views") else "region"


class Matcher:
    def __init__(self, targets: Mapping[int, Target], size: tuple[int, int]) -> None:
        self.targets, self._size = targets, size
        self._others: dict[int, list[Target]] = {}

    def features(self, key: int, measurement: Measurement) -> PairFeatures:
        target = self.targets[key]
        if key not in self._others:
            others = (t for n, t in self.targets.items() if n != key and t.is_known)
            self._others[key] = [each for each in others if each.is_apart_from(target)]
        return PairFeatures(
            target, measurement, self._others[key], self._size, measurement.owner == key
        )

    def log_odds(self, key: int, measurement: Measurement) -> float:
        """That `measurement` shows the object that the target first was."""
        if measurement.is_sure and measurement.owner is not None:
            return SURE_LOG_ODDS if measurement.owner == key else -np.inf
        target, features = self.targets[key], self.features(key, measurement)
        # Only its looks can show that what was found far off is a lost object.
        may_be_far = features.own and not (target.lost_s and target.has_twin)
        if not (features.is_near or may_be_far):
            return -np.inf
        weights = WEIGHTS[kind_of(target, measurement)]
        return sum(weight * getattr(features, name) for name, weight in weights.items())

    def assign(
        self, measurements: Sequence[Measurement], least: Mapping[int, float]
    ) -> dict[int, tuple[int, float]]:
        """For each target with a match: the position of its measurement, and the log-odds.

        `least` has the log-odds that some targets need.
        """
        keys, owners = list(self.targets), [each.owner for each in measurements]
        lost = [each for each in self.targets.values() if each.id is not None and each.lost_s]
        centres = [centre_of(each.box) for each in measurements]
        are_detections = any(each.source == "detector" for each in measurements)
        odds = np.full((len(keys), len(measurements)), -np.inf)
        gains = np.zeros(odds.shape)
        for row, (key, target) in enumerate(self.targets.items()):
            # What moves fast cannot turn back, however well what follows it may fit.
            is_bound = target.is_fast and key in owners
            reach = reach_px(target)
            for column, each in enumerate(measurements):
                is_near = math.dist(centres[column], centre_of(target.box_on(each.index))) < reach
                if each.owner == key or (is_near and not (each.is_part or is_bound)):
                    odds[row, column] = self.log_odds(key, each)
            odds[row, odds[row] < least.get(key, -np.inf)] = -np.inf
            # What lies at a target's place is its own, unless another fits it.
            gains[row] = np.maximum(odds[row] - MIN_LOG_ODDS, [1e-3 * (n == key) for n in owners])
            # What has appeared since an object was lost may be that object, and yields to it.
            # So does what a detector's second box of an object has begun.
            is_other = all(target.is_known and target.is_apart_from(t) for t in lost)
            if target.id is None and (are_detections or not is_other):
                gains[row] = np.minimum(gains[row], -MIN_LOG_ODDS) + gains[row] / 100
        pairs = zip(*_best_pairs(gains), strict=True) if gains.any() else ()
        return {keys[r]: (int(c), float(odds[r, c])) for r, c in pairs if gains[r, c]}
