"""Where an object has gone: its look, local matching, and searches over affine poses."""
