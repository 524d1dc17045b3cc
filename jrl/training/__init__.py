"""Whole training runs as pure functions."""

from jrl.training.run import Run, evaluate, train

__all__ = ["Run", "evaluate", "train"]
