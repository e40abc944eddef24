"""The `accurate` preset's keyframes: when they are due, and what they correct."""
