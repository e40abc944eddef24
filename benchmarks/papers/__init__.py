"""Repeats the experiments of Hu et al. (2013) and of DAMLSM."""
