"""Affine maps, resampling and search windows."""
