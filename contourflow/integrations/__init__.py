"""Services that pass a running graph's results on to other systems."""
