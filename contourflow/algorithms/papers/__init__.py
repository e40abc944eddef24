"""The segmenters of the two papers: Hu et al. (2013) and DAMLSM."""
