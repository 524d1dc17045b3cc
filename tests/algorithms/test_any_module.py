import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.networks import RecurrentEncoderConfig, for_acting, for_learning
from jrl.spaces import zeros
from jrl.testing import Choice
from jrl.tree import by_path
from jrl.updates import Learner, dqn_update
from tests.helpers import Regularised, assert_close, assert_same, small, small_dqn, small_on_policy
from tests.team_envs import Mimic

NET = Regularised()
BOTH = {"actor_encoder": NET, "critic_encoder": NET}
REMEMBERING = RecurrentEncoderConfig(hidden_dim=4, tokenizer_config=NET)
CASES = {
    "dqn": (small_dqn(encoder=NET), Choice()),
    "ppo": (small_on_policy(encoder=NET), Choice()),
    "sac": (small(jrl.SAC, **BOTH), Choice(True)),
    "recurrent-dqn": (small_dqn(encoder=REMEMBERING, burn_in=0, sequence_length=2), Choice()),
    "pqn": (small_on_policy(jrl.PQN, encoder=NET), Choice()),
    "maddpg": (small(jrl.MADDPG, **BOTH), Mimic("shared")),
    "haddpg": (small(jrl.HADDPG, **BOTH), Mimic("per_agent")),
    "shared": (small(jrl.MADDPG, **BOTH, share_parameters=True), Mimic("shared")),
}


def steps_at(algo, state, key, values):
    """Windows of two steps. `obs` is each row's value, and `next_obs` is 100 more."""
    spec, rows = state.spec, len(values)
    blank = zeros(spec.observation, rows)
    obs = jax.tree.map(lambda x: jax.vmap(jnp.full_like)(x, jnp.array(values)), blank)
    action, _, extras = algo.act(key, state, obs, explore=True)
    later, reward = jax.tree.map(lambda x: x + 100, obs), zeros(spec.reward, rows)
    step = jrl.Transition(obs, action, reward, later, jnp.zeros(rows, bool), extras=extras)
    return jax.tree.map(lambda x: jnp.stack([x, x], axis=1), step)


def updated(name, key):
    algo, env = CASES[name]
    state = algo.init(key, jrl.make(env).spec, steps=100)
    return algo, algo.update(key, state, steps_at(algo, state, key, [1.0, 2.0, 6.0]))[0]


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.long] * (i > 1)) for i, x in enumerate(CASES)]
)
def test_statistics_move_once_and_only_by_the_observations_that_are_learned_on(name, key):
    _, state = updated(name, key)
    for mean in by_path(state, "params/batch_stats/*/mean").values():
        np.testing.assert_allclose(mean, 3, rtol=1e-6)
    for calls in by_path(state, "calls").values():
        assert (calls == 1).all()
    assert not [path for path in by_path(state, "opt_state") if "batch_stats" in path]


def test_a_soft_update_carries_the_statistics(key):
    _, state = updated("dqn", key)
    target = state.learner.target_params["batch_stats"]["encoder"]["norm"]
    assert_close((target["mean"], target["var"]), (0.1 * 3, 0.9 + 0.1 * 14 / 3))


def test_a_rows_value_depends_on_no_other_row_and_on_no_dropout(key):
    algo, state = updated("dqn", key)
    alone = algo.q_values(state, [[2.0]])
    assert_close(algo.q_values(state, [[2.0], [50.0], [2.0]])[::2], alone.repeat(2, axis=0))


@pytest.mark.parametrize("policy_only", [False, True])
def test_a_save_and_an_export_carry_the_statistics(key, tmp_path, policy_only):
    run = jrl.train(*CASES["dqn"], key=key, steps=1_000, evaluations=1)
    assert run.history["eval_return"][-1] == 1
    jrl.save(tmp_path / "run", run, policy_only=policy_only)
    loaded = jrl.load(tmp_path / "run", encoder=NET, env=Choice())
    assert_same(loaded.state.learner.params, run.state.learner.params)
    # A mean far above both sides makes them look alike.
    params = jax.tree.map(lambda x: x, loaded.state.learner.params)
    params["batch_stats"]["encoder"]["norm"]["mean"] += 1_000
    shifted = run.replace(state=run.state.replace(learner=Learner(params, None, None)))
    jrl.export(tmp_path / "policy", shifted)
    policy = jax.export.deserialize((tmp_path / "policy").read_bytes())
    assert policy.call(np.float32([[999], [1_001]])).tolist() == [0, 1]


@pytest.mark.parametrize("name", ["dqn", "ppo", pytest.param("sac", marks=pytest.mark.long)])
def test_dropout_is_active_in_learning(name, key):
    algo, env = CASES[name]
    fields = [f for f in ("encoder", *BOTH) if hasattr(algo, f)]
    state = algo.init(key, jrl.make(env).spec, steps=100)
    batch = steps_at(algo, state, key, [1.0, 2.0, 6.0])
    # With every unit dropped, no gradient reaches the layer before.
    dropped = algo.replace(**dict.fromkeys(fields, Regularised(1.0)))
    before, after = (
        by_path(x, "params/params/*/Dense_0") for x in (state, dropped.update(key, state, batch)[0])
    )
    assert_same(before, after)
    moved = by_path(algo.update(key, state, batch)[0], "params/params/*/Dense_0")
    assert all((moved[path] != before[path]).any() for path in before)


class Inverted(nn.Module):
    @nn.compact
    def __call__(self, x, deterministic=True):
        return nn.Dropout(0.5)(x, deterministic)


class Nested(nn.Module):
    @nn.compact
    def __call__(self, x):
        return Inverted()(x)


class Named(nn.Module):
    @nn.compact
    def __call__(self, x, *, training=False):
        return nn.Dropout(0.5, deterministic=not training, rng_collection="mine")(x)


class Field(nn.Module):
    train: bool

    def setup(self):
        self.dropout = nn.Dropout(0.5, deterministic=not self.train)

    def __call__(self, x):
        return self.dropout(x)


FLAGGED = Inverted(), Nested(), Named(), Field(True), Field(False), nn.Dropout(0.5)
FLAGGED += (nn.remat(Field)(True),)
STATIC = nn.remat(Inverted, static_argnums=(2,))()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("module", [STATIC, *FLAGGED, *(nn.Sequential([each]) for each in FLAGGED)])
def test_each_usual_way_to_write_the_flag_is_served(module, key):
    ones = jnp.ones(100)
    assert (for_acting(module)({}, ones) == 1).all()
    assert set(for_learning(module, key)({}, ones)[0].tolist()) == {0, 2}


@pytest.mark.parametrize(
    ("layer", "stuck"),
    [
        (nn.Dropout(0.5, deterministic=True), "off while the network learns"),
        (nn.Dropout(0.5, deterministic=False), "on while the network acts"),
        (nn.BatchNorm(use_running_average=True), "off while the network learns"),
        (nn.MultiHeadAttention(1, dropout_rate=0.1, deterministic=True), "off while"),
    ],
)
def test_a_layer_that_is_stuck_in_one_mode_is_refused(layer, stuck, key):
    module, x = nn.Sequential([layer]), jnp.ones((2, 2))
    with jax.numpy_rank_promotion("allow"):
        apply = for_acting(module) if "acts" in stuck else for_learning(module, key)
        variables = module.init(key, x)
        with pytest.raises(ValueError, match=stuck):
            apply(variables, x)


def test_a_part_is_held_in_one_mode_by_a_constant_flag_and_not_by_a_forgotten_one(key):
    class Part(nn.Module):
        @nn.compact
        def __call__(self, x, train=False):
            return nn.Dropout(0.5, deterministic=not train)(x)

    class Whole(nn.Module):
        flag: tuple

        @nn.compact
        def __call__(self, x, train):
            return Part()(x, *self.flag)

    ones = jnp.ones(100)
    assert (for_learning(Whole((False,)), key)({}, ones)[0] == 1).all()
    with pytest.raises(ValueError, match="off while the network learns"):
        for_learning(Whole(()), key)({}, ones)


def test_a_carry_without_the_batch_first_is_refused(key):
    class Layered(nn.Module):
        def __call__(self, x, carry, starts):
            return x * starts[..., None], jnp.zeros((7, len(x)))

    with pytest.raises(ValueError, match="batch as its first axis"):
        small_dqn(encoder=Layered()).init(key, jrl.make(Choice()).spec, steps=100)


def test_a_module_that_changes_its_state_in_acting_is_refused(key):
    algo = small_dqn(encoder=nn.BatchNorm(use_running_average=False))
    with pytest.raises(ValueError, match="changes its state while it acts"):
        jrl.train(algo, Choice(), key=key, steps=100)


def test_what_a_module_sows_is_no_state(key):
    class Sowing(nn.Module):
        @nn.compact
        def __call__(self, x):
            self.sow("probes", "x", x)
            return x

    state = small_dqn(encoder=Sowing()).init(key, jrl.make(Choice()).spec, steps=100)
    assert set(state.learner.params) == {"params"}


def test_statistics_are_never_trained_as_weights(key):
    obs, optimizer = jnp.eye(2), optax.sgd(0.1)
    variables = {"params": {}} | nn.BatchNorm(use_running_average=True).init(key, obs)
    modes = {"apply": for_acting(nn.BatchNorm()), "train_apply": for_learning(nn.BatchNorm(), key)}
    batch = jrl.Transition(obs, [0, 1], [1.0, 1.0], obs, [False, False])

    def step():
        learner = Learner.create(variables, optimizer)
        return dqn_update(learner, batch, **modes, optimizer=optimizer, gamma=0.9)[0]

    assert_close(step().params["batch_stats"]["mean"], 0.01 * 0.5)
    with pytest.raises(ValueError, match=r"would train params\[0\]\['batch_stats'\]"):
        Learner.create((variables, variables), optimizer)
    with pytest.raises(ValueError, match=r"collections=\['cache'\]"):
        Learner.create({"cache": 0.0}, optimizer).minimize(
            lambda params: (params["cache"], {"collections": {"cache": 1.0}}), optimizer
        )
