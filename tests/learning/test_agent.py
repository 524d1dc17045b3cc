"""The scores of `jrl.Agent()`, on seeds that had no say in its setting."""

import jax
import pytest

from benchmarks import agent
from jrl.experiments.statistics import iqm

# The least IQM, and the least score of any seed.
TARGETS = {
    "CartPole": (495, 450),
    "Acrobot": (-85, -100),
    **dict.fromkeys(("Pendulum", "Pendulum*1000", "Pendulum/1000"), (-155, -175)),
    "LunarLander": (240, 180),
    "Breakout": (25, 15),
    "HalfCheetah": (9_000, 7_000),
    "Hopper": (2_800, 1_800),
    "Walker2d": (3_600, 2_000),
}


@pytest.mark.long
@pytest.mark.parametrize("name", TARGETS)
def test_one_setting_reaches_each_tasks_score(name, tmp_path, monkeypatch):
    monkeypatch.setattr(agent, "RUNS", tmp_path)
    with jax.numpy_rank_promotion("allow"):
        final = agent.measure(name)["final"]
    assert iqm(final) >= TARGETS[name][0]
    assert min(final) >= TARGETS[name][1]
