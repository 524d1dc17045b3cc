"""Logged experience, to learn from with no env."""

from jrl.data.dataset import Dataset

__all__ = ["Dataset"]
