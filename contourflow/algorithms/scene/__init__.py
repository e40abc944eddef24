"""Finding moving objects without being told where they are."""
