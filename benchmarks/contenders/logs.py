"""The made-up log on which offline updates are timed."""

import numpy as np

ROWS = 100_000


def arrays(workload):
    """Return observations, actions, rewards and terminations."""
    random = np.random.default_rng(0)
    shapes = (ROWS, workload["obs"]), (ROWS, workload["action"]), (ROWS,)
    columns = (random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)
    return *columns, np.arange(ROWS) % 200 == 199
