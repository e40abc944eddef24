"""The default tracker: cues, fused by a small net."""
