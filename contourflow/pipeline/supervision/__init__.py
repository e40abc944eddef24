"""Starts the processes of a launch, and starts them again when they die."""
