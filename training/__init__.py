"""Scripts that fit the weights shipped in the package. They alone need PyTorch."""
