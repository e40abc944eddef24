"""A feed's video: its packets are kept in short segments, and cut into clips."""
