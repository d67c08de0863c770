"""CPU kernels in Numba. Each has a plain PyTorch twin in the layer that calls it."""
