"""An object's first outline from a prompt, and its next from the last."""
