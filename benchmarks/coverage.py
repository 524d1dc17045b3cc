"""How often the 95% interval holds the true IQM: `python -m benchmarks.coverage`."""

import numpy as np

from benchmarks import report
from jrl.experiments.statistics import iqm, iqm_interval

TRIALS = 1_000
RUNS = 4, 8, 16, 32
GENERATOR = np.random.default_rng(0)
SCORES = {
    "Normal": GENERATOR.normal,
    "Log-normal": GENERATOR.lognormal,
    "Normal, with a tenth failing": lambda size: (
        GENERATOR.normal(size=size) - 10 * (GENERATOR.random(size) < 0.1)
    ),
}


def coverage(draw, runs):
    truth = iqm(draw(size=1_000_000))
    intervals = (iqm_interval(draw(size=runs)) for _ in range(TRIALS))
    return np.mean([low <= truth <= high for low, high in intervals])


if __name__ == "__main__":
    rows = [[name, *(f"{coverage(draw, n):.0%}" for n in RUNS)] for name, draw in SCORES.items()]
    report.write_table(
        "experiments.md", "coverage", ["Scores", *(f"{n} seeds" for n in RUNS)], rows
    )
