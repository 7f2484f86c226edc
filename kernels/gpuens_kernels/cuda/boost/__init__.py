"""Gradient boosting on a GPU."""
