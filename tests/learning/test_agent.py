"""The scores of `jrl.Agent()`, on seeds that it was not tuned on."""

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
pytestmark = pytest.mark.long


@pytest.fixture
def final(tmp_path_factory, monkeypatch):
    """The tests share a folder, so that a task is trained once."""
    monkeypatch.setattr(agent, "RUNS", tmp_path_factory.getbasetemp() / "agent")
    with jax.numpy_rank_promotion("allow"):
        yield lambda name: agent.measure(name)["final"]


@pytest.mark.parametrize("name", TARGETS)
def test_one_setting_reaches_each_tasks_score(final, name):
    assert iqm(final(name)) >= TARGETS[name][0]


@pytest.mark.parametrize("name", TARGETS)
def test_no_seed_fails(final, name):
    assert min(final(name)) >= TARGETS[name][1]
