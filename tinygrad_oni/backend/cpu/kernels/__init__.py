"""Numba kernels. They trust their arguments: the modules one level up check them first."""
