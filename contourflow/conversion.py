"""Tracked objects as other libraries take them."""

import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from contourflow.errors import InputError
from contourflow.results import TrackedObject

if TYPE_CHECKING:
    import supervision


def to_supervision(objects: Iterable[TrackedObject]) -> "supervision.Detections":
    """The visible objects, with boxes, masks, confidences, ids and labels.

    `data["class_name"]` holds the labels, and "" for none. `class_id`, by which annotators choose
    colours, is the same number for a label in every call, and 0 for none.

    Args:
        objects: As `Tracker.update` returns them. Lost ones are left out.
    """
    try:
        import supervision
    except ModuleNotFoundError:
        raise InputError("to_supervision needs supervision: pip install supervision") from None

    shown = [each for each in objects if each.bbox is not None]
    boxes = np.array([each.bbox for each in shown], np.float32).reshape(-1, 4)
    labels = [each.label or "" for each in shown]
    return supervision.Detections(
        xyxy=np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
        mask=np.stack([each.mask for each in shown]) if shown else None,
        confidence=np.array([each.confidence for each in shown], np.float32),
        class_id=np.array([zlib.crc32(label.encode()) >> 1 for label in labels], int),
        tracker_id=np.array([each.id for each in shown], int),
        data={"class_name": np.array(labels, str)},
    )
