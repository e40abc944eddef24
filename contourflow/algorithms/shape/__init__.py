"""Shape priors: Hu et al. (2013), sections V and VI."""
