"""Scores, and generated scenes with known truth."""
