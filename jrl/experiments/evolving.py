"""Population-based training (Jaderberg et al., 2017), as one pure function."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.algorithms import Algorithm
from jrl.core.inputs import as_int, as_key, strong_types
from jrl.envs import Env, make
from jrl.envs.env import is_on_host
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.space import Range, read_space
from jrl.experiments.reporting.population import Lineage, Population
from jrl.training import Run, stages
from jrl.training.checks import check_fit, check_memory
from jrl.training.evaluation import as_episodes
from jrl.training.loop import Rounds
from jrl.training.plan import Plan
from jrl.training.run import EVAL_EPISODES, as_run

# The share of the members who are replaced after a generation, and of those who may be copied.
SHARE = 0.25
# How far a copied setting moves, up or down, as a share of its range.
MUTATION = 0.1


def evolve(
    algo: Algorithm[Any],
    env: Any,
    *,
    key: Array,
    space: Mapping[str, Any],
    steps: int,
    size: int = 16,
    generations: int = 10,
    metric: str = "eval_return",
    eval_episodes: int = EVAL_EPISODES,
) -> Population:
    """Train a population, in which the weakest keep taking over from the best.

    After each generation but the last, the worst quarter and all who diverged are replaced, each by
    a copy of one of the best quarter. The copy has all that its parent learned and its replay,
    keeps its own key, and moves each setting a tenth of its range up or down. Like `train`, this is
    one compiled program that goes through `jit` and `vmap`.

    Args:
        algo: The algorithm, with the settings that are not searched.
        env: Anything that `jrl.make` accepts, and that is written in JAX.
        key: The source of all randomness.
        space: A range for each float field to evolve, as for `tune`. The first generation is
            drawn from it, and no later one leaves it.
        steps: Each member's transitions over all generations. Schedules span them.
        size: The number of members.
        generations: How often they are evaluated, at even intervals.
        metric: What ranks them, with a minus before it if less is better.
        eval_episodes: Greedy episodes behind each evaluation.
    """
    env, key, steps = make(env), as_key(key), as_int(steps, "steps", minimum=1)
    if is_on_host(env):
        raise ValueError(f"{env.name} steps on the host, so it cannot be compiled. Use jrl.tune.")
    check_fit(algo, env)
    ranges, size = _ranges(space, algo, env), as_int(size, "size", minimum=2)
    plan = Plan.create(algo, steps, generations := as_int(generations, "generations", minimum=1))
    if len(plan.stops) < generations:
        raise ValueError(
            f"steps={steps:,} makes {len(plan.stops)} rounds of {plan.round_size:,} transitions, "
            f"which is too few for {generations:,} generations."
        )
    check_memory(algo, env, episodes := as_episodes(eval_episodes, "eval_episodes"), 2 * size)
    criterion, logs = (
        Criterion.read(metric, algo, env),
        tuple((k, x.log) for k, x in ranges.items()),
    )
    ends = {name: np.array(each.ends, np.float32) for name, each in ranges.items()}
    counts = np.float32(steps), np.int32(plan.warm), np.array((0, *plan.stops), np.int32)
    inputs = *strong_types((algo, env)), key, ends, *counts
    keys, loops, parents, settings, points = _evolve(*inputs, logs, size, episodes, criterion)

    def member(key: Array, loop: Any, ancestors: Array) -> Run:
        history, schedule = jax.tree.map(lambda x: x[range_, ancestors], (points, settings))
        own = algo.replace(**{name: values[-1] for name, values in schedule.items()})
        return as_run(own, env, key, loop, history, plan.steps, plan.after(plan.stops[-1]))

    range_, ancestors = jnp.arange(generations), _ancestors(parents)
    runs, winner = jax.vmap(member)(keys, loops, ancestors.T), criterion.merit(points)[-1].argmax()
    best = jax.tree.map(lambda x: x[winner], runs)
    if not isinstance(winner, jax.core.Tracer):
        best = best.replace(
            algo=algo.replace(**{k: float(getattr(best.algo, k)) for k in ranges}), env=env
        )
    lineage = Lineage(best.history["step"], parents, settings, points[criterion.metric])
    schedule = jax.tree.map(lambda x: x[range_, ancestors[:, winner]], settings)
    return Population(best, runs, lineage, schedule, ancestors[:, winner], criterion.metric, logs)


def select(key: Array, merit: Array) -> Array:
    """Return each member's parent. A member is replaced only by one that did better."""
    size, count = len(merit), max(1, int(SHARE * len(merit)))
    order = jnp.argsort(-merit)
    sound = jnp.clip(jnp.isfinite(merit).sum(), 1, count)
    drawn = order[jax.random.randint(key, (size,), 0, sound)]
    is_weak = (jnp.argsort(order) >= size - count) | (merit == -jnp.inf)
    return jnp.where(is_weak & (merit[drawn] > merit), drawn, jnp.arange(size))


@functools.partial(jax.jit, static_argnames=("logs", "size", "episodes", "criterion"))
def _evolve(
    algo: Algorithm[Any],
    env: Env,
    key: Array,
    ends: dict[str, Array],
    steps: Array,
    warm: Array,
    stops: Array,
    logs: tuple[tuple[str, bool], ...],
    size: int,
    episodes: int,
    criterion: Criterion,
) -> Any:
    """A member's place in the space is a row of shares of the ranges, from 0 to 1."""

    def settings_at(place: Array) -> dict[str, Array]:
        def value(share: Array, log: bool, low: Array, high: Array) -> Array:
            between = low * (high / low) ** share if log else low + (high - low) * share
            return jnp.clip(between, low, high)

        return {k: value(place[..., i], log, *ends[k]) for i, (k, log) in enumerate(logs)}

    def start(key: Array, place: Array) -> Any:
        return stages.start(algo.replace(**settings_at(place)), env, key, steps)

    def live(key: Array, place: Array, loop: Any, first: Array, last: Array) -> Any:
        own = algo.replace(**settings_at(place))
        loop = stages.advance(own, env, key, loop, Rounds(first, warm, last))
        tally, point = stages.record(own, env, key, loop, last, episodes)
        return loop.replace(tally=tally), point

    def generation(before: Any, inputs: Any) -> Any:
        (loops, places, merit), (key, first, last) = before, inputs
        choice, move = jax.random.split(key)
        parents = select(choice, merit)
        loops, places = jax.tree.map(lambda x: x[parents], (loops, places))
        moved = places + MUTATION * jax.random.rademacher(move, places.shape, jnp.float32)
        places = jnp.where((parents != jnp.arange(size))[:, None], _reflected(moved), places)
        loops, points = jax.vmap(live, (0, 0, 0, None, None))(keys, places, loops, first, last)
        return (loops, places, criterion.merit(points)), (parents, settings_at(places), points)

    members, draw, later = jax.random.split(key, 3)
    keys = jax.random.split(members, size)
    places = jax.random.uniform(draw, (size, len(logs)), jnp.float32)
    # All are equal at first, so none is replaced.
    begun = jax.vmap(start)(keys, places), places, jnp.zeros(size, jnp.float32)
    inputs = jax.random.split(later, len(stops) - 1), stops[:-1], stops[1:]
    (loops, _, _), (parents, settings, points) = jax.lax.scan(generation, begun, inputs)
    return keys, loops, parents, settings, points


def _reflected(share: Array) -> Array:
    return 1 - jnp.abs(1 - jnp.abs(share))


@jax.jit
def _ancestors(parents: Array) -> Array:
    """Return `[generations, size]`: who each final member descends from in each generation."""
    last = jnp.arange(parents.shape[1], dtype=parents.dtype)
    return jax.lax.scan(lambda now, row: (row[now], now), last, parents, reverse=True)[1]


def _ranges(space: Any, algo: Algorithm[Any], env: Env) -> dict[str, Range]:
    ranges = {}
    for name, each in read_space(space, algo, env).items():
        if name not in algo._traced or not isinstance(each, Range) or each.step:
            raise ValueError(
                f"evolve changes float fields within plain ranges, such as "
                f'{{"low": 0.9, "high": 0.99}}. For {name} as it is given, use jrl.tune.'
            )
        ranges[name] = each
    return ranges
