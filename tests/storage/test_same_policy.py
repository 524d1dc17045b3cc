"""Weights are only ever put into networks that compute with them what they did."""

import flax.linen as nn
import jax
import pytest

import jrl
from jrl.testing import Choice
from jrl.training.run import position_of, transferred
from tests.helpers import MEMORY, TINY, assert_same, small, small_dqn, small_team, sweep

KEY = jax.random.key(0)
TANH, RELU = (TINY.replace(hidden_layer_activation=name) for name in ("tanh", "relu"))


def untrained(algo, env="CartPole-v1"):
    env = jrl.make(env)
    return jrl.Run(algo, env, KEY, algo.init(KEY, env.spec, 1), {}, None, None, 0)


def test_another_activation_is_refused_under_jit_too_and_other_ways_to_learn_are_not():
    run = untrained(small_dqn(encoder=TANH))

    def start(encoder, run, gamma):
        return transferred(run, small_dqn(encoder=encoder, gamma=gamma, n_step=2), run.env)[1]

    for call in start, jax.jit(start, static_argnums=0):
        call(TANH, run, 0.5)
        with pytest.raises(ValueError, match="its weights give other"):
            call(RELU, run, 0.5)


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "changes", "env"),
    [
        (small(jrl.SAC, critic_encoder=TANH), {"critic_encoder": RELU}, "Pendulum-v1"),
        (small(jrl.TQC, actor_encoder=TANH), {"actor_encoder": RELU}, "Pendulum-v1"),
        (small(jrl.MADDPG, critic_encoder=TANH), {"critic_encoder": RELU}, "mpe/simple_spread"),
        (small_team(jrl.MAPPO, encoder=TANH), {"encoder": RELU}, "mpe/simple_spread"),
        (small_team(jrl.IQL, encoder=TANH), {"encoder": RELU}, "kuhn_poker"),
        (small_dqn(jrl.Rainbow), {"v_max": 500.0}, "CartPole-v1"),
    ],
)
def test_any_network_of_any_algorithm_counts(old, changes, env):
    run = untrained(old, env)
    transferred(run, old.replace(gamma=0.5, compute_dtype="bfloat16"), run.env)
    with pytest.raises(ValueError, match="its weights give other"):
        transferred(run, old.replace(**changes), run.env)


@pytest.mark.long
def test_a_policy_with_memory_is_taken():
    run = untrained(small_dqn(encoder=MEMORY))
    transferred(run, run.algo.replace(gamma=0.5), run.env)


def test_other_action_bounds_are_refused():
    run = untrained(small(jrl.SAC), "Pendulum-v1")
    with pytest.raises(ValueError, match=r"in Box\(-2, 2.*takes Box\(-1, 1"):
        transferred(run, run.algo, run.env.replace(max_torque=1.0))


@pytest.mark.filterwarnings("ignore:.*before its first update")
@pytest.mark.long
def test_the_policy_plays_on_in_a_sweeps_run_that_ended_before_learning_starts(tmp_path):
    start = {"start_from": untrained(small_dqn(), Choice()), "steps": 16}
    alone = jrl.train(small_dqn(), Choice(), key=KEY, evaluations=4, **start)
    swept = sweep(env=Choice(), seeds=1, directory=tmp_path, **start)
    for results in swept, jrl.load_results(tmp_path, env=Choice()):
        assert position_of(results.run()) == position_of(alone)
    runs = [jrl.resume(x, steps=16, evaluations=4) for x in (alone, swept.run())]
    assert_same(*(run.replay for run in runs))


def network(name, activation):
    def call(self, obs):
        return activation(nn.Dense(4)(obs))

    return type(name, (nn.Module,), {"__call__": nn.compact(call)})()


def test_a_checkpoint_takes_a_renamed_encoder_and_an_edited_one_only_if_told(tmp_path):
    run = untrained(small_dqn(encoder=network("Net", nn.tanh)))
    jrl.save(tmp_path, run)
    jrl.load(tmp_path, encoder=network("Renamed", nn.tanh))
    with pytest.raises(ValueError, match=r"give other .* than when they were saved"):
        jrl.load(tmp_path, encoder=network("Net", nn.relu))
    jrl.experiments.accept_code(tmp_path)
    jrl.load(tmp_path, encoder=network("Net", nn.relu))
