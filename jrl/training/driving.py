"""Training one run from its start, or on from where it is."""

import contextlib
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.algorithms import Algorithm
from jrl.core.inputs import as_int, as_key, strong_types
from jrl.envs import Env, make
from jrl.envs.env import is_on_host
from jrl.training import stages
from jrl.training.checks import (
    check_fit,
    check_memory,
    check_parts,
    check_same_spaces,
)
from jrl.training.evaluation import as_episodes
from jrl.training.host.exchange import check_not_traced, open_here
from jrl.training.host.playing import finished
from jrl.training.host.session import Session
from jrl.training.loop import Loop, Rounds
from jrl.training.plan import Plan, Position
from jrl.training.run import (
    EVAL_EPISODES,
    EVALUATIONS,
    Run,
    as_run,
    as_trained,
    check_single,
    position_of,
    transferred,
)
from jrl.training.transfer import Weights


def train(
    algo: Algorithm[Any],
    env: Any,
    *,
    key: Array,
    steps: int,
    evaluations: int = EVALUATIONS,
    eval_episodes: int = EVAL_EPISODES,
    total_steps: int | None = None,
    start_from: Run | None = None,
) -> Run:
    """Train one agent in one compiled program, with no trip to the host.

    It goes through `jit` and `vmap`, over `key`, the float fields of `algo` and `env.params`. An
    env that steps on the host is the exception: it is stepped in this process, between compiled
    calls. If it raises, the error's attribute `run` holds the work so far.

    Args:
        algo: An algorithm, such as `jrl.DQN()`.
        env: Anything that `jrl.make` accepts.
        key: The source of all randomness.
        steps: Environment transitions, rounded up to a whole round of collection.
        evaluations: Points in the history, evenly spaced, and at most one to a round.
        eval_episodes: Greedy episodes behind each point.
        total_steps: The transitions that schedules span, if `resume` is to take the rest. Training
            in chunks of whole rounds then equals training at once.
        start_from: A run or a bare policy whose params and normalisers to begin with. Schedules,
            optimizers and replay are fresh, and the policy itself plays `learning_starts`.
    """
    env, key, steps = make(env), as_key(key), as_int(steps, "steps", minimum=1)
    total = steps if total_steps is None else as_int(total_steps, "total_steps", minimum=steps)
    check_fit(algo, env)
    plan = Plan.create(algo, steps, evaluations, Position(trained=start_from is not None))
    episodes = as_episodes(eval_episodes, "eval_episodes")
    check_memory(algo, env, episodes)
    trained, weights = (env, None) if start_from is None else transferred(start_from, algo, env)
    if is_on_host(env):
        return _train_on_host(algo, env, key, {}, total, plan, episodes, weights, {})
    inputs: Any = *strong_types((algo, trained)), key, {}, *_counts(total, plan)
    loop, history = _train(*inputs, episodes, plan.begin.trained, weights)
    return as_run(algo, env, key, loop, history, plan.steps, plan.after(plan.stops[-1]))


def resume(
    run: Run, *, steps: int, evaluations: int = EVALUATIONS, eval_episodes: int = EVAL_EPISODES
) -> Run:
    """Train `run` for `steps` more transitions, and return it with a longer history.

    Like `train` it is pure. Past the run's `total_steps`, schedules hold their last values. A
    run that has no replay buffer first plays `learning_starts` transitions into a new one.
    """
    check_single(run)
    if run.collector is None:
        raise ValueError(
            "This run is a bare policy, as from policy_only=True or best_run, so it cannot train "
            "on. Give it to train as start_from."
        )
    algo, env, steps = run.algo, run.env, as_int(steps, "steps", minimum=1)
    check_same_spaces(run.state.spec, env.spec)
    plan = Plan.create(algo, steps, evaluations, position_of(run))
    episodes = as_episodes(eval_episodes, "eval_episodes")
    check_memory(algo, env, episodes)
    kept = {"state": run.state, "collector": run.collector}
    kept |= {} if run.replay is None else {"replay": run.replay}
    if is_on_host(env):
        return _train_on_host(algo, env, run.key, kept, steps, plan, episodes, None, run.history)
    refill = plan.begin.trained and plan.warm > plan.begin.rounds
    inputs = *strong_types((algo, env)), run.key, kept, *_counts(steps, plan)
    loop, history = _train(*inputs, episodes, refill)
    later = as_run(algo, env, run.key, loop, history, plan.steps, plan.after(plan.stops[-1]))
    return later.replace(history=_joined(run.history, later.history))


def _counts(steps: int, plan: Plan) -> tuple[Any, Any, Any]:
    stops = np.array((plan.begin.rounds, *plan.stops), np.int32)
    return np.float32(steps), np.int32(plan.warm), stops


def _joined(earlier: dict[str, Array], later: dict[str, Array]) -> dict[str, Array]:
    """Join two histories. A metric that only one of them has is NaN in the other."""

    def column(history: dict[str, Array], name: str) -> Array:
        points = len(history.get("step", ()))
        return history[name] if name in history else jnp.full(points, jnp.nan, jnp.float32)

    parts = [earlier, later] if earlier else [later]
    joined = {k: jnp.concatenate([column(part, k) for part in parts]) for k in later | earlier}
    return joined | {"diverged": jnp.cumsum(joined["diverged"]) > 0}


@functools.partial(jax.jit, static_argnames=("episodes", "refill"))
def _train(
    algo: Algorithm[Any],
    env: Env,
    key: Array,
    kept: dict[str, Any],
    steps: Array,
    warm: Array,
    stops: Array,
    episodes: int,
    refill: bool,
    weights: Weights | None = None,
) -> tuple[Loop, dict[str, Array]]:
    def stretch(loop: Loop, bounds: tuple[Array, Array]) -> tuple[Loop, dict[str, Array]]:
        first, last = bounds
        loop = stages.advance(algo, env, key, loop, Rounds(first, warm, last, refill))
        tally, point = stages.record(algo, env, key, loop, last, episodes)
        return loop.replace(tally=tally), point

    loop = _first_loop(algo, env, key, kept, steps, weights)
    loop, history = jax.lax.scan(stretch, loop, (stops[:-1], stops[1:]))
    return loop, history | {"diverged": jnp.cumsum(history["diverged"]) > 0}


def _first_loop(
    algo: Algorithm[Any], env: Env, key: Array, kept: dict[str, Any], steps: Any, weights: Any
) -> Loop:
    fresh = stages.start(algo, as_trained(env, kept["state"]) if kept else env, key, steps, weights)
    check_parts(kept, vars(fresh))
    return fresh.replace(**kept)


def _train_on_host(
    algo: Algorithm[Any],
    env: Env,
    key: Array,
    kept: dict[str, Any],
    steps: int,
    plan: Plan,
    episodes: int,
    weights: Weights | None,
    history: dict[str, Array],
) -> Run:
    check_not_traced(env, algo, key, kept, weights)
    loop = jax.jit(_first_loop)(*strong_types((algo, env)), key, kept, np.float32(steps), weights)
    # A copy, since the session overwrites its arrays, and some are those of the caller's run.
    loop = jax.tree.map(jnp.copy, loop) if kept else loop
    points: list[dict[str, Array]] = []
    session = Session(algo, env, key, loop, plan, plan.begin.rounds, episodes, open_here)

    def so_far() -> Run:
        later = jax.tree.map(lambda *x: jnp.stack(x), *points) if points else {}
        evaluated_at, position = plan.steps[: len(points)], plan.after(session.rounds)
        run = as_run(algo, env, key, session.loop, later, evaluated_at, position)
        return run.replace(history=_joined(history, run.history) if points else history)

    with contextlib.closing(session):
        try:
            for stop in plan.stops:
                while session.rounds < stop:
                    session.train_round()
                points.append(finished(session.evaluate()))
        except Exception as error:
            error.run = so_far()  # type: ignore[attr-defined]
            error.add_note("The work so far is this error's attribute `run`, for jrl.resume.")
            raise
    return so_far()
