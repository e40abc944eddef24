"""The graph, the coordinator, checkpoints, launch files and supervision."""
