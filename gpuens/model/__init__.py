"""Fitted models, which live on the host."""
