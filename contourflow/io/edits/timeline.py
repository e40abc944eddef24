"""Each object's presence and confidence along the file, in a fixed number of bins."""

from dataclasses import dataclass

import numpy as np

from contourflow.io.edits.merge import Results
from contourflow.transports.codec import Body


@dataclass(frozen=True, slots=True)
class TimelineParams:
    doubtful_below: float = 0.5  # A confidence. A lost object is doubtful too.
    max_doubtful: int = 10_000


PARAMS = TimelineParams()


def timeline(results: Results, frames: range, bins: int) -> Body:
    first, last, every = frames.start, frames.stop - 1, frames.step
    step = -(-((last - first) // every + 1) // bins) * every
    count = (last - first) // step + 1
    presence, lowest = np.full((2, len(results.ids), count), np.nan, np.float32)
    doubtful: set[int] = set()
    for row, object_id in enumerate(results.ids):
        chosen = results.confidences(object_id, frames)
        indices, confidence = chosen[:, 0].astype(int), chosen[:, 1]
        in_bin = (indices - first) // step
        listed = np.bincount(in_bin, minlength=count)
        seen = np.bincount(in_bin, ~np.isnan(confidence), count)
        presence[row, listed > 0] = seen[listed > 0] / listed[listed > 0]
        np.fmin.at(lowest[row], in_bin, confidence)
        is_doubtful = ~(confidence >= PARAMS.doubtful_below)
        doubtful.update(indices[is_doubtful & np.diff(is_doubtful, prepend=False)].tolist())
    objects = [
        {"id": each, "label": results.labels.get(each), "fixed": results.fixed_frames(each)}
        for each in results.ids
    ]
    return {
        "first": first,
        "last": last,
        "step": step,
        "objects": objects,
        "presence": presence,
        "confidence": lowest,
        "doubtful": sorted(doubtful)[: PARAMS.max_doubtful],
    }
