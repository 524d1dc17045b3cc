"""Whole training runs as pure functions."""

from jrl.training.driving import resume, train
from jrl.training.run import Run
from jrl.training.scoring import cross_play, evaluate

__all__ = ["Run", "cross_play", "evaluate", "resume", "train"]
