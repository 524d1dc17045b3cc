import numpy as np
import pytest

import jrl
from tests.helpers import MEMORY, Recall, small
from tests.team_envs import TeamRecall

SETTINGS = {"actor_encoder": MEMORY, "critic_encoder": None, "sequence_length": 4, "burn_in": 1}
SETTINGS |= {"actor_learning_rate": 3e-3, "critic_learning_rate": 5e-3}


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
