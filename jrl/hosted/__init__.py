"""Environments that step in Python, on NumPy arrays. This imports no JAX, for quick workers.

An env crosses one boundary. `inspecting` settles its `Terms` from a sample, and every copy then
runs under them as a `Unit`, whose values fit their spaces and whose randomness is its own.
"""
