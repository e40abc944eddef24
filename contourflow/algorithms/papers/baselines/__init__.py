"""What the papers compare themselves against. No preset uses these."""
