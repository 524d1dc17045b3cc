"""Population-based training (Jaderberg et al., 2017), as one pure function."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.algorithms import Algorithm
from jrl.core import signals
from jrl.core.inputs import as_int, as_key, strong_types
from jrl.core.programs import is_traced, shelved
from jrl.envs import Env
from jrl.envs.env import is_on_host
from jrl.envs.with_data import attached, parked
from jrl.experiments.planning.changes import changed_algorithm, is_traced_float, own_settings
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.space import Range, corners, fault_at, read_space
from jrl.experiments.reporting.population import Lineage, Population
from jrl.experiments.running.replaying import Terms
from jrl.regimes.parts.episodes import as_episodes
from jrl.regimes.parts.loop import Loop, Rounds
from jrl.training import Run, course, stages
from jrl.training.checks import check_fit, check_memory
from jrl.training.course import Compiled, Stages, finished
from jrl.training.opponents import in_league
from jrl.training.plan import Plan
from jrl.training.run import EVAL_EPISODES, as_run
from jrl.training.task import make_task

# The share of the members who are replaced after a generation, and of those who may be copied.
SHARE = 0.25
# How far a copied setting moves, up or down, as a share of its range.
MUTATION = 0.1

# Each member has an algorithm and a key of its own, and all have one env.
_EACH = 0, None, 0


def _begin(inputs: Any, state: Any, rounds: Any, *, episodes: int) -> Any:
    begin = functools.partial(course.begin, episodes=episodes)
    return jax.vmap(begin, (_EACH, 0, None))(inputs, state, rounds)


_STAGES = Stages(
    shelved(
        jax.vmap(course.advance, (_EACH, 0, None)),
        donate_argnums=1,
        compiler_options=course.ONE_DEVICE,
    ),
    shelved(_begin),
    shelved(jax.vmap(course.play, (_EACH, 0, None, 0))),
)


def evolve(
    algo: Algorithm[Any],
    env: Any,
    *,
    key: Array,
    steps: int,
    space: Mapping[str, Any] | None = None,
    size: int = 16,
    generations: int = 10,
    metric: str | None = None,
    eval_episodes: int = EVAL_EPISODES,
    data: Any = None,
    eval_env: Any = None,
    opponents: Any = None,
) -> Population:
    """Train a population, in which the weakest keep taking over from the best.

    The first member is `algo` as it is, and stays so. Of the others, after each generation but the
    last, the worst quarter and all who diverged are replaced by copies of the best quarter. A copy
    has all that its parent learned and its replay, keeps its own key, and moves each setting a
    tenth of its range up or down. Like `train`, this is pure, and goes through `jit` and `vmap`.
    After Ctrl-C, the exception's attribute `population` holds the generations that had ended, or
    None.

    Args:
        algo: The algorithm, with the settings that are not searched.
        env: Anything that `jrl.make` accepts, and that is written in JAX.
        key: The source of all randomness.
        space: A range for each float field to evolve, as for `tune`. The other members
            begin in it, ever further from the first, and never leave it.
        steps: Each member's transitions over all generations. Schedules span them.
        size: The number of members.
        generations: How often they are evaluated, at even intervals.
        metric: What ranks them, with a minus before it if less is better.
        eval_episodes: Greedy episodes behind each evaluation.
        data, eval_env, opponents: As in `jrl.train`.
    """
    algo = in_league(algo, opponents)
    env = make_task([algo], env, eval_env, data, opponents)
    key, steps = as_key(key), as_int(steps, "steps", minimum=1)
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
    criterion = Criterion.read(metric, algo, env)
    logs = tuple((name, x.log) for name, x in ranges.items())
    breeding = _Breeding(logs, size, episodes, criterion)
    own = own_settings(algo, env)
    ends = {name: jnp.array([*x.ends, own[name]], jnp.float32) for name, x in ranges.items()}
    inputs = *strong_types((algo, attached(env))), key, ends
    terms = Terms(steps, generations, episodes, criterion)
    outcome = functools.partial(_population, algo, env, plan, terms, logs)
    if not is_traced(inputs):
        return _drive(inputs, np.float32(steps), plan, breeding, outcome)
    counts = np.float32(steps), np.int32(plan.warm), np.array((0, *plan.stops), np.int32)
    return outcome(*_evolve(inputs, *counts, breeding=breeding))


class _Breeding(NamedTuple):
    """What is static. `logs` says of each setting whether its range is logarithmic."""

    logs: tuple[tuple[str, bool], ...]
    size: int
    episodes: int
    criterion: Criterion


class _Members(NamedTuple):
    """All `[size, ...]`. A place is a row of shares of the ranges, from 0 to 1."""

    keys: Array
    loops: Loop
    places: Array
    merit: Array


def _population(
    algo: Algorithm[Any],
    env: Env,
    plan: Plan,
    terms: Terms,
    logs: Any,
    members: _Members,
    past: Any,
) -> Population:
    """`past` has the parents, the settings and the points of each generation."""
    (parents, settings, points), metric = past, terms.criterion.metric
    generations, ancestors = jnp.arange(len(parents)), _ancestors(parents)
    steps, position = plan.steps[: len(parents)], plan.after(plan.stops[len(parents) - 1])

    def member(key: Array, loop: Any, ancestors: Array) -> Run:
        history, schedule = jax.tree.map(lambda x: x[generations, ancestors], (points, settings))
        own = changed_algorithm(algo, env, {name: x[-1] for name, x in schedule.items()})
        return as_run(own, env, key, loop, history, steps, position)

    runs = jax.vmap(member)(members.keys, members.loops, ancestors.T)
    best = jax.tree.map(lambda x: x[members.merit.argmax()], runs)
    if not is_traced(members):
        floats = {name: float(own_settings(best.algo, env)[name]) for name in settings}
        best = best.replace(algo=changed_algorithm(algo, env, floats), env=parked(env))
    line = ancestors[:, members.merit.argmax()]
    lineage = Lineage(best.history["step"], parents, settings, points[metric])
    schedule = jax.tree.map(lambda x: x[generations, line], settings)
    return Population(best, runs, lineage, schedule, line, terms, logs)


def select(key: Array, merit: Array) -> Array:
    """Return each member's parent. A member is replaced only by a better, and the first never."""
    size, count = len(merit), max(1, int(SHARE * len(merit)))
    order = jnp.argsort(-merit)
    sound = jnp.clip(jnp.isfinite(merit).sum(), 1, count)
    drawn = order[jax.random.randint(key, (size,), 0, sound)]
    is_weak = (jnp.argsort(order) >= size - count) | (merit == -jnp.inf)
    return jnp.where(is_weak.at[0].set(False) & (merit[drawn] > merit), drawn, jnp.arange(size))


def _drive(inputs: Any, steps: Any, plan: Plan, breeding: _Breeding, outcome: Any) -> Population:
    """Do what `_evolve` does from the host, which hears Ctrl-C."""
    program = _STAGES._replace(begin=functools.partial(_STAGES.begin, episodes=breeding.episodes))
    members, keys = _found(inputs, steps, breeding=breeding, generations=len(plan.stops))
    past: list[Any] = []

    def so_far() -> Population:
        return outcome(members, jax.tree.map(lambda *x: jnp.asarray(np.stack(x)), *past))

    try:
        with signals.delivered_after(), signals.held_back() as check:
            for key, (first, last) in zip(keys, itertools.pairwise((0, *plan.stops)), strict=True):
                young, algos, parents, settings = _breed(inputs, key, members, breeding=breeding)
                lives = Compiled(program, (algos, inputs[1], young.keys), young.loops, plan, first)
                finished(lives.train(last), check)
                points = finished(lives.evaluate(), check)
                members = young._replace(loops=lives.loop, merit=breeding.criterion.merit(points))
                past.append((parents, settings, points))
    except KeyboardInterrupt as error:
        error.population = so_far() if past else None  # type: ignore[attr-defined]
        error.add_note("The generations that had ended are this exception's `population`.")
        raise
    return so_far()


@shelved
def _evolve(inputs: Any, steps: Array, warm: Array, stops: Array, *, breeding: _Breeding) -> Any:
    def generation(members: _Members, row: Any) -> Any:
        def live(algo: Algorithm[Any], key: Array, loop: Loop) -> Any:
            rounds = Rounds(row[1], warm, row[2])
            return stages.stretch(algo, inputs[1], key, loop, rounds, breeding.episodes)

        young, algos, parents, settings = _breed(inputs, row[0], members, breeding=breeding)
        loops, points = jax.vmap(live)(algos, young.keys, young.loops)
        members = young._replace(loops=loops, merit=breeding.criterion.merit(points))
        return members, (parents, settings, points)

    members, keys = _found(inputs, steps, breeding=breeding, generations=len(stops) - 1)
    return jax.lax.scan(generation, members, (keys, stops[:-1], stops[1:]))


@shelved
def _found(inputs: Any, steps: Array, *, breeding: _Breeding, generations: int) -> Any:
    """Return the first members, and a key for each generation."""
    (algo, env, key, ends), size = inputs, breeding.size

    def start(key: Array, settings: dict[str, Array]) -> Loop:
        return stages.start(changed_algorithm(algo, env, settings), env, key, steps)

    members, draw, later = jax.random.split(key, 3)
    keys, home = jax.random.split(members, size), _place_of_start(ends, breeding)[None]
    # Most of a wide space is worse than the start, and a lucky seed there would take over.
    distance = jnp.linspace(0, 1, size, dtype=jnp.float32)[:, None]
    places = home + distance * (jax.random.uniform(draw, (size, len(ends)), jnp.float32) - home)
    loops = jax.vmap(start)(keys, _settings_at(places, ends, breeding))
    # All are equal at first, so none is replaced.
    first = _Members(keys, loops, places, jnp.zeros(size, jnp.float32))
    return first, jax.random.split(later, generations)


@shelved
def _breed(inputs: Any, key: Array, members: _Members, *, breeding: _Breeding) -> Any:
    """Return the next generation, with its algorithms, parents and settings."""
    (algo, env, _, ends), (choice, move) = inputs, jax.random.split(key)
    parents = select(choice, members.merit)
    loops, places = jax.tree.map(lambda x: x[parents], (members.loops, members.places))
    moved = places + MUTATION * jax.random.rademacher(move, places.shape, jnp.float32)
    places = jnp.where((parents != jnp.arange(breeding.size))[:, None], _reflected(moved), places)
    settings = _settings_at(places, ends, breeding)
    algos = jax.vmap(lambda own: strong_types(changed_algorithm(algo, env, own)))(settings)
    return members._replace(loops=loops, places=places), algos, parents, settings


def _settings_at(places: Array, ends: dict[str, Array], breeding: _Breeding) -> dict[str, Array]:
    """`ends` has each range's two, and then the start's value, which may lie outside them."""

    def values(shares: Array, log: bool, low: Array, high: Array, start: Array) -> Array:
        between = low * (high / low) ** shares if log else low + (high - low) * shares
        return jnp.clip(between, low, high).at[0].set(start)

    return {k: values(places[:, i], log, *ends[k]) for i, (k, log) in enumerate(breeding.logs)}


def _place_of_start(ends: dict[str, Array], breeding: _Breeding) -> Array:
    def share(log: bool, low: Array, high: Array, start: Array) -> Array:
        start = jnp.clip(start, low, high)
        return jnp.log(start / low) / jnp.log(high / low) if log else (start - low) / (high - low)

    return jnp.stack([share(log, *ends[name]) for name, log in breeding.logs])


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
        if not is_traced_float(algo, name) or not isinstance(each, Range) or each.step:
            raise ValueError(
                f"evolve changes float fields within plain ranges, such as "
                f'{{"low": 0.9, "high": 0.99}}. For {name} as it is given, use jrl.tune.'
            )
        if own_settings(algo, env)[name] is None:
            raise ValueError(f"evolve begins at the algorithm's own {name}, so give it a number.")
        ranges[name] = each
    # Traced settings cannot be checked, so no member may meet a pairing that is invalid.
    for fault in filter(None, (fault_at(x, algo, env) for x in corners(dict(ranges)))):
        raise ValueError(fault)
    return ranges
