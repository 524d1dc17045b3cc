"""Whole training runs as pure functions."""

from jrl.training.run import Run, train
from jrl.training.scoring import cross_play, evaluate

__all__ = ["Run", "cross_play", "evaluate", "train"]
