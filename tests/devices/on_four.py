"""Runs on several devices. test_devices.py starts these in a process that has four."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from benchmarks.collectives import collectives
from jrl.algorithms import Decision, OffPolicy, State
from jrl.cli import main
from jrl.core import mesh
from jrl.storage.arrays import to_arrays
from tests.games.rules import Nim, small_mmd, small_zero
from tests.helpers import (
    MEMORY,
    TINY,
    Regularised,
    assert_close,
    assert_same,
    small,
    small_agent,
    small_dqn,
    small_on_policy,
    sweep,
)
from tests.test_contract import CASES

long = pytest.mark.long
SHORT = {"evaluations": 1, "eval_episodes": 2}
SPREAD = "mpe/simple_spread"


class Weights(State):
    weights: jax.Array
    moments: optax.OptState


class ByHand(OffPolicy):
    """A user's algorithm that takes its own gradient, mean and noise, and knows of no device."""

    def initial_state(self, key, spec, clock):
        weights = jax.random.normal(key, (4, 2))
        return Weights(spec, clock, weights, optax.sgd(0.1, 0.9).init(weights))

    def policy(self, key, state, obs, carry, explore):
        return Decision(jax.random.categorical(key, obs @ state.weights))

    def learn(self, key, state, batch):
        obs = self.fold(batch)[0].obs
        obs = obs / obs.std() + jax.random.normal(key, obs.shape)
        loss, grads = jax.value_and_grad(lambda x: jnp.mean((obs @ x - 1) ** 2))(state.weights)
        step, moments = optax.sgd(0.1, 0.9).update(grads, state.moments)
        return state.replace(weights=state.weights + step, moments=moments), {"loss": loss}


# Plain descent shows a gradient's size, which Adam would hide.
SGD = {"optimizer": "sgd", "max_grad_norm": 0.05, "normalize_observations": True}
UPDATES = {
    "ppo": (small_on_policy(**SGD, normalize_rewards=True), "CartPole-v1"),
    "priorities": (small_dqn(**SGD, prioritized_replay=True, n_step=3), "CartPole-v1"),
    "batch norm": (small_dqn(**SGD, encoder=Regularised()), "CartPole-v1"),
    "sac": (small(jrl.SAC, **SGD), "Pendulum-v1"),
    "crossq": (small(jrl.CrossQ, **SGD), "Pendulum-v1"),
    "agent": (small_agent(**SGD), "Pendulum-v1"),
    "maddpg": (small(jrl.MADDPG, **SGD), SPREAD),
    "mappo": (small_on_policy(jrl.MAPPO, **SGD), SPREAD),
    "a user's": (ByHand(num_envs=4, batch_size=32), "CartPole-v1"),
}


def some_long(cases, *quick):
    return [pytest.param(x, marks=() if x in quick else long) for x in cases]


@pytest.mark.parametrize("name", some_long(UPDATES, "ppo", "a user's"))
def test_an_update_on_several_devices_is_that_on_one(name, key):
    algo, env = UPDATES[name]
    env = jrl.make(env)
    state = algo.init(key, env.spec, 100)
    policy = lambda key, obs, carry: algo.act(key, state, obs, True, carry)  # noqa: E731
    first = jrl.regimes.Collector.create(key, env, policy, 4)
    steps = jax.lax.scan(lambda x, k: x.step(k, env, policy)[:2], first, jax.random.split(key, 24))
    batch = jax.tree.map(lambda x: x.swapaxes(0, 1), steps[1])
    if isinstance(algo, OffPolicy):
        batch = jax.tree.map(lambda x: x.reshape(32, 3, *x.shape[2:]), batch)
        batch = batch.replace(weight=jnp.linspace(0.1, 1, 32))
    expected = algo.update(key, state, batch)
    for count in 2, 4:
        devices = mesh.mesh_of(jax.devices()[:count])
        update = jax.jit(mesh.over(devices, algo.update))
        found = update(*mesh.put((key, state), devices), mesh.put(batch, devices, mesh.ROWS))
        assert_close(found[0], expected[0], 2e-6)
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, 1e-3, 1e-4), found[1], expected[1]
        )


def test_a_high_product_on_a_mesh_is_numpys():
    x, y = np.random.default_rng(0).integers(2**32, size=(2, 1_000), dtype=np.uint32)
    found = jax.jit(mesh.over(mesh.mesh_of(jax.devices()), mesh.mulhi))(x, y)
    np.testing.assert_array_equal(found, x.astype(np.uint64) * y >> np.uint64(32))


def test_a_run_resumes_exactly_on_as_many_devices_and_goes_on_with_any_other(key, tmp_path):
    algo = small_dqn(normalize_observations=True)
    half = jrl.train(algo, "CartPole-v1", key=key, steps=200, devices=jax.devices(), **SHORT)
    stored = [np.asarray(x.data) for x in half.replay.data["row"].addressable_shards]
    assert {x.shape[:2] for x in stored} == {(128, 1)}
    assert len({x.tobytes() for x in stored}) == 4
    jrl.save(tmp_path, half)
    more = {"steps": 100, "devices": 4, **SHORT}
    cut = jrl.resume(jrl.resume(jrl.load(tmp_path), **more), **more)
    whole = jrl.resume(half, **more | {"steps": 200})
    assert_same(*((x.state, x.collector, x.replay) for x in (cut, whole)))
    alone = jrl.resume(half, steps=100, **SHORT)
    assert (alone.replay.size, len(alone.replay.size.devices())) == (75, 1)


@pytest.mark.parametrize("algo", [small_on_policy(), pytest.param(small_dqn(n_step=3), marks=long)])
def test_an_optimizer_step_takes_one_collective(algo):
    once, twice = (
        collectives(algo.replace(**{field: count}), "CartPole-v1", 4)
        for field in ["gradient_steps" if isinstance(algo, OffPolicy) else "n_epochs"]
        for count in (2, 3)
    )
    steps = 1 if isinstance(algo, OffPolicy) else 2
    assert twice.count - once.count == steps
    # Beside those: the episodes' scores, and a rollout's advantages and targets.
    assert once.count - 2 * steps <= 3


@pytest.mark.parametrize(
    ("algo", "env", "devices", "message"),
    [
        (small_dqn(num_envs=6), "CartPole-v1", "ALL", "num_envs is 6.* such as 8"),
        (small_dqn(batch_size=30), "CartPole-v1", 4, "batch_size is 30"),
        (small_dqn(encoder=MEMORY), "CartPole-v1", "4", "sequence_length is 2"),
        (small_dqn(), "gymnasium/CartPole-v1", 2, "steps in Python"),
        (small_dqn(), "CartPole-v1", 8, "JAX has 4"),
        (small_dqn(), "CartPole-v1", [0, 1], "like jax.devices"),
    ],
)
def test_what_cannot_be_split_is_refused(algo, env, devices, message, key):
    with pytest.raises(ValueError, match=message):
        jrl.train(algo, env, key=key, steps=8, devices=devices)
    with pytest.raises(ValueError, match=message):
        sweep(algo, env, devices=devices)


def assert_trains_and_resumes(algo, env, key, steps=256, **options):
    run = jrl.train(algo, env, key=key, steps=steps, devices=2, **SHORT, **options)
    assert not run.history["diverged"].any()
    later = jrl.resume(run, steps=64, devices=2, **SHORT)
    before, after = (to_arrays({"state": x.state.replace(clock=None)}) for x in (run, later))
    assert any((before[path] != after[path]).any() for path in before)
    assert not later.history["diverged"].any()


@long
@pytest.mark.parametrize("name", CASES)
def test_every_algorithm_trains(name, key):
    assert_trains_and_resumes(*CASES[name], key)


def logs():
    return jrl.collect("random", env="Pendulum-v1", key=jax.random.key(0), steps=1_000)


OFFLINE = {"actor_encoder": TINY, "critic_encoder": TINY, "batch_size": 32}
OTHERS = {
    "hindsight": lambda: (small_dqn(hindsight="future"), jrl.make("bit_flip", bits=4), {}),
    "add-ons": lambda: (small_on_policy(addons="rnd"), "CartPole-v1", {}),
    "league": lambda: (small_on_policy(), Nim(), {"opponents": "league"}),
    "alphazero": lambda: (small_zero(), Nim(), {}),
    "mmd": lambda: (small_mmd(), "kuhn_poker", {}),
    "beside data": lambda: (small(jrl.SAC), "Pendulum-v1", {"data": logs()}),
    "bc": lambda: (jrl.BC(encoder=TINY, batch_size=32), logs(), {"eval_env": "Pendulum-v1"}),
    **{
        cls.__name__: lambda cls=cls: (cls(**OFFLINE), logs(), {"eval_env": "Pendulum-v1"})
        for cls in (jrl.TD3BC, jrl.ImplicitQ, jrl.CQL)
    },
    "a user's": lambda: (ByHand(num_envs=4, learning_starts=8), "CartPole-v1", {}),
}


@long
@pytest.mark.parametrize("name", OTHERS)
def test_goals_data_and_games_train(name, key):
    algo, env, options = OTHERS[name]()
    assert_trains_and_resumes(algo, env, key, **options)


@long
def test_with_priorities_a_whole_run_is_that_on_one_device(key):
    algo = small_dqn(prioritized_replay=True, optimizer="sgd")
    one, four = (
        jrl.train(algo, "CartPole-v1", key=key, steps=200, devices=x, **SHORT) for x in (None, 4)
    )
    assert_close(four.state, one.state)
    assert_close(four.replay.tree.weights, one.replay.tree.weights, 1e-3)
    assert_close(four.history, one.history, 1e-3)


@long
@pytest.mark.parametrize("algo", [small_on_policy(), small_dqn()], ids=["ppo", "dqn"])
def test_it_learns_and_goes_through_jit_and_vmap(algo, key):
    def score(key):
        run = jrl.train(algo, jrl.testing.Choice(), key=key, steps=2_048, devices=2, evaluations=2)
        return run.history["eval_return"][-1], run.history["train_length"][-1]

    assert_close(jax.jit(jax.vmap(score))(jax.random.split(key)), (np.ones(2), np.ones(2)))


@long
def test_a_run_on_data_goes_through_jit(key):
    algo, data = jrl.BC(encoder=TINY, batch_size=32, estimate_updates=0), logs()
    run = jax.jit(lambda key: jrl.train(algo, data, key=key, steps=4, devices=2, **SHORT))(key)
    assert_close(run.history, jrl.train(algo, data, key=key, steps=4, **SHORT).history)


@long
def test_a_sweep_gives_each_run_a_group_and_goes_on_with_another_number(tmp_path, key):
    def stop(labels, point):
        raise KeyboardInterrupt

    results = sweep(devices=2, seeds=[0, 1, 2], keep_best=True)
    alone = jrl.train(small_dqn(), "CartPole-v1", key=key, steps=400, devices=2, evaluations=4)
    assert_close(results.run(seed=0).state, alone.state)
    with pytest.raises(KeyboardInterrupt):
        sweep(devices=2, steps=8_000, directory=tmp_path, callback=stop)
    assert sweep(devices="all", steps=8_000, directory=tmp_path).run(seed=2).steps == 8_000
    line = "train ppo CartPole-v1 --steps 2048 --seeds 1 --evaluations 1 --devices"
    assert (main([*line.split(), "2"]), main([*line.split(), "3"]) != 0) == (0, True)
