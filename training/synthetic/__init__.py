"""Random scenes with ground truth, drawn by `contourflow.synthetic`."""
