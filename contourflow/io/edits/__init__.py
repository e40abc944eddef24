"""A file's results as a function of its command log. See docs/editing.md.

The run's own results are one layer. Each edited frame adds two, tracked forwards and backwards
from there. `plan` says which layers are needed, `spans` which one an object is taken from,
and `merge` puts a frame together.
"""
