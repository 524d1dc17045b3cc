"""A user's own way of training, source of batches and evaluation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.algorithms import Algorithm, Decision, State
from jrl.regimes import Evaluation, FromRollouts, Regime, Source, Stepwise
from jrl.settings import setting
from jrl.testing import check_contract
from tests.experiments.scripted import Dial, Scripted
from tests.experiments.test_resume import interrupt
from tests.helpers import assert_close, assert_same, small_dqn, small_on_policy, sweep
from tests.host_envs import Counter

DATA = np.array([0.8, 0.4, 0.0, 0.4], np.float32)
SHORT = {"evaluations": 2, "eval_episodes": 1}


class InTurn(Regime):
    """Each round moves the level toward the next number of `DATA`. It steps no env."""

    round_size = 1

    def reset(self, env, key, state):
        return jnp.int32(0)

    def one_round(self, env, key, loop):
        error = jnp.asarray(DATA)[loop.collector % len(DATA)] - loop.state.level
        level = loop.state.level + self.algo.rate * error
        state = loop.state.replace(level=level, drawn=jax.random.uniform(key))
        return loop.replace(state=state, collector=loop.collector + 1), {"error": error}


class Doubled(Evaluation):
    def policy(self, algo, state):
        return super().policy(algo, state.replace(level=2 * state.level))

    def scores(self, algo, env, key, state, episodes):
        return super().scores(algo, env, key, state, episodes) | {"level": state.level}


class Level(State):
    level: jax.Array
    drawn: jax.Array


class Follower(Algorithm):
    rate: float = setting(0.5, "The share of an error that a round removes.")

    def initial_state(self, key, spec, clock):
        return Level(spec, clock, jnp.float32(0), jnp.float32(0))

    def policy(self, key, state, obs, carry, explore):
        return Decision(jnp.full_like(obs, state.level))

    def regime(self):
        return InTurn(self, evaluation=Doubled())


def test_a_regime_of_ones_own_trains_saves_loads_and_resumes(key, tmp_path):
    # The levels are 0.4, 0.4, 0.2 and 0.3, after errors of 0.8, 0, -0.4 and 0.2.
    whole = jrl.train(Follower(), Dial(), key=key, steps=4, **SHORT)
    expected = {"eval_level": [0.4, 0.3], "eval_return": [0.8, 0.6], "error": [0.4, -0.1]}
    for name, values in expected.items():
        np.testing.assert_allclose(whole.history[name], values, atol=1e-6)
    assert int(whole.state.clock) == whole.steps == 4
    half = {"steps": 2, "evaluations": 1, "eval_episodes": 1}
    jrl.save(tmp_path, jrl.train(Follower(), Dial(), key=key, total_steps=4, **half))
    assert_same(jrl.resume(jrl.load(tmp_path, algo=Follower(), env=Dial()), **half), whole)


def test_it_goes_through_jit_and_vmap(key):
    def levels(rate):
        run = jrl.train(Follower(rate=rate), Dial(), key=key, steps=4, **SHORT)
        return run.history["eval_level"]

    found = jax.jit(jax.vmap(levels))(jnp.array([0.5, 1.0]))
    np.testing.assert_allclose(found, [[0.4, 0.3], [0.4, 0.4]], atol=1e-6)


def test_it_is_swept_into_a_directory_stopped_and_ranked_by_its_own_score(tmp_path, monkeypatch):
    options = {"algo": Follower(), "env": Dial(), "steps": 4, "seeds": 1, "eval_episodes": 1}
    options |= {"directory": tmp_path, "keep_best": "-eval_level"}
    interrupt(monkeypatch, rounds=2, **options)
    sweep(**options)
    results = jrl.load_results(tmp_path, algo=Follower(), env=Dial())
    np.testing.assert_allclose(results.history["eval_level"], [[0.4, 0.4, 0.2, 0.3]], atol=1e-6)
    assert results.best_run().steps == 3
    assert jrl.resume(results.run(), steps=1, **SHORT).state.level == pytest.approx(0.55)


class Drifting(Regime):
    """It carries nothing beside the state."""

    round_size = 3

    def one_round(self, env, key, loop):
        state = loop.state.replace(level=loop.state.level + jax.random.normal(key))
        return loop.replace(state=state), {}


class Drifter(Follower):
    def regime(self):
        return Drifting(self)


@pytest.mark.long
def test_the_least_regime_keeps_the_contract_and_is_swept_compared_and_tuned(tmp_path):
    check_contract(Drifter(), Dial())
    assert sweep(Drifter(), Dial(), steps=6, directory=tmp_path).run(seed=1).steps == 6
    quiet = {"steps": 4, "seeds": 2, "eval_episodes": 1, "progress": False}
    study = jrl.compare([Follower(), Drifter(gamma=0.5)], {"dial": Dial()}, **quiet | {"steps": 6})
    assert "Drifter" in str(study)
    space = {"rate": [0.5, 1.0]}
    tuned = jrl.tune(Follower(), Dial(), space=space, metric="eval_level", trials=8, **quiet)
    assert tuned.algo.rate == 1.0


def test_a_python_env_needs_a_stepwise_regime(key):
    with pytest.raises(ValueError, match=r"rounds of InTurn .* jrl.regimes.Stepwise"):
        jrl.train(Follower(), Counter, key=key, steps=4)


def test_an_algorithm_without_a_regime_is_told_how_to_get_one(key):
    with pytest.raises(ValueError, match="Algorithm has no way of training"):
        jrl.train(Algorithm(), Dial(), key=key, steps=4)


@pytest.mark.parametrize(
    ("scores", "message"),
    [({"level": 1.0}, 'must score a "return"'), ({"return": np.ones(2)}, r"shape \(2,\)")],
)
def test_scores_that_make_no_history_are_refused(scores, message, key):
    class Faulty(Evaluation):
        def scores(self, *_):
            return scores

    class Scored(Scripted):
        def regime(self):
            return super().regime().replace(evaluation=Faulty())

    with pytest.raises(ValueError, match=message):
        jax.eval_shape(lambda: jrl.train(Scored(), Dial(), key=key, steps=10).history)


class Relabelled(Source):
    def draw(self, algo, env, key, state, replay):
        slots, batch = super().draw(algo, env, key, state, replay)
        return slots, batch.replace(reward=jnp.full_like(batch.reward, 7.0))


class Clocked(Evaluation):
    def scores(self, algo, env, key, state, episodes):
        return {"return": state.clock.now}


class Listener(jrl.DQN):
    def learn(self, key, state, batch):
        return state, {"heard": batch.reward.mean()}

    def regime(self):
        return super().regime().replace(source=Relabelled(), evaluation=Clocked())


@pytest.mark.long
@pytest.mark.parametrize("env", ["CartPole-v1", Counter])
def test_a_source_and_an_evaluation_serve_envs_of_both_kinds(env, key):
    history = jrl.train(small_dqn(Listener), env, key=key, steps=200, **SHORT).history
    assert history["heard"].tolist() == [7, 7]
    assert history["eval_return"].tolist() == [100, 200]
    assert "eval_length" not in history


class Joined(FromRollouts):
    run_rounds = Stepwise.run_rounds


class JoinedPPO(jrl.PPO):
    def regime(self):
        return Joined(self)


@pytest.mark.long
def test_the_parts_of_a_stepwise_regime_suffice(key):
    own, usual = (
        jrl.train(small_on_policy(cls), "CartPole-v1", key=key, steps=256, **SHORT)
        for cls in (JoinedPPO, jrl.PPO)
    )
    assert_close((own.state, own.collector), (usual.state, usual.collector))
