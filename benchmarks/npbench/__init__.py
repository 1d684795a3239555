"""NPBench's NumPy kernels, unchanged, beside the ports that its authors wrote for Numba and JAX."""
