"""The values that a custom stage gets and gives. See docs/launch.md."""

from contourflow.tracking.types import (
    Command,
    Detections,
    Motion,
    Remove,
    Start,
    Status,
    StreamOptions,
    Tick,
    Track,
)

__all__ = [
    "Command",
    "Detections",
    "Motion",
    "Remove",
    "Start",
    "Status",
    "StreamOptions",
    "Tick",
    "Track",
]
