"""The capture node, and how a coordinator reads frames."""
