"""The default force: colour and motion cues, fused by a small net."""
