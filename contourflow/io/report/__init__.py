"""A result folder as one HTML page, which needs no script and no network."""
