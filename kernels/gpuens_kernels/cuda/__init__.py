"""The CUDA back end: all nodes of many trees at once. Importing it does not start CUDA."""
