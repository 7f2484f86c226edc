"""Gradient boosting on the CPU."""
