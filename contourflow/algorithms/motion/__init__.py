"""Where an object has gone: its appearance, local matching, and searches over affine poses."""
