"""Scores results against the ground truth."""
