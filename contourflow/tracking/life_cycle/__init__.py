"""What is believed about each object, and how measurements change that."""
