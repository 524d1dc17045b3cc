"""Each check on evidence that is made by hand, and the ways in to `diagnose`."""

import jax
import numpy as np
import pytest

import jrl
from jrl.cli import main
from jrl.diagnosis import of_env, of_learning
from jrl.diagnosis.case import Case
from jrl.diagnosis.chance import Chance
from jrl.spaces import Box, Discrete
from jrl.testing import Chain
from tests.helpers import small_dqn, sweep

RANDOM = np.random.default_rng(0)
OBS = RANDOM.uniform(-1, 1, (40, 6, 2)).astype(np.float32)
REWARD = RANDOM.uniform(0, 1, (40, 5)).astype(np.float32)
# Random play returns 2.5, with a deviation of 0.65.
POOR, GOOD = [2.5] * 6, [2.5, 4, 5, 5, 5, 5]


def case(algo=None, obs=OBS, reward=REWARD, bound=np.inf, action=None, **curves):
    spec = jrl.Spec(Box(-bound, bound, (2,)), action or Discrete(2))
    steps = jrl.Transition(obs[:, :-1], np.zeros((40, 5), int), reward, obs[:, 1:], None)
    chance = Chance(spec, reward.sum(axis=1), steps, np.ones((40, 5), bool))
    history = {"step": np.arange(1, 7) * 2_000, "diverged": False, "eval_return": POOR} | curves
    history = {k: np.broadcast_to(x, 6) for k, x in (history | {"eval_length": 5}).items()}
    return Case("", history, lambda: algo or jrl.PPO(), lambda: chance, None)


TD3, LAST_TWO = jrl.TD3(), [False] * 4 + [True] * 2
# A check, a word of its finding, a case with the fault, and one that only looks like it.
CASES = [
    (
        of_env.unscaled_observations, "obs[1]", case(obs=OBS + np.float32([[[0, 1e4]]])),
        case(jrl.PPO(normalize_observations=True), OBS * 1e4),
    ),
    (of_env.unscaled_observations, "deviation", case(obs=OBS / 1e4), case(obs=OBS / [[[1, 1e4]]])),
    (of_env.observations_out_of_bounds, "-1..1", case(obs=OBS * 5, bound=1), case(bound=1)),
    (of_env.constant_observations, "same", case(obs=OBS * 0), case(obs=OBS * 0, eval_return=GOOD)),
    (
        of_env.unscaled_rewards, "r * 0.0001", case(reward=REWARD * 1e4),
        case(jrl.PPO(normalize_rewards=True), reward=REWARD * 1e4),
    ),
    (
        of_env.no_reward, "returned -5", case(reward=REWARD * 0 - 1, eval_return=-5),
        case(reward=REWARD * 0 - 1, eval_return=-5, train_return=[-5] * 5 + [-4.9]),
    ),
    (
        of_learning.diverged, "the env's reward",
        case(diverged=LAST_TWO, nan_source=[0, 0, 0, 0, 2, 1]), case(),
    ),
    (of_learning.ended_early, "20,000", case(jrl.DQN(learning_starts=20_000)), case(jrl.DQN())),
    (of_learning.learning_rate, "approx_kl", case(approx_kl=2), case(eval_return=GOOD)),
    (
        of_learning.collapsed_entropy, "ent_coef=0.01", case(entropy=0.001),
        case(entropy=0.001, eval_return=GOOD),
    ),
    (
        of_learning.saturated_actions, "99%", case(TD3, saturated_actions=0.99),
        case(TD3, saturated_actions=0.99, eval_return=GOOD),
    ),
    (
        of_learning.overestimated_values, "is then 2", case(TD3, predicted_value=30, value_gap=28),
        case(TD3, predicted_value=3, value_gap=1),
    ),
    (of_learning.unlearned, "reached 5", case(eval_return=[3, 5, 5, 3, 2, 2]), case()),
    (of_learning.no_progress, "2.5", case(), case(eval_return=GOOD)),
]  # fmt: skip


@pytest.mark.parametrize(("check", "word", "faulty", "sound"), CASES)
def test_a_check_tells_its_fault_from_what_looks_like_it(check, word, faulty, sound):
    (finding,) = check(faulty)
    assert word in str(finding)
    assert not list(check(sound))


def test_a_directory_with_missing_code_is_diagnosed_from_its_history(tmp_path, capsys):
    with pytest.warns(RuntimeWarning, match="NaN"):
        sweep(env=jrl.make(Chain(), reward=np.inf), seeds=2, directory=tmp_path / "a run")
    assert main(["diagnose", str(tmp_path / "a run"), "--output", str(tmp_path / "a.png")]) == 0
    text = capsys.readouterr().out
    assert "first in the env's reward.\n   In 2 of 2 runs: seed=0, seed=1" in text
    assert "need your own env" in text
    assert (tmp_path / "a.png").stat().st_size > 5_000


def test_anything_but_runs_is_refused():
    with pytest.raises(ValueError, match=r"not a str. Open a folder with jrl\.load"):
        jrl.diagnose("runs/first")


@pytest.mark.long
def test_stacked_runs_are_named_and_a_saved_policy_is_enough(tmp_path, capsys):
    def train(rate):
        algo = small_dqn(learning_rate=rate)
        return jrl.train(algo, "CartPole-v1", key=jax.random.key(0), steps=2_000, evaluations=2)

    runs = jax.vmap(train)(np.float32([3e-3, 1.0]))
    found = {each.name: each.runs for each in jrl.diagnose(runs).findings}
    assert found["learning_rate_too_high"] == ("run 1",)
    jrl.save(tmp_path / "policy", jax.tree.map(lambda x: x[1], runs), policy_only=True)
    capsys.readouterr()
    assert main(["diagnose", str(tmp_path / "policy"), "--output", str(tmp_path / "a.pdf")]) == 0
    assert "Try: learning_rate=0.001." in capsys.readouterr().out


@pytest.mark.long
def test_a_history_of_an_earlier_release_is_enough():
    run = jrl.train(small_dqn(), "CartPole-v1", key=jax.random.key(0), steps=60, evaluations=2)
    history = {name: run.history[name] for name in ("step", "eval_return", "loss", "diverged")}
    assert jrl.diagnose(run.replace(history=history)).findings[0].name == "ended_early"
