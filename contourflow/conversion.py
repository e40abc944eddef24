"""Tracked objects as other libraries take them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from contourflow.errors import InputError
from contourflow.labels import folded_label, label_matches
from contourflow.models.detection.classes import COCO_CLASSES
from contourflow.results import TrackedObject

if TYPE_CHECKING:
    import supervision

_UNLABELLED = "object"
# It grows by each new label, so that a class keeps its number, and its colour, from call to call.
_CLASS_IDS = {name: number for number, name in enumerate((*COCO_CLASSES, _UNLABELLED))}


def to_supervision(
    objects: Iterable[TrackedObject], classes: Sequence[str] | None = None
) -> "supervision.Detections":
    """The visible objects, with boxes, masks, confidences, ids and labels.

    `data` holds `class_name`, which is "" without a label, `identity`, `score` and `stationary`.

    Args:
        objects: As `Tracker.update` returns them. Lost ones are left out.
        classes: The names in which `class_id` is an index, as `ConfusionMatrix` takes them. An
            object without a label is an "object". By default they are COCO's 80, then "object",
            then other labels in the order in which they first come.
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
        class_id=np.array([_class_id(label or _UNLABELLED, classes) for label in labels], int),
        tracker_id=np.array([each.id for each in shown], int),
        data={
            "class_name": np.array(labels, str),
            "identity": np.array([each.identity for each in shown], np.float32),
            "score": np.array([each.score for each in shown], np.float32),
            "stationary": np.array([each.stationary for each in shown], bool),
        },
    )


def _class_id(label: str, classes: Sequence[str] | None) -> int:
    if classes is None:
        return _CLASS_IDS.setdefault(folded_label(label), len(_CLASS_IDS))
    matches = [number for number, name in enumerate(classes) if label_matches(label, name)]
    if not matches:
        raise InputError(f"classes lacks {label!r}; add it, or leave such objects out")
    # Its own name comes before a group such as "vehicle".
    return min(matches, key=lambda number: folded_label(classes[number]) != folded_label(label))
