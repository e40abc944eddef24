"""The values that a custom stage gets and gives. See docs/launch.md."""

from contourflow.tracking.types import Command, Motion, Remove, Start, Status, Tick, Track

__all__ = ["Command", "Motion", "Remove", "Start", "Status", "Tick", "Track"]
