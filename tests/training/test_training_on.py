import jax
import numpy as np
import pytest

import jrl
from jrl.testing import Choice
from tests.helpers import TINY, assert_same, small, small_dqn, small_on_policy, sweep

KEY = jax.random.key(0)
SHORT = {"evaluations": 4}


def arrays(run):
    return run.state, run.collector, run.replay


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    jrl.save(
        folder, jrl.train(small_dqn(), Choice(), key=KEY, steps=2_000, **SHORT), policy_only=True
    )
    return jrl.load(folder, env=Choice())


@pytest.mark.parametrize("first", [32, 200])
def test_training_in_chunks_equals_training_at_once(first, policy):
    for options in {}, {"start_from": policy}:
        train = {"algo": small_dqn(), "env": Choice(), "key": KEY, **SHORT, **options}
        chunk = jrl.train(**train, steps=first, total_steps="4e2")
        chunks = jrl.resume(chunk, steps=400 - first, **SHORT)
        assert_same(arrays(chunks), arrays(jrl.train(**train, steps=400)))


def test_a_start_has_the_weights_as_targets_too_and_fresh_schedules_and_optimizers(policy):
    env = jrl.make(Choice(), reward=5)
    run = jrl.train(small_dqn(), env, key=KEY, steps=16, start_from=policy, **SHORT)
    learner = run.state.learner
    assert_same((learner.params, learner.target_params), (policy.state.learner.params,) * 2)
    assert not any(np.any(x) for x in jax.tree.leaves(learner.opt_state))
    assert (int(run.state.clock), run.history["eval_return"].tolist()) == (16, [5] * 4)


@pytest.mark.filterwarnings("ignore:.*before its first update")
@pytest.mark.long
def test_every_run_of_a_sweep_starts_there_and_its_directory_knows(policy, tmp_path):
    options = {"env": Choice(), "steps": 16, "directory": tmp_path}
    results = sweep(**options, start_from=policy)
    assert_same(results.run(seed=2).state.learner.params, policy.state.learner.params)
    with pytest.raises(ValueError, match="start_from is"):
        sweep(**options)


def untrained(algo, env):
    env = jrl.make(env)
    return jrl.Run(algo, env, KEY, algo.init(KEY, env.spec, 1), {}, None, None, 0)


@pytest.mark.long
def test_normalisers_come_along_for_another_number_of_envs():
    algo = small_on_policy(normalize_observations=True, normalize_rewards=True)
    run = untrained(algo, Choice())
    seen = run.state.observations.add(np.full((1_000, 1), 7.0, np.float32), {})
    run = run.replace(state=run.state.replace(observations=seen))
    tuned = jrl.train(algo.replace(num_envs=2), Choice(), key=KEY, steps=32, start_from=run)
    assert tuned.state.observations.moments.count == 1_032


@pytest.mark.parametrize(
    ("algo", "env", "message"),
    [
        (
            small_on_policy(),
            "CartPole-v1",
            r"trained on observations \(1,\).*has observations \(4,\)",
        ),
        (small_on_policy(normalize_observations=True), Choice(), "normalize_observations must be"),
        (
            small_on_policy(encoder=TINY.replace(hidden_layer_dims=[8])),
            Choice(),
            r"has \[16\] for .*hidden_0/bias, but PPO on Choice needs \[8\]",
        ),
        (small(jrl.SAC), Choice(), "SAC on Choice needs nothing"),
    ],
)
def test_what_does_not_fit_is_named(algo, env, message):
    with pytest.raises(ValueError, match=message):
        jrl.train(algo, env, key=KEY, steps=100, start_from=untrained(small_on_policy(), Choice()))


def test_a_path_and_too_few_total_steps_are_refused():
    with pytest.raises(ValueError, match=r"jrl\.load\(path\)"):
        jrl.train(small_dqn(), Choice(), key=KEY, steps=100, start_from="agent")
    with pytest.raises(ValueError, match="total_steps must be at least 100"):
        jrl.train(small_dqn(), Choice(), key=KEY, steps=100, total_steps=50)
