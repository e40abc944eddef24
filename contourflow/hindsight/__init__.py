"""A second look at a file's objects, which knows what came after each frame. See docs/editing.md.

`reading` makes `paths` of the records, `scores` rates a link between two ends of paths, and
`linking` makes the best links. `objects` sums up the outcome, and `scan` runs all those. `edits`
words the outcome for the command log, and `doubts` lists the links that a user should check.
"""
