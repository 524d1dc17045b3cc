import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.algorithms.parts.recall import Recalled, forward
from jrl.updates.groups import apply_group
from tests.helpers import MEMORY, Recall, small
from tests.team_envs import TeamRecall

SETTINGS = {"actor_encoder": MEMORY, "critic_encoder": None, "sequence_length": 4, "burn_in": 1}
SETTINGS |= {"actor_learning_rate": 3e-3, "critic_learning_rate": 5e-3}


class Summing(nn.Module):
    def __call__(self, x, carry, starts):
        def step(total, inputs):
            total = jnp.where(inputs[1], 0, total) + inputs[0]
            return total, total

        carry, totals = jax.lax.scan(step, carry, (x.T, starts.T))
        return totals.T, carry


@pytest.mark.parametrize("copies", [1, 2])
def test_each_agent_remembers_its_own_sequence_and_forgets_at_a_start(copies, key):
    # Two sequences of three steps, for two agents.
    obs = jnp.array([[1, 10], [2, 20], [3, 30], [4, 40], [5, 50], [6, 60]])
    carry = jnp.array([[100, 200], [300, 400]]).repeat(3, axis=0)
    starts = jnp.array([0, 0, 0, 0, 1, 0], bool)[:, None].repeat(2, axis=1)

    def outputs(params, obs, key):
        return forward(Summing(), {}, obs, key).outputs

    sums = apply_group(outputs, jnp.zeros(copies), Recalled(obs, carry, starts, (2, 3)), key)
    assert sums.T.tolist() == [[101, 103, 106, 304, 5, 11], [210, 230, 260, 440, 50, 110]]


@pytest.mark.long
def test_the_critic_remembers_what_makes_an_action_right(key):
    # Random play stays in replay, so that the critic keeps seeing wrong actions too.
    algo = small(jrl.TD3, **SETTINGS, buffer_size=6_000, learning_starts=2_000)
    run = jrl.train(algo, Recall(), key=key, steps=6_000, evaluations=1)
    assert run.history["eval_return"][-1] == 1
    blank, carry = np.zeros((2, 1)), None
    for obs in np.array([[-1.0], [1.0]]), blank:
        carry = algo.act(key, run.state, obs, True, carry).carry
    np.testing.assert_allclose(algo.q_values(run.state, blank, [1, 1], carry), [0, 1], atol=0.15)


@pytest.mark.long
@pytest.mark.parametrize(
    ("algo", "env", "best"),
    [
        (small(jrl.DDPG, n_step=2, prioritized_replay=True), Recall(), 1),
        (small(jrl.SAC), Recall(), 1),
        (small(jrl.MATD3), TeamRecall(), 3),
        (small(jrl.MADDPG, share_parameters=True), TeamRecall("per_agent"), 3),
        (small(jrl.HASAC), TeamRecall("shared"), 3),
    ],
)
def test_every_actor_critic_learns_what_needs_memory(algo, env, best, key):
    run = jrl.train(algo.replace(**SETTINGS), env, key=key, steps=12_000, evaluations=1)
    # Without memory, the best is 0.5 for one agent and 2 for the team.
    assert run.history["eval_return"][-1] > 0.93 * best
