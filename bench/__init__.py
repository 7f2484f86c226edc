"""Benchmarks. Run them from the root of a checkout, as `python -m bench.<name>`."""
