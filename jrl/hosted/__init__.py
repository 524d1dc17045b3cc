"""Environments that step in Python, on NumPy arrays. This imports no JAX, for quick workers."""
