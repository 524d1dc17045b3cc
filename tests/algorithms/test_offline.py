"""BC, TD3BC, ImplicitQ and CQL as runs, on data that jrl collects."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.algorithms.parts.team_view import TeamView
from jrl.cli import main
from jrl.envs.with_data import with_data
from jrl.testing import Chain, Choice, Endless, check_contract
from tests.helpers import MEMORY, TINY, Forbidden, Recall, assert_close, assert_same
from tests.space_envs import TASKS, Aim, MaskedAim, TeamAim, best

long = pytest.mark.long
KEY, SHORT = jax.random.key(0), {"evaluations": 1, "eval_episodes": 64}
CRITICAL = jrl.TD3BC, jrl.ImplicitQ, jrl.CQL


def small(cls, **changes):
    if cls is jrl.BC:
        return cls(encoder=TINY, learning_rate=1e-2, batch_size=32).replace(**changes)
    networks = {"actor_encoder": TINY, "critic_encoder": TINY, "batch_size": 32, "tau": 0.1}
    return cls(actor_learning_rate=3e-3, critic_learning_rate=1e-2, **networks).replace(**changes)


@functools.cache
def choices(continuous):
    return jrl.collect("random", env=Choice(continuous), key=KEY, steps=1_000)


def score(algo, data, env, steps=1_000):
    run = jrl.train(algo, data, eval_env=env, key=KEY, steps=steps, **SHORT)
    return run.history["eval_return"][-1]


def expert(task):
    return lambda key, obs: jax.tree.map(lambda x: jnp.asarray(x)[1 * (obs[0] > 0)], best(task))


@pytest.mark.parametrize(
    ("algo", "continuous"),
    [
        (small(jrl.ImplicitQ, beta=30), True),
        (small(jrl.CQL, conservative_weight=0.1), False),
        pytest.param(small(jrl.TD3BC, alpha=100), True, marks=long),
        pytest.param(small(jrl.ImplicitQ), False, marks=long),
        pytest.param(small(jrl.CQL, conservative_weight=0.01), True, marks=long),
    ],
)
def test_the_best_action_is_found_in_random_play(algo, continuous):
    assert score(algo, choices(continuous), Choice(continuous)) > 0.97  # Chance has 0.5 or less.


@pytest.mark.parametrize("task", [x if x == "dict" else pytest.param(x, marks=long) for x in TASKS])
def test_bc_clones_any_actions(task):
    data = jrl.collect(expert(task), env=Aim(task), key=KEY, steps=200)
    assert score(small(jrl.BC), data, Aim(task), 500) > -0.03


@long
@pytest.mark.parametrize("shared", [True, False])
def test_bc_clones_a_team_and_mappo_goes_on_from_it(shared):
    data = jrl.collect(expert("multi"), env=TeamAim("multi"), key=KEY, steps=200)
    algo = small(jrl.BC, share_parameters=shared)
    run = jrl.train(algo, data, key=KEY, steps=300, evaluations=1)
    on = jrl.train(
        jrl.MAPPO(learning_rate=1e-9), TeamAim("multi"), start_from=run, key=KEY, steps=1
    )
    assert on.history["eval_return"][-1] == 0


@long
def test_bc_remembers():
    teacher = jrl.PPO(encoder=MEMORY, learning_rate=1e-2)
    data = jrl.collect(jrl.train(teacher, Recall(), key=KEY, steps=40_000), key=KEY, steps=900)
    assert data.returns.mean() == 1
    assert score(small(jrl.BC, encoder=MEMORY), data, Recall()) == 1
    assert score(small(jrl.BC), data, Recall()) < 0.7


@long
@pytest.mark.parametrize("cls", [jrl.BC, jrl.ImplicitQ])
def test_actions_at_a_bound_are_cloned_in_the_declared_range_without_rewards(cls):
    obs, ends = np.tile([-1.0, 1.0], 50), np.ones(100, bool)
    reward = None if cls is jrl.BC else np.zeros(100)
    spaces = {"action_space": jrl.spaces.Box(-2.0, 2.0, (1,))}
    data = jrl.Dataset.from_arrays(obs, np.where(obs > 0, 2, 0.5), reward, ends, **spaces)
    run = jrl.train(small(cls, estimate_updates=0), data, key=KEY, steps=2_000, evaluations=1)
    assert np.isfinite(run.history["holdout_loss"]).all()
    assert_close(run.algo.act(KEY, run.state, [-1, 1]).action[:, 0], np.array([0.5, 2]), 0.05)
    if reward is None:
        with pytest.raises(ValueError, match="BC needs none"):
            jrl.train(jrl.CQL(), data, key=KEY, steps=1)


@long
@pytest.mark.parametrize("cls", [jrl.ImplicitQ, jrl.CQL])
def test_masks_hold_and_mixed_actions_are_learned(cls):
    data = jrl.collect("random", env=Forbidden(), key=KEY, steps=500)
    assert score(small(cls), data, Forbidden()) == 1
    data = jrl.collect("random", env=MaskedAim(), key=KEY, steps=5_000)
    assert score(small(cls), data, MaskedAim(), 3_000) > data.returns.mean() + 2


def one_update(algo, continuous=True, steps=1):
    """Return the algorithm's networks as plain functions, a batch, and the states around it."""
    algo = algo.replace(optimizer=optax.sgd, max_grad_norm=None, normalize_observations=False)
    data = jrl.collect("random", env=Chain(continuous), key=KEY, steps=30)
    state, view = algo.init(KEY, data.spec, 1), TeamView(data.spec)
    batch = data.transitions(np.arange(24)[:, None] + np.arange(steps)[None])
    critics = algo._critics(view, None)

    def q(params, obs, action):
        return critics.step(params, (view.observe(obs), {"agent": action[:, None]})).outputs[:, 0]

    def outputs(params, obs):
        actors = algo._networks(data.spec).actors
        return actors.step({"agent": params}, view.observe(obs)).outputs["agent"][:, 0]

    return q, outputs, data.transitions(np.arange(24)), state, algo.update(KEY, state, batch)[0]


def plain(learner):
    return learner.replace(opt_state=optax.sgd(0.1).init(learner.params))


RATES = {"actor_learning_rate": 0.1, "critic_learning_rate": 0.1}


@long
def test_td3bc_takes_the_steps_of_its_pure_update():
    settings = {"target_noise": None, "policy_delay": 1, "logit_penalty": 0, "critic_bc_weight": 3}
    q, outputs, batch, old, new = one_update(small(jrl.TD3BC, **settings, **RATES), steps=2)
    following = jrl.collect("random", env=Chain(True), key=KEY, steps=30).transitions(slice(1, 25))
    actor, critic, _ = jrl.updates.td3bc_update(
        *(KEY, plain(old.team.actors["agent"]), plain(old.team.critic), batch),
        policy=lambda *x: jnp.tanh(outputs(*x)),
        **{"q": q, "optimizer": optax.sgd(0.1), "gamma": 0.99, "target_noise": 0},
        **{"next_logged": following.action, "critic_bc_weight": 3},
    )
    assert_close(
        (actor.params, critic.params), (new.team.actors["agent"].params, new.team.critic.params)
    )


@long
def test_implicit_q_takes_the_steps_of_its_pure_update():
    algo = small(jrl.ImplicitQ, **RATES)
    q, outputs, batch, old, new = one_update(algo)

    def log_prob(params, obs, action):
        mean, log_std = outputs(params, obs).T
        return jax.scipy.stats.norm.logpdf(action[:, 0], jnp.tanh(mean), jnp.exp(log_std))

    *moved, _ = jrl.updates.implicit_q_update(
        *map(plain, (old.team.actors["agent"], old.team.critic, old.value)),
        batch,
        v=lambda params, obs: algo._values(old.spec).step(params, obs).outputs,
        **{"log_prob": log_prob, "q": q, "optimizer": optax.sgd(0.1), "gamma": 0.99},
    )
    expected = new.team.actors["agent"], new.team.critic, new.value
    assert_close([x.params for x in moved], [x.params for x in expected])


@long
@pytest.mark.parametrize("continuous", [False, True])
def test_cqls_gap_is_the_log_of_the_sum_or_the_integral_over_actions(continuous):
    algo = small(jrl.CQL, action_samples=4_000, normalize_observations=False)
    data = choices(continuous)
    state, batch = algo.init(KEY, data.spec, 1), data.transitions(slice(8))
    q = one_update(algo, continuous)[0]
    actions = (
        np.linspace(-1, 1, 401, dtype="float32")[:, None]
        if continuous
        else np.eye(2, dtype="float32")
    )
    each = jax.vmap(lambda x: q(state.team.critic.params, batch.obs, jnp.tile(x, (8, 1))))(actions)
    logged = q(
        state.team.critic.params, batch.obs, TeamView(data.spec).encode(batch.action)["agent"][:, 0]
    )
    gap = jnp.log(2 * jnp.exp(each).mean(axis=0)) - logged
    assert_close(algo.update(KEY, state, batch)[1]["conservative_gap"], gap.mean(), 0.03)


@long
@pytest.mark.parametrize(
    ("cls", "online"),
    [(jrl.BC, jrl.PPO), (jrl.TD3BC, jrl.TD3), (jrl.ImplicitQ, jrl.SAC), (jrl.CQL, jrl.SAC)],
)
def test_the_matching_online_algorithm_starts_as_the_same_policy(cls, online):
    run = jrl.train(small(cls, estimate_updates=0), choices(True), key=KEY, steps=200, **SHORT)
    rate = "learning_rate" if cls is jrl.BC else "actor_learning_rate"
    on = jrl.train(online(**{rate: 1e-12}), Choice(True), start_from=run, key=KEY, steps=1, **SHORT)
    assert_close(*(x.algo.act(KEY, x.state, [[-1], [1]]).action for x in (run, on)), 0.02)
    if cls is jrl.BC:
        with pytest.raises(ValueError, match="BC's policy is that of PPO"):
            jrl.train(jrl.SAC(), Choice(True), start_from=run, key=KEY, steps=1)


@long
@pytest.mark.parametrize(
    "algo",
    [
        *map(small, (jrl.BC, *CRITICAL)),
        small(jrl.BC, encoder=MEMORY),
        small(jrl.TD3BC, actor_encoder=MEMORY, critic_encoder=None, critic_bc_weight=1, n_step=2),
        small(jrl.CQL, actor_encoder=MEMORY, critic_encoder=None),
    ],
)
def test_the_contract_holds(algo):
    check_contract(algo, with_data(jrl.make(Choice(True)), choices(True)))


def test_an_addon_that_needs_play_is_refused():
    with pytest.raises(ValueError, match="RND learns from fresh play"):
        jrl.TD3BC(addons="rnd")


def test_the_estimate_is_the_policys_return_and_not_that_of_the_data():
    run = jrl.train(
        small(jrl.CQL, conservative_weight=0.1), choices(False), key=KEY, steps=300, **SHORT
    )
    assert choices(False).returns.mean() < 0.6
    assert run.history["estimated_return"][-1] == pytest.approx(1, abs=0.02)


@long
@pytest.mark.parametrize("limit", [5, 300])
def test_the_estimate_is_undiscounted_and_ends_at_the_time_limit(limit):
    class Paid(Endless):
        def outcome(self, state, action):
            return 3.0 * action - 1, False

    env = jrl.make(Paid(), max_steps_in_episode=limit)
    run = jrl.train(jrl.DQN(gamma=0.5), env, key=KEY, steps=5_000, evaluations=1)
    data = jrl.collect("random", env=env, key=KEY, steps=3_000)
    assert jrl.estimate_return(run, data, key=KEY) == pytest.approx(2 * limit, rel=0.03)


@long
def test_experiments_rank_by_the_estimate_where_there_is_no_env(tmp_path, capsys):
    data, quick = choices(False), {"estimate_updates": 300}
    algo, options = small(jrl.ImplicitQ, **quick), {"steps": 200, "seeds": 2, "evaluations": 2}
    results = jrl.sweep(algo, data, keep_best=True, directory=tmp_path, **options)
    assert "estimated_return" in repr(results)
    assert results.summary()["iqm"].item() > 0.9
    assert results.best_run(seed=0).steps > 0
    assert results.plot().get_ylabel()
    assert jrl.diagnose(results).findings == []
    assert_same(
        jrl.load_results(tmp_path).summary().values.tolist()[0][:3],
        results.summary().values.tolist()[0][:3],
    )
    study = jrl.compare([algo, small(jrl.BC, **quick)], data, **options)
    assert "estimated_return" in repr(study)
    space = {"beta": [0.0, 10.0]}
    tuned = jrl.tune(algo, data, space=space, steps=200, trials=2, seeds=1, fresh_seeds=1)
    assert "estimated_return" in repr(tuned)
    blind = jrl.sweep(small(jrl.BC, estimate_updates=0), data, **options)
    assert blind.summary()["iqm"].item() == pytest.approx(np.log(2), abs=0.05)


@long
def test_the_command_takes_data(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = jrl.collect("random", env="CartPole-v1", key=KEY, steps=300).transitions()
    np.savez(
        "my log.npz",
        seen=rows.obs,
        action=rows.action,
        reward=rows.reward,
        terminated=rows.terminated,
    )
    common = ["--data", "my log.npz", "--columns", "obs=seen", "--steps", "20", "--seeds", "1"]
    alone = ["--estimate-updates", "10", "--evaluations", "2"]
    for words, shown in [
        (["train", "td3bc", *common, *alone, "--directory", "a"], "estimated_return"),
        (["train", "bc", *common, "--eval-env", "CartPole-v1"], "eval_return"),
        (["train", "dqn", "CartPole-v1", *common, "--evaluations", "1"], "eval_return"),
        (["compare", "bc", "random", *common, "--eval-env", "CartPole-v1"], "BC"),
        (
            [
                "tune",
                "bc",
                *common,
                *alone[:2],
                "--space",
                "batch_size=8,16",
                "--trials",
                "2",
                "--fresh-seeds",
                "1",
            ],
            "batch_size",
        ),
        (["export", "a", "--output", "policy.onnx"], "policy.onnx"),
    ]:
        assert not main(words)
        assert shown in "".join(capsys.readouterr())
    assert main(["train", "dqn", *common, "--eval-env", "CartPole-v1"])
    assert "would train on eval_env" in capsys.readouterr().err
