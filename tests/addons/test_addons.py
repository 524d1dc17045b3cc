"""The protocol of add-ons, with small ones whose effect is known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from benchmarks.tolls import Convoy, Tolls
from jrl.addons import RND, Lagrangian
from jrl.algorithms import Addon
from jrl.cli import main
from jrl.testing import Choice, Endless, check_contract
from jrl.wrappers import keep_info
from tests.helpers import MEMORY, ONLINE, TINY, assert_same, small, small_dqn, small_on_policy

long = pytest.mark.long


class Tip(Addon):
    """Pays `size` more for each step, and counts the fresh ones."""

    size: float = 1.0

    def initial_state(self, key, context):
        return jnp.int32(0)

    def observe(self, context, rows):
        return context.own + len(rows.done)

    def learn(self, key, context, rows):
        return context.own, {"wage": rows.reward.mean()}

    def reward(self, context, rows):
        return context.paid(rows.reward, jnp.full(len(rows.done), self.size))


class Fine(Addon):
    def extra_loss(self, context, lesson, params):
        return 100.0, {"fine": jnp.float32(100)}


class Doubling(Addon):
    def with_targets(self, context, rollout):
        return {"advantage": 2 * rollout.extras["advantage"], "seen": rollout.extras["advantage"]}


def steps_of(*shape):
    obs, flags = jnp.ones((*shape, 1)), jnp.ones(shape, bool)
    return jrl.Transition(obs, jnp.zeros(shape, int), jnp.full(shape, 3.0), obs, flags)


def test_rewards_and_losses_of_several_add_ons_add_up(key):
    plain, spec = small_dqn(), jrl.make(Endless()).spec
    algo = plain.replace(addons=[Tip(), Fine(), Tip(size=0.5)])
    _, metrics = algo.update(key, algo.init(key, spec, 9), steps_of(4))
    _, usual = plain.update(key, plain.init(key, spec, 9), steps_of(4))
    np.testing.assert_allclose(metrics["td_error"], usual["td_error"] + 1.5, rtol=1e-6)
    assert metrics["loss"] == pytest.approx(100 + metrics["td_error"][0] ** 2)
    assert (metrics["wage"], metrics["wage2"], metrics["fine"]) == (3, 3, 100)


def test_advantages_are_in_the_envs_units_and_the_critics_target_stays(key):
    algo = small_on_policy(normalize_rewards=True, addons=[Doubling()])
    state = algo.init(key, jrl.make(Endless()).spec, 9)
    state, rows = algo.prepare(state, steps_of(4, 2))
    advantage, unit = 3 - algo.values(state, jnp.ones((1, 1)))[0], state.rewards.scale
    assert unit == pytest.approx(0.3)
    np.testing.assert_allclose(rows.extras["seen"], advantage, rtol=1e-5)
    np.testing.assert_allclose(rows.extras["advantage"], 2 * advantage / unit, rtol=1e-5)
    np.testing.assert_allclose(rows.extras["target"], 3 / unit, rtol=1e-5)


def test_a_sweep_varies_an_add_ons_float_and_scores_leave_it_out(tmp_path):
    algo, options = small_dqn(addons=[Tip()]), {"steps": 8_000, "seeds": 1, "evaluations": 1}
    results = jrl.sweep(algo, Endless(), grid={"TIP.size": [0, "2"]}, directory=tmp_path, **options)
    assert (results.history["eval_return"] == 5).all()
    assert (results.history["train_return"] == 5).all()
    run = jrl.load_results(tmp_path, env=Endless(), addons=[Tip()]).run(seed=0, **{"tip.size": 2})
    assert run.algo.addons == (Tip(size=2),)
    assert run.state.addons["tip"] == 8_000
    assert run.algo.q_values(run.state, [[1.0]]).max() == pytest.approx(3 / (1 - 0.9), rel=0.05)


def test_add_ons_are_taken_as_people_give_them():
    given = RND(), [RND()], "RND", ["rnd"], {"class": "Rnd"}, [{"class": "RND", "scale": "1e-1"}]
    assert {jrl.DQN(addons=each) for each in given} == {jrl.DQN(addons=(RND(),))}
    assert jrl.DQN(addons=None) == jrl.DQN(addons=[]) == jrl.DQN()
    assert Lagrangian("heat", limit="2e1") == Lagrangian(cost="heat", limit=20.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jrl.DQN(addons=[RND]), "takes add-ons"),
        (lambda: jrl.DQN(addons=["rdn"]), "RND"),
        (lambda: jrl.DQN(addons=[Lagrangian(limit=1)]), "DQN does not call"),
        (lambda: jrl.PQN(addons=[Lagrangian(limit=1)]), "PQN does not call"),
        (lambda: jrl.SAC(addons=[Doubling()]), "SAC does not call"),
        (lambda: Lagrangian("cost"), "limit"),
        (lambda: Lagrangian("cost", 25), "limit="),
    ],
)
def test_what_would_be_ignored_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_state_needs_the_add_ons_that_it_was_made_with(key):
    state = small_dqn().init(key, jrl.make(Endless()).spec, 9)
    with pytest.raises(ValueError, match="start_from"):
        small_dqn(addons=[Tip()]).update(key, state, steps_of(4))


BOTH = [RND(encoder=TINY), Lagrangian(limit=2, encoder=TINY)]


@long
@pytest.mark.parametrize(
    ("algo", "env"),
    [
        (small_on_policy(addons=BOTH, normalize_observations=True), Tolls()),
        (small(jrl.SAC, addons=BOTH, actor_encoder=MEMORY, sequence_length=4), Tolls()),
        (small_on_policy(jrl.MAPPO, addons=BOTH, encoder=MEMORY), Convoy()),
    ],
)
def test_the_contract_holds_with_add_ons(algo, env):
    check_contract(algo, keep_info(env, "cost"))


@long
@pytest.mark.parametrize("name", ONLINE)
def test_every_algorithm_takes_them(name, key):
    cls = ONLINE[name]
    if hasattr(cls, "epsilon") or cls is jrl.Agent:
        team = jrl.make("mpe/simple_spread", continuous_actions=False)
        algo, env = cls(addons=BOTH[:1]), team if cls.for_teams else Choice()
    else:
        algo, env = cls(addons=BOTH), keep_info(Convoy() if cls.for_teams else Tolls(), "cost")
    run = jax.eval_shape(lambda key: jrl.train(algo, env, key=key, steps=10_000), key)
    assert "novelty_bonus" in run.history
    assert ({"multiplier", "eval_cost"} <= set(run.history)) == (len(algo.addons) == 2)


@long
def test_add_ons_are_tuned_evolved_stored_and_dropped(key, tmp_path):
    algo, space = (
        small_dqn(addons=BOTH[0].replace(scale=0.25)),
        {"rnd.scale": {"low": 0.2, "high": 0.3}},
    )
    tuned = jrl.tune(algo, Choice(), space=space, steps=200, trials=2, seeds=1)
    best = jrl.evolve(algo, Choice(), key=key, space=space, steps=400, size=2, generations=2).best
    assert 0.2 <= best.algo.addons[0].scale <= 0.3
    assert tuned.algo.addons[0].encoder == TINY
    jrl.save(tmp_path, best)
    loaded = jrl.load(tmp_path, env=Choice())
    assert loaded.algo == best.algo
    assert_same(loaded.state, best.state)
    plain = jrl.train(small_dqn(), Choice(), key=key, steps=4, start_from=loaded)
    assert_same(plain.state.learner.params, best.state.learner.params)


@long
def test_the_command_takes_an_add_on_and_its_fields(tmp_path):
    line = "train dqn CartPole-v1 --addons rnd --rnd.scale 0.5 --steps 2000 --seeds 1 --directory"
    main([*line.split(), str(tmp_path)])
    assert jrl.load_results(tmp_path).run(seed=0).algo.addons == (RND(scale=0.5),)
