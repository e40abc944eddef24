"""What the life cycle asks of the detector for the next frames."""

import math

from contourflow.tracking.life_cycle.population import SILENT_S, Population
from contourflow.tracking.life_cycle.target import Target
from contourflow.tracking.types import DetectorRequest

NEW_S = 3.0  # What the detector has not named by then is of no class that it looks for.
RACING_SIZES_S = 3.0


def request_of(frame: Population) -> DetectorRequest:
    recent = [each for each in frame.targets.values() if each.lost_s < 2 * SILENT_S]
    detected = [each for each in recent if each.undetected_s < 2 * SILENT_S]
    moving = (each for each in recent if each.has_travelled and not each.stationary)
    return DetectorRequest(
        # Only a fixed camera's foreground tells when something new comes.
        is_urgent=not frame.scene.fixed or any(map(_is_unsettled, recent)),
        detected=tuple(each.box for each in detected),
        unnamed=tuple(each.box for each in moving if each.undetected_s >= 2 * SILENT_S),
        is_racing=any(map(_is_racing, detected)),
    )


def _is_racing(target: Target) -> bool:
    return math.hypot(*target.filter.velocity) > RACING_SIZES_S * max(target.box[2:])


def _is_unsettled(target: Target) -> bool:
    if target.id is None:
        return target.age_s < NEW_S and not target.lost_s
    is_in_doubt = target.last_sure is not None or target.missed_s > 0
    is_new = target.score < 0.95 or target.age_s < SILENT_S
    return is_new or (not target.stationary and (is_in_doubt or target.is_fast))
