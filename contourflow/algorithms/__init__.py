"""Arrays in, arrays out. Knows nothing of the rest of the package."""
