"""Scalar Python that decides what a model is, compiled unchanged for both devices."""
