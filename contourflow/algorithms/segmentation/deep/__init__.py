"""The `accurate` force: the default cues, and cues from a pretrained network."""
