"""How often a 95% interval holds the true value: `python -m benchmarks.coverage`."""

import numpy as np

from benchmarks import report
from jrl.experiments import statistics

TRIALS = 2_000
RUNS = 2, 3, 4, 5, 8, 16, 32
GENERATOR = np.random.default_rng(0)
SCORES = {
    "Normal": GENERATOR.normal,
    "Log-normal": GENERATOR.lognormal,
    "Normal, with a tenth failing": lambda size: (
        GENERATOR.normal(size=size) - 10 * (GENERATOR.random(size) < 0.1)
    ),
}


def three_tasks(size):
    return GENERATOR.normal([0.3, 0.6, 0.8], [0.1, 0.3, 0.2], (size, 3))


def coverage(draw, runs):
    truth = statistics.iqm(draw(size=1_000_000))
    intervals = (statistics.iqm_interval(draw(size=runs)) for _ in range(TRIALS))
    return held(truth, intervals)


def held(truth, intervals):
    low, high = np.moveaxis(np.array(list(intervals)), 1, 0)
    return np.mean((low <= truth) & (truth <= high), axis=0)


def of_study(runs):
    """Return the coverage of each aggregate, of a profile's worst point and of an improvement."""
    many, thresholds = three_tasks(1_000_000), [0.2, 0.4, 0.6, 0.8, 1.0]
    truths = statistics.iqm(many), many.mean(), np.median(many.mean(0)), (1 - many).clip(0).mean()
    draws = [three_tasks(runs) for _ in range(TRIALS)]
    aggregates = (np.transpose([*statistics.aggregates(x).values()])[1:] for x in draws)
    profiles = (statistics.profile_interval(x, thresholds) for x in draws)
    chances = (statistics.improvement_interval(x + 0.2, three_tasks(runs)) for x in draws)
    return (
        *held(truths, aggregates),
        held(statistics.performance_profile(many, thresholds), profiles).min(),
        held(np.mean(many + 0.2 > three_tasks(len(many))), chances),
    )


def main():
    rows = [["IQM", name, *(coverage(draw, n) for n in RUNS)] for name, draw in SCORES.items()]
    names = "IQM", "Mean", "Median", "Optimality gap", "Profile", "Improvement"
    shares = np.transpose([of_study(runs) for runs in RUNS])
    rows += [[name, "Three normal tasks", *x] for name, x in zip(names, shares, strict=True)]
    rows = [[*row[:2], *(f"{share:.0%}" for share in row[2:])] for row in rows]
    header = ["Statistic", "Scores", *(f"{runs} seeds" for runs in RUNS)]
    report.write_table("statistics.md", "coverage", header, rows)


if __name__ == "__main__":
    main()
