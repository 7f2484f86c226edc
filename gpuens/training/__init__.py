"""Training loops, written once for both devices."""
