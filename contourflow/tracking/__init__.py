"""What happens to an object on one frame: commands, hypotheses, status and identity."""
