"""Compiled code behind gpuens: shared rules, and a CPU and a CUDA back end. Never imports gpuens."""
