"""Calls stages, in this process or in workers."""
