"""The camera's motion, its background, and the regions that move against it."""
