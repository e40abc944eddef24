"""The result folder: what it holds, writing it so that a kill loses nothing, and reading it."""
