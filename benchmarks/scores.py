"""What a preset is scored by, and how its scores are written."""

import numpy as np

from jrl.experiments.statistics import iqm, iqm_interval


def metric_of(algo, env):
    if env.name == "bit_flip":
        return "eval_success"
    if algo.plays_mixed:
        return "eval_exploitability"
    if env.name.startswith("smax/"):
        return "eval_win_rate"
    if env.spec.team and not env.spec.cooperative:
        return f"eval_return_{next(iter(env.spec.groups))}"
    return "eval_return"


def rounded(value, scores):
    size = np.abs(scores).max()
    return f"{value:.{1 if size >= 5 else 3 if 0 < size < 0.15 else 2}f}"


def with_interval(scores):
    shape = "{}" + " [{}, {}]" * (len(scores) > 1)
    return shape.format(*(rounded(x, scores) for x in (iqm(scores), *iqm_interval(scores))))
