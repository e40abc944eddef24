"""The discriminative appearance model for level sets (DAMLSM)."""
