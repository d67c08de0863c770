"""Numba kernels for x86 processors."""
