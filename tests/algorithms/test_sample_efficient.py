"""CrossQ, TQC and DroQ as whole algorithms."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.testing import Choice, Endless
from tests.helpers import MEMORY, RESIDUAL, assert_close, assert_same, small

SPEC = jrl.make(Choice(True)).spec
OBS = np.linspace(-1, 1, 8)[:, None]
BATCH = jrl.Transition(OBS, OBS / 2, OBS[:, 0], -OBS, np.zeros(8, bool))


def test_crossq_has_no_targets_and_moves_its_actor_at_every_third_update(key):
    algo = small(jrl.CrossQ)
    state, counts = algo.init(key, SPEC, 100), []
    for _ in range(3):
        state = algo.update(key, state, BATCH)[0]
        learners = state.team.critic, state.team.actors["agent"]
        counts.append(
            [int(jrl.tree.by_path(x.params, "*steps").popitem()[1].max()) for x in learners]
        )
    assert counts == [[1, 0], [2, 0], [3, 1]]
    assert [x.target_params for x in learners] == [None, None]


def test_crossqs_momentum_reaches_any_optimizer_that_has_one(key):
    transform = jrl.CrossQ().transform(1e-3, jrl.schedules.Clock.create(10))
    moments = transform.update(jnp.ones(1), transform.init(jnp.zeros(1)))[1]
    assert optax.tree.get(moments, "mu") == 0.5
    others = "AdamW", "sgd", optax.adam(1e-3)
    assert [jrl.CrossQ(optimizer=x).b1 for x in others] == [0.5, None, None]


@pytest.mark.parametrize(
    ("cls", "settings", "cause"),
    [
        (jrl.CrossQ, {"optimizer": "sgd", "b1": 0.9}, "b1="),
        (jrl.CrossQ, {"actor_encoder": MEMORY}, "cannot use memory"),
        (jrl.TQC, {"n_quantiles": 2}, "below n_quantiles"),
        (jrl.SAC, {"critic_dropout": 1}, "below 1"),
    ],
)
def test_a_setting_that_could_not_work_is_refused(cls, settings, cause):
    with pytest.raises(ValueError, match=cause):
        cls(**settings)


@pytest.mark.long
def test_dropout_reaches_the_targets_and_not_q_values(key):
    class Shown(jrl.SAC):
        def adjust_target(self, lesson, target):
            jax.debug.callback(targets.append, target)
            return target

    targets, plain = [], small(Shown)
    state = plain.init(key, SPEC, 100)
    for rate in 0.0, 0.5:
        plain.replace(critic_dropout=rate).update(key, state, BATCH)
        jax.effects_barrier()
    assert not np.allclose(*targets, atol=1e-3)
    values = (x.q_values(state, OBS, OBS) for x in (plain, plain.replace(critic_dropout=0.5)))
    assert_same(*values)


@pytest.mark.long
@pytest.mark.parametrize(
    "algo",
    [
        small(jrl.CrossQ, renorm_warmup=500, critic_encoder=None),
        small(jrl.TQC, n_critics=3),
        small(jrl.SAC, critic_dropout=0.01, critic_encoder=RESIDUAL, actor_encoder=RESIDUAL),
    ],
    ids=["crossq", "tqc", "droq"],
)
def test_it_finds_the_best_action_and_the_value_and_is_saved_whole(algo, key, tmp_path):
    algo = algo.replace(linear_lr_decay=True)
    run = jrl.train(algo, Choice(True), key=key, steps=12_000, evaluations=1)
    assert_close(algo.act(key, run.state, [[-1], [1]]).action, np.c_[[-0.5, 0.5]], atol=0.15)
    jrl.save(tmp_path, run)
    assert_same(jrl.load(tmp_path, env=Choice(True)).state, run.state)
    # With no weight on entropy, a reward of 1 at every step is worth 1 / (1 - 0.9).
    algo = algo.replace(temperature=1e-6, temperature_rate=0)
    run = jrl.train(algo, Endless(continuous_actions=True), key=key, steps=24_000, evaluations=1)
    action = algo.act(key, run.state, [[1.0]]).action
    assert algo.q_values(run.state, [[1.0]], action) == pytest.approx(10, abs=0.7)
