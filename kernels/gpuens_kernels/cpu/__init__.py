"""The Numba back end: one tree per thread, depth first."""
