"""The lowest confidences at which an outline is..."""

MIN_VISIBLE = 0.15  # an outline at all;
MIN_TRUSTED = 0.35  # learned from;
MIN_SURE = 0.55  # offered after a loss, and kept as the view to search for.
