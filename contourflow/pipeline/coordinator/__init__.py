"""The coordinator of one stream: its loop, its state, and what it tells clients."""
