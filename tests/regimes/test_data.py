"""Runs on a data set, with a plain DQN as the offline algorithm."""

import gc
import json
import weakref

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.algorithms import Offline
from jrl.data import Dataset
from jrl.envs.with_data import attached, with_data
from jrl.experiments.running import placement
from jrl.regimes import Prioritized
from jrl.regimes.sources import Mixed
from jrl.spaces.stored import plain_spec, revive_spec
from jrl.testing import Chain, Choice, check_contract
from tests.helpers import MEMORY, TINY, assert_same, small_dqn

long = pytest.mark.long
SHORT = {"evaluations": 1, "eval_episodes": 4}


class Fitted(Offline, jrl.DQN):
    encoder, normalize_observations, estimate_updates = TINY, False, 0
    gamma, tau, n_step, batch_size, learning_rate = 0.5, 0.1, 2, 32, 1e-2


def chains(episodes=20, prize=1.0):
    """Episodes of `Chain`, with both actions."""
    time = np.tile(np.float32([0, 1, 2]), episodes)
    action = np.random.default_rng(0).integers(0, 2, len(time), np.int32)
    ends = time == 2, np.zeros(len(time), bool)
    reward = np.float32(np.repeat(prize * np.ones(episodes), 3) * ends[0])
    spec = jrl.make(Chain()).spec
    return Dataset.from_arrays(time, action, reward, *ends, next_obs=time + 1, spec=spec)


DATA = chains()


def test_a_run_with_no_env_learns_the_values_and_resumes_from_a_checkpoint(key, tmp_path):
    run = jrl.train(Fitted(), DATA, key=key, steps=600, **SHORT)
    q = run.algo.q_values(run.state, [[0.0], [1.0], [2.0]])
    np.testing.assert_allclose(q, [[0.25] * 2, [0.5] * 2, [1] * 2], atol=0.02)
    assert run.history["holdout_loss"][-1] < 1e-3
    assert not {"eval_return", "train_return"} & set(run.history)
    with pytest.raises(ValueError, match="env="):
        jrl.evaluate(run, key=key)

    jrl.save(tmp_path, run)
    with pytest.raises(ValueError, match="data="):
        jrl.resume(jrl.load(tmp_path, algo=Fitted), steps=1)
    with pytest.raises(ValueError, match="other data"):
        jrl.load(tmp_path, algo=Fitted, data=chains(prize=2.0))
    loaded = jrl.load(tmp_path, algo=Fitted, data=chains())
    assert_same(*(jrl.resume(x, steps=5, **SHORT).state for x in (run, loaded)))


def test_held_out_episodes_are_whole_and_never_learned_from(key):
    table = chains(prize=np.arange(20.0))._table
    kept = table.kept(0.25)
    learned, held = (table.windows(key, 999, 4, *ends) for ends in [(0, kept), (kept, 60)])
    prizes = [set(np.asarray(x.reward[x.terminated]).tolist()) for x in (learned, held)]
    assert (len(prizes[0]), len(prizes[1]), len(prizes[0] | prizes[1])) == (15, 5, 20)
    np.testing.assert_array_equal(learned.next_obs, learned.obs + 1)
    np.testing.assert_array_equal(learned.obs[:, 1:], learned.next_obs[:, :-1] % 3)
    assert (table.kept(0.0), table.kept(0.01), chains(1)._table.kept(0.5)) == (60, 57, 3)


def test_seeds_share_one_copy_that_is_in_no_program_and_no_result(key):
    def many(data):
        keys = jax.random.split(key, 16)
        return jax.vmap(lambda key: jrl.train(Fitted(), data, key=key, steps=2, **SHORT))(keys)

    data = chains(100_000)
    lowered = jax.jit(many).lower(data)
    assert len(lowered.as_text()) < 1_000_000
    assert max(x.size for x in jax.tree.leaves(lowered.out_info)) < len(data) / 10
    assert "16x300000" not in lowered.as_text()


def test_half_of_a_batch_is_from_the_data_and_only_replays_half_gets_priorities(key):
    algo, env = small_dqn(prioritized_replay=True, batch_size=8), jrl.make(Chain())
    far, flag, source = jnp.full((4, 1), 7.0), jnp.zeros(4, bool), Mixed(Prioritized())
    own = jrl.Transition(far, flag, flag, far, flag).clean(env.spec)
    replay = Prioritized().create(algo, env, own).add(own)
    state, env = algo.init(key, env.spec, 9), attached(with_data(env, DATA))
    slots, batch = source.draw(algo, env, key, state, replay)
    assert (batch.obs[:, 0, 0] == 7).tolist() == [True, False] * 4
    errors = jnp.array([1.0, 1e6] * 4)
    reviewed = source.review(algo, replay, slots, {"td_error": errors})
    assert_same(reviewed, replay.prioritize(slots, algo.priorities(jnp.ones(4))))


@pytest.mark.parametrize(
    ("algo", "env", "options", "message"),
    [
        (Fitted(), Chain(), {}, "learns from a jrl.Dataset"),
        (jrl.DQN(), DATA, {}, "TD3BC"),
        (jrl.DQN(), DATA, {"eval_env": Chain()}, "would train on eval_env"),
        (jrl.DQN(), Chain(), {"eval_env": Chain()}, "jrl.evaluate"),
        (jrl.PPO(), Chain(), {"data": DATA}, "own play"),
        (jrl.DQN(), Chain(), {"data": "logs.csv"}, "Dataset.load"),
        (Fitted(), DATA, {"eval_env": "CartPole-v1"}, "CartPole-v1 has"),
    ],
)
def test_a_pairing_that_makes_no_run_is_refused(algo, env, options, message, key):
    with pytest.raises(ValueError, match=message):
        jrl.train(algo, env, key=key, steps=10, **options)


@pytest.mark.parametrize("name", ["Pendulum-v1", "kuhn_poker", "Breakout-MinAtar"])
def test_a_spec_comes_back_from_json(name):
    spec = jrl.make(name).spec
    revived = revive_spec(json.loads(json.dumps(plain_spec(spec))))
    assert jax.tree.structure(revived) == jax.tree.structure(spec)
    assert_same(revived, spec)


@long
@pytest.mark.parametrize("algo", [Fitted(normalize_observations=True), Fitted(encoder=MEMORY)])
def test_the_contract_holds_offline(algo):
    check_contract(algo, with_data(jrl.make(Chain()), DATA))


@long
def test_the_contract_holds_with_mixed_batches():
    check_contract(small_dqn(n_step=2), with_data(jrl.make(Chain()), DATA))


@long
def test_the_moments_are_those_of_all_the_data_and_an_env_changes_nothing_learned(key):
    algo = Fitted(normalize_observations=True)
    runs = [jrl.train(algo, DATA, key=key, steps=20, eval_env=x, **SHORT) for x in (None, Chain())]
    moments = runs[0].state.observations.moments
    np.testing.assert_allclose([moments.mean[0], moments.variance[0]], [1, 2 / 3], rtol=1e-6)
    assert_same(runs[0].state.learner, runs[1].state.learner)
    assert runs[1].history["eval_return"][-1] == 1


class PythonChain(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), float(self.time == 3), self.time == 3, False, {}


@long
def test_a_python_env_scores_an_offline_run_and_takes_mixed_batches(key):
    options = {"steps": 200, "seeds": 1, "evaluations": 2, "eval_episodes": 2}
    scored = jrl.sweep(Fitted(), DATA, eval_env=PythonChain, **options)
    alone = jrl.train(Fitted(), DATA, key=key, steps=200, **SHORT)
    assert (scored.history["eval_return"] == 1).all()
    np.testing.assert_allclose(
        scored.history["holdout_loss"][0, -1], alone.history["holdout_loss"][-1], rtol=0.05
    )
    rich = chains(prize=3.0)
    mixed = jrl.sweep(small_dqn(), PythonChain, data=rich, **options | {"steps": 3_000}).run()
    assert mixed.algo.q_values(mixed.state, [[2.0]]).mean() == pytest.approx(2, abs=0.3)


@long
@pytest.mark.parametrize("vmaps", [False, True])
def test_a_directory_holds_no_data_and_refuses_others(vmaps, tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "vmaps", lambda device: vmaps)
    options = {"steps": 50, "seeds": 3, "directory": tmp_path, "eval_env": Chain(), **SHORT}
    data = chains(200_000)
    jrl.sweep(Fitted(), data, grid={"gamma": [0.1, 0.2]}, **options)
    assert sum(x.stat().st_size for x in tmp_path.rglob("*")) < len(data)
    with pytest.raises(ValueError, match="data is"):
        jrl.sweep(Fitted(), DATA, grid={"gamma": [0.1, 0.2]}, **options)
    run = jrl.load_results(tmp_path, algo=Fitted, env=Chain(), data=data).run(seed=2, gamma=0.2)
    assert jrl.resume(run, steps=1, **SHORT).steps == 51


@long
def test_offline_runs_are_compared_tuned_and_evolved(key):
    options, space = {"steps": 20, "eval_env": Chain()}, {"gamma": {"low": 0.1, "high": 0.9}}
    study = jrl.compare({"Q": Fitted(), "Random": "random"}, {"logs": DATA}, seeds=2, **options)
    assert study.tasks == ["logs"]
    tuned = jrl.tune(Fitted(), DATA, space=space, trials=2, seeds=1, fresh_seeds=1, **options)
    assert 0.1 <= tuned.winner.gamma <= 0.9
    best = jrl.evolve(Fitted(), DATA, key=key, space=space, size=2, generations=2, **options).best
    assert best.history["eval_return"][-1] == 1


@long
def test_no_compiled_program_keeps_a_data_set_alive(key):
    data = chains(77)
    jrl.sweep(Fitted(), data, eval_env=Choice(), steps=2, seeds=1, **SHORT)
    jrl.evaluate(jrl.train(Fitted(), data, key=key, steps=2, **SHORT), env=Choice(), key=key)
    rows = weakref.ref(data._table.place)
    del data
    gc.collect()
    assert rows() is None
