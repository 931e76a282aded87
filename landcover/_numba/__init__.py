"""Short vectors for numba's kernels, and the cache of their machine code."""
