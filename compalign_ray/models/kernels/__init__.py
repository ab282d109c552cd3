"""CPU kernels, compiled by numba at first use. Each has a plain torch twin that other devices run."""
