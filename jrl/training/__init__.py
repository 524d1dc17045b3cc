"""Whole training runs as pure functions."""

from jrl.training.collecting import collect
from jrl.training.driving import resume, train
from jrl.training.estimating import estimate_return
from jrl.training.run import Run
from jrl.training.scoring import cross_play, evaluate

__all__ = ["Run", "collect", "cross_play", "estimate_return", "evaluate", "resume", "train"]
