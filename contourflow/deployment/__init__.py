"""Turns a launch file into files for Nomad, systemd or Compose, and checks a machine."""
