"""Launch files, and the processes that they ask for."""
