"""First outlines from a box, a rough outline or a point."""
