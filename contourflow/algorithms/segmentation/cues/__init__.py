"""Per-cell evidence for an object, from its colour, motion and history."""
