"""The CPU backend: checks and allocation here, compiled loops in `kernels`."""
