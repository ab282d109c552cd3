"""Kernels that are compiled at first use: by numba for a CPU, and by Triton for a GPU. Each has a plain twin."""
