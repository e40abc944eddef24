"""A file's coordinator: tracks the layers of `io.edits`, saves the outcome, and serves frames."""
