"""The scores that the presets must reach, on seeds that they were not tuned on."""

import jax
import pytest

from benchmarks import results
from jrl.experiments.statistics import iqm
from jrl.presets import PRESETS

SPEAKER = "on mpe/simple_speaker_listener"
TARGETS = {
    "dqn on CartPole-v1": 490,
    "ppo on CartPole-v1": 498,
    **{f"{name} on CartPole-v1": 475 for name in ("rainbow", "pqn")},
    "dqn on Acrobot-v1": -80,
    "dqn on MountainCar-v0": -103,
    "ppo on Pendulum-v1": -172,
    **{f"{name} on Pendulum-v1": -158 for name in ("ddpg", "td3", "sac", "tqc")},
    "crossq on Pendulum-v1": -160,
    "crossq on gymnasium/HalfCheetah-v5": 7_000,
    "tqc on gymnasium/Hopper-v5": 2_000,
    **{f"pqn on {x}": y for x, y in zip(results.MINATAR, (15, 28, 58, 131), strict=True)},
    **{f"{name} on MemoryChain-bsuite": 0.9 for name in ("dqn", "ppo")},
    "dqn on bit_flip": 0.95,
    "dqn on Snake-misc": 22,
    f"maddpg {SPEAKER} with discrete actions": -20,
    "maddpg on mpe/simple_spread": -32,
    "maddpg on mpe/simple_reference": -20,
    "mappo on mpe/simple_spread": -25,
    f"happo {SPEAKER}": -14,
    **{f"{name} on smax/3m": 0.9 for name in ("ippo", "mappo", "happo")},
    **{f"{name} on smax/3m": 0.85 for name in ("vdn", "qmix", "pqnvdn")},
    **{f"{name} on smax/2s3z": 0.9 for name in ("mappo", "vdn")},
    "ppo on gymnasium/LunarLander-v3": 242,
    "dqn on gymnasium/LunarLander-v3": 154,
    "sac on gymnasium/HalfCheetah-v5": 5_500,
    "pqn on atari/Pong": 0,
    "sac on playground/CartpoleSwingup": 800,
    "ippo on overcooked/cramped_room": 220,
}
pytestmark = pytest.mark.long


@pytest.fixture
def measure(tmp_path_factory, monkeypatch):
    """The tests share a folder, so that a preset is trained once."""
    monkeypatch.setattr(results, "RUNS", tmp_path_factory.getbasetemp() / "results")
    with jax.numpy_rank_promotion("allow"):
        yield lambda name: results.measure(next(each for each in PRESETS if str(each) == name))


@pytest.mark.parametrize("name", TARGETS)
def test_a_preset_reaches_its_score(measure, name):
    row = measure(name)
    assert iqm(row["final"]) >= TARGETS[name]
    if "Memory" in name:
        assert abs(iqm(row["checks"]["Return without memory"])) < 0.2


@pytest.mark.parametrize("name", ["maddpg", "matd3", "haddpg", "hatd3", "hasac"])
def test_every_seed_finds_a_language(measure, name):
    final = measure(f"{name} {SPEAKER}")["final"]
    assert len(final) == 16
    assert min(final) > -16


@pytest.mark.parametrize(
    ("name", "least"),
    [
        *((f"{name} on CartPole-v1", 450) for name in ("dqn", "ppo", "rainbow", "pqn")),
        ("dqn on Acrobot-v1", -100),
        (f"maddpg {SPEAKER} with discrete actions", -20),
        (f"happo {SPEAKER}", -20),
    ],
)
def test_no_seed_fails(measure, name, least):
    row = measure(name)
    assert len(row["final"]) == 16
    assert min(row["final"]) >= least


@pytest.mark.parametrize(("game", "most"), [("kuhn_poker", 0.01), ("leduc_poker", 0.1)])
def test_poker_is_hardly_exploitable(measure, game, most):
    assert iqm(measure(f"mmd on {game}")["final"]) <= most


def test_no_line_of_play_beats_any_seed_at_tic_tac_toe(measure):
    assert list(measure("alphazero on pgx/tic_tac_toe")["checks"].values()) == [[0]]


def test_a_league_beats_training_against_random_play(measure):
    (shares,) = measure("ppo on pgx/connect_four")["checks"].values()
    assert iqm(shares) >= 0.75


def test_each_side_of_tag_beats_random_play_in_its_place(measure):
    chasing, wandering, fleeing, drifting = measure("maddpg on mpe/simple_tag")["checks"].values()
    assert min(chasing) > max(wandering)
    assert min(fleeing) > max(drifting)
