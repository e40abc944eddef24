"""Each source turns what it has seen into measurements, and changes no target."""
