"""The networks. This package imports only torch, numpy and, for its CPU kernels, numba."""
