"""Reads the masks, polygons and detections that start objects."""
