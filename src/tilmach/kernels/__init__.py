"""Kernels for the CPU and the GPU. Each has a plain twin in `tilmach.model.ops`."""
