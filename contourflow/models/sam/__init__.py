"""SAM 2.1 tiny (Ravi et al., 2024), run on a small window around one object."""
