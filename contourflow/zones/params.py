"""The thresholds that keep jitter and short losses from raising events."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class EventParams:
    """Fractions are of the object's height, unless a comment says otherwise."""

    margin_px: float = 2.0  # The jitter of any outline.
    margin_fraction: float = 0.05  # That of walking feet.
    far_fraction: float = 0.25  # So far past an edge is more than a step on it.
    clear_fraction: float = 0.9  # Of an outline's area: so much must be on one side of a line.
    feet_fraction: float = 0.2  # The lowest part, which holds both feet.
    hidden_fraction: float = 0.15  # With more of the full box below the outline, feet are hidden.
    upright_ratio: float = 1.8  # Height over width.
    near_s: float = 1.0  # A change counts after so long, if the object is still near the edge.
    far_s: float = 0.1  # Or after so long, if its feet are well past it.
    lost_s: float = 2.0  # An object that is lost for so long has left.
    parked_s: float = 2.0  # One that has not travelled so long after it entered was parked there.
    min_score: float = 0.5  # Below it, an object's events wait.
    sliver_px: float = 2.0  # An outline that is thinner on average says nothing of an object.
    cut_sliver_px: float = 6.0  # The same, for what shows of one that is cut off or hidden.
    outage_s: float = 5.0  # A gap between records is an outage if it is so long,
    outage_steps: float = 5.0  # and so many times the usual one.
    pause_s: float = 1.0  # So is a time of this length in which the scene was not shown.
    same_place_iou: float = 0.5  # After an outage, a visit goes on if the boxes overlap so much.
    speed_memory_s: float = 0.4  # The time constant over which ground speed is averaged.
    rest_s: float = 1.0  # A stationary object whose box has not moved for so long has speed 0.
    speed_after_s: float = 0.2  # Until an object has been seen for so long, it has no speed.
    step_fraction: float = 0.15  # Of a box's shorter side: a shorter step is no distance yet.
    top_speed_s: float = 1.0  # The top speed is the mean over so long.
    better_image: float = 1.2  # A view replaces an object's image if it rates so many times higher.


PARAMS = EventParams()
