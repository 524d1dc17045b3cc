import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.testing import Choice
from tests.helpers import TINY, assert_close

OBS = [[1.0], [-1.0]]


def update(cls, key, hooks, **settings):
    """Return the state before and after one step of SGD, from params that are all zero."""
    encoders = ["actor_encoder", "critic_encoder"] if cls is jrl.DDPG else ["encoder"]
    settings |= dict.fromkeys(encoders, TINY) | {"optimizer": "sgd", "max_grad_norm": None}
    algo = type("Variant", (cls,), hooks)(gamma=0.5, **settings)
    state = algo.init(key, jrl.make(Choice(cls is jrl.DDPG)).spec, steps=100)
    state = jax.tree.map(jnp.zeros_like, state).replace(spec=state.spec, clock=state.clock)
    action = [[0.5], [0.5]] if cls is jrl.DDPG else [0, 1]
    return algo.update(key, state, jrl.Transition(OBS, action, [1.0, 3.0], OBS, [False, True]))


@pytest.mark.parametrize(
    ("cls", "metric"),
    [(jrl.DQN, "loss"), (jrl.PQN, "loss"), (jrl.PPO, "value_loss"), (jrl.DDPG, "loss")],
)
def test_a_target_can_be_changed_and_a_loss_added(cls, metric, key):
    def adjust_target(self, lesson, target):
        return 2 * target.reshape(2) + 2 * lesson.discount

    def extra_loss(self, lesson, params):
        total = sum(x.sum() for x in jax.tree.leaves(params))
        return 1_000 * total, {"rows": len(lesson.batch.terminated)}

    state, metrics = update(cls, key, {"adjust_target": adjust_target, "extra_loss": extra_loss})
    assert (metrics[metric], metrics["rows"]) == ((3**2 + 6**2) / 2, 2)
    learner, rate = (state.team.critic, 2e-3) if cls is jrl.DDPG else (state.learner, 1e-3)
    for kernel in jrl.tree.by_path(learner.params, "kernel").values():
        np.testing.assert_allclose(kernel, -1_000 * rate, rtol=1e-5)


def test_an_actors_extra_loss_pulls_it_toward_the_recorded_action(key):
    def extra_actor_loss(self, lesson, action):
        return ((action["agent"] - lesson.batch.action["agent"]) ** 2).sum(axis=(1, 2))

    state, _ = update(jrl.DDPG, key, {"extra_actor_loss": extra_actor_loss}, actor_learning_rate=1)
    assert_close(state.team.actors["agent"].params["params"]["head"]["bias"], 2 * 0.5)


def test_a_changed_target_excludes_a_distribution(key):
    with pytest.raises(ValueError, match="excludes a distribution"):
        update(jrl.Rainbow, key, {"adjust_target": lambda self, lesson, target: target})
