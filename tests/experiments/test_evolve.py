import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jrl
from jrl.algorithms import OffPolicy
from jrl.experiments.evolving import select
from jrl.testing import count_compilations
from tests.experiments.scripted import Dial, Scripted
from tests.helpers import ONLINE, assert_same, small, small_dqn, small_on_policy

SPACE = {"rate": {"low": 0.0, "high": 0.1}}
SHORT = {"steps": 80, "size": 8, "generations": 4, "eval_episodes": 1}


def evolve(key, algo=None, **options):
    return jrl.evolve(algo or Scripted(), Dial(), key=key, **{"space": SPACE} | SHORT | options)


def test_a_member_takes_its_parents_state_and_really_steps_at_the_moved_rate(key):
    population = evolve(key)
    tree = jax.device_get(population.lineage)
    rates, own = tree.settings["rate"], np.arange(8)
    assert (tree.parents[0] == own).all()
    np.testing.assert_allclose(tree.scores[0], 2 * rates[0], 1e-5)
    for now in 1, 2, 3:
        parents, order = tree.parents[now], np.argsort(tree.scores[now - 1])
        assert set(own[parents != own]) == set(order[:2]) - {0}
        assert set(parents[parents != own]) <= set(order[-2:])
        np.testing.assert_allclose(
            tree.scores[now], tree.scores[now - 1, parents] + 2 * rates[now], 1e-5
        )
        moved = np.abs(rates[now] - rates[now - 1, parents])
        assert ((moved > 0) == (parents != own)).all()
        assert moved.max() <= 0.0101
    assert (rates[:, 0] == np.float32(0.01)).all()
    assert 0 <= rates.min() <= rates.max() <= np.float32(0.1)
    best, schedule = population.best, population.schedule["rate"]
    np.testing.assert_allclose(best.history["eval_return"], 2 * np.cumsum(schedule), 1e-5)
    assert (best.state.level, best.algo.rate, best.steps) == (
        tree.scores[-1].max(),
        schedule[-1],
        80,
    )
    assert len(np.unique(jax.random.key_data(population.runs.key), axis=0)) == 8
    assert len(population.plot().axes) == 2


def test_the_start_takes_part_even_from_outside_the_space(key):
    tree = evolve(key, Scripted(rate=0.11)).lineage
    np.testing.assert_allclose(tree.scores[:, 0], [0.22, 0.44, 0.66, 0.88], 1e-5)
    assert tree.settings["rate"][:, 1:].max() <= np.float32(0.1)


@pytest.mark.long
def test_a_schedule_is_advised_only_if_it_beats_the_start_on_fresh_seeds(key):
    population = evolve(key)
    advice = population.advice(key, seeds=2)
    assert advice.improved
    assert_same(advice.schedule, population.schedule)
    np.testing.assert_allclose(advice.scores["winner"], 2 * population.schedule["rate"].sum(), 1e-5)
    # As after Ctrl-C in the third generation.
    cut = jax.tree.map(
        lambda x: x[:2], (population.schedule, population.lineage, population.best.history)
    )
    stopped = population.replace(
        schedule=cut[0], lineage=cut[1], best=population.best.replace(history=cut[2], steps=40)
    )
    scores = stopped.advice(key, seeds=2).scores["winner"]
    np.testing.assert_allclose(scores, 2 * cut[0]["rate"].sum(), 1e-5)
    lucky = evolve(key, Scripted(rate=0.02, noise=0.3), space={"rate": {"low": 0, "high": 0.01}})
    assert lucky.schedule["rate"].max() < 0.02
    assert (lucky.advice(key).schedule["rate"] == np.float32(0.02)).all()


@pytest.mark.long
@pytest.mark.parametrize(("gain", "seeds"), [(0.002, 64), (0.05, 16), (-0.05, 16), (0, 16)])
def test_advice_takes_more_seeds_only_while_the_gain_is_in_doubt(key, gain, seeds):
    population = evolve(key, Scripted(rate=0.01, noise=0.1))
    # The first rate draws a seed's luck, and the other three last two rounds each.
    rates = population.lineage.settings["rate"][:, 0].at[1:].add(gain)
    scores = population.replace(schedule={"rate": rates}).advice(key).scores
    assert len(np.unique(scores["start"])) == seeds
    np.testing.assert_allclose(scores["winner"] - scores["start"], 6 * gain, atol=1e-4)


@pytest.mark.long
def test_those_who_diverged_are_all_replaced_and_other_floats_compile_nothing(key):
    evolve(key)
    with count_compilations() as compiled:
        population = evolve(key, Scripted(limit=0.02), space={"rate": {"low": 0.01, "high": 0.1}})
    assert not {"jit(advance)", "jit(_breed)"} & set(compiled)
    tree = jax.device_get(population.lineage)
    assert np.isnan(tree.scores[0]).sum() > 2
    assert np.isfinite(tree.scores[0, tree.parents[1]]).all()
    assert not population.best.history["diverged"].any()


@pytest.mark.long
def test_it_goes_through_jit_and_vmap(key):
    keys = jax.random.split(key)
    both = jax.jit(jax.vmap(evolve))(keys)
    np.testing.assert_allclose(both.lineage.scores[1], evolve(keys[1]).lineage.scores, 1e-5)


@given(st.lists(st.sampled_from([-np.inf, -1, 0, 0, 2, 5]), min_size=8, max_size=8))
def test_a_member_is_replaced_only_by_a_better_one_among_the_best(merit):
    merit = np.array(merit, np.float32)
    parents = np.array(jax.jit(select)(jax.random.key(0), merit))
    replaced = parents != np.arange(8)
    assert (merit[parents] > merit)[replaced].all()
    assert (merit[parents][replaced] >= np.sort(merit)[-2]).all()
    assert np.isfinite(merit[parents[1:]]).all() or not np.isfinite(merit).any()


@pytest.mark.long
def test_a_copy_has_its_parents_params_and_targets_and_the_best_trains_on(key, tmp_path):
    # At such rates nothing moves, so the copy stays equal to its parent.
    algo = small_dqn(normalize_observations=True, learning_rate=1e-30, tau=1e-30)
    space = {"learning_rate": {"low": 1e-30, "high": 2e-30}}
    population = jrl.evolve(
        algo, "CartPole-v1", key=key, space=space, steps=160, size=8, generations=2
    )
    parents, state = np.array(population.lineage.parents[1]), population.runs.state
    # The worst two are replaced, unless the first member is one of them.
    assert (parents != np.arange(8)).sum() in (1, 2)
    kernels = jrl.tree.by_path(state.learner.replace(opt_state=None), "kernel")
    assert_same(kernels, jax.tree.map(lambda x: x[parents], kernels))
    jrl.save(tmp_path, population.best)
    assert jrl.resume(jrl.load(tmp_path), steps=4).steps == 164


@pytest.mark.long
@pytest.mark.parametrize("cls", ONLINE.values(), ids=ONLINE)
def test_every_algorithm_evolves(cls, key):
    maker = small_dqn if issubclass(cls, OffPolicy) else small_on_policy
    has_actors = hasattr(cls, "actor_learning_rate")
    solo = "Pendulum-v1" if has_actors else "CartPole-v1"
    env = jrl.make("mpe/simple_spread", continuous_actions=False) if cls.for_teams else solo
    options = {"steps": 128, "size": 2, "generations": 2, "eval_episodes": 1}
    algo, space = (small if has_actors else maker)(cls), {"gamma": {"low": 0.5, "high": 0.9}}
    assert np.isfinite(jrl.evolve(algo, env, key=key, space=space, **options).lineage.scores).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"n_epochs": {"low": 1, "high": 4}}}, "use jrl.tune"),
        ({"space": {"rate": [0.1, 0.2]}}, "plain ranges"),
        ({"size": 1}, "at least 2"),
        ({"size": 1e12}, "population needs .* Lower size"),
        ({"generations": 9}, "too few for 9 generations"),
        ({"metric": "wins"}, "Unknown metric"),
    ],
)
def test_what_cannot_work_is_refused(options, message, key):
    with pytest.raises(ValueError, match=message):
        evolve(key, **options)
