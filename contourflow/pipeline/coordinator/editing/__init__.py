"""A file's results as a function of its command log. See docs/editing.md.

The run's own results are one layer. Each edited frame adds two, tracked forwards and backwards
from there. `plan` says which layer an object is taken from, and `saving` stores the outcome.
"""
