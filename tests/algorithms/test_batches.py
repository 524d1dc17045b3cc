"""What every learner does with a batch's weights, names and extras."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.algorithms import Decision
from jrl.spaces import Box, Discrete, Spec, zeros
from jrl.testing import Choice
from tests.helpers import MEMORY, assert_close, assert_same, small, small_dqn, small_on_policy
from tests.team_envs import Mimic

LEARNERS = {
    "dqn": (small_dqn(), Choice()),
    "pqn": (small_on_policy(jrl.PQN), Choice()),
    "ppo": (small_on_policy(ent_coef=0.1), Choice(True)),
    "sac": (small(jrl.SAC), Choice(True)),
    "haddpg": (small(jrl.HADDPG), Mimic()),
}


def weights_of(state):
    return jrl.tree.by_path(state, "learner/params") if hasattr(state, "learner") else (
        state.team.critic.params,
        {group: actor.params for group, actor in state.team.actors.items()},
        state.temperature and state.temperature.params,
    )  # fmt: skip


@pytest.mark.parametrize("name", LEARNERS)
def test_a_row_of_weight_zero_teaches_nothing(name, key):
    algo, spec = LEARNERS[name][0].replace(optimizer="sgd"), jrl.make(LEARNERS[name][1]).spec
    state = algo.init(key, spec, steps=100)

    def learned(last_row, weight):
        def rows(spaces):
            column = np.array([1.0, -1.0, 0.5, last_row], np.float32)
            return jax.tree.map(lambda x: (np.ones(x.shape).T * column).T, zeros(spaces, 4))

        obs, action = rows(spec.observation), jax.device_get(zeros(spec.action, 4))
        batch = jrl.Transition(obs, action, rows(spec.reward), obs, [False] * 4, weight=weight)
        return weights_of(algo.update(key, state, batch)[0])

    assert_same(learned(9, [0, 0, 0, 0]), weights_of(state))
    assert_close(learned(9, [1, 2, 1, 0]), learned(-3, [1, 2, 1, 0]), atol=1e-6)
    with pytest.raises(AssertionError):
        assert_close(learned(9, [1, 2, 1, 1]), learned(-3, [1, 2, 1, 1]), atol=1e-6)


@pytest.mark.parametrize(
    ("encoder", "weight", "rows"),
    [
        (None, [1, 2], [1] * 16 + [2] * 16),
        (None, np.arange(32).reshape(2, 16), list(range(32))),
        (MEMORY, [1, 2], [1, 1, 2, 2]),
    ],
)
def test_a_rollouts_weights_follow_its_rows(encoder, weight, rows, key):
    algo = small_on_policy(jrl.PQN, encoder=encoder)
    state = algo.init(key, jrl.make(Choice()).spec, steps=100)
    obs, flat = np.zeros((2, 16, 1)), np.zeros((2, 16), int)
    extras = encoder and {"carry": {"h": np.zeros((2, 16, 1, 12), np.float32)}}
    rollout = jrl.Transition(obs, flat, flat, obs, flat, extras=extras, weight=weight)
    assert algo.prepare(state, rollout)[1].weight.tolist() == rows


@pytest.mark.parametrize("name", ["agent", "agents", "state"])
def test_an_observations_key_is_only_a_name(name, key):
    def loss(name):
        algo, obs = small(jrl.SAC), {name: np.eye(2, dtype=np.float32)}
        state = algo.init(key, Spec({name: Box(0, 1, (2,))}, Discrete(2)), steps=100)
        batch = jrl.Transition(obs, [0, 1], [1.0, 0.0], obs, [False, True])
        return algo.update(key, state, batch)[1]["loss"]

    assert jax.eval_shape(lambda: loss(name)).shape == ()


class Echo(jrl.DQN):
    def policy(self, key, state, obs, carry, explore):
        action = super().policy(key, state, obs, carry, explore).action
        return Decision(action, None, {"action": action})


def test_extras_describe_the_stored_action_before_learning_starts_too(key):
    algo = Echo(num_envs=4, buffer_size=128, learning_starts=128)
    steps = jrl.train(algo, Choice(), key=key, steps=128, evaluations=1).replay.contents()["steps"]
    np.testing.assert_array_equal(steps.extras["action"], steps.action)
    assert 0 < jnp.mean(steps.action) < 1
