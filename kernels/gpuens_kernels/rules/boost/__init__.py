"""What decides a boosted tree, compiled for both devices."""
