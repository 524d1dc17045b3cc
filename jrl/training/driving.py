"""Training one run from its start, or on from where it is."""

import functools
from contextlib import closing
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jrl.algorithms import Algorithm
from jrl.algorithms.base.state import bare_policy
from jrl.core import mesh as meshes
from jrl.core import signals
from jrl.core.inputs import as_int, as_key, as_switch, strong_types
from jrl.core.programs import is_traced, shelved
from jrl.data import Dataset
from jrl.envs import Env
from jrl.envs.env import is_on_host
from jrl.envs.with_data import attached, found, with_data
from jrl.regimes.parts.episodes import as_episodes
from jrl.regimes.parts.loop import Loop, Rounds
from jrl.training import spreading, stages
from jrl.training.checks import (
    check_data,
    check_fit,
    check_memory,
    check_opponents,
    check_parts,
    check_same_spaces,
)
from jrl.training.course import STAGES, Compiled, Course, advance_split, finished
from jrl.training.opponents import in_league
from jrl.training.plan import Plan, Position
from jrl.training.relay.exchange import check_not_traced, open_here
from jrl.training.relay.session import Session
from jrl.training.run import (
    EVAL_EPISODES,
    EVALUATIONS,
    Run,
    as_run,
    as_trained,
    check_single,
    ledger_of,
    position_of,
    starting_from,
    transferred,
)
from jrl.training.task import make_task
from jrl.training.transfer import Weights
from jrl.training.watching import Callback, Listener, Progress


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
    data: Dataset | None = None,
    eval_env: Any = None,
    opponents: Any = None,
    devices: Any = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> Run:
    """Train one agent.

    It is pure, and goes through `jit` and `vmap` as one program, over `key`, the float fields of
    `algo` and `env.params`. An env that steps on the host is the exception: it is stepped in this
    process, between compiled calls. After Ctrl-C or an error of the env, the exception's attribute
    `run` holds the work so far.

    Args:
        algo: An algorithm, such as `jrl.DQN()`.
        env: Anything that `jrl.make` accepts, or for an offline algorithm a `Dataset`.
        key: The source of all randomness.
        steps: Environment transitions, rounded up to a whole round of collection. Offline
            they are updates.
        evaluations: Points in the history, evenly spaced, and at most one to a round.
        eval_episodes: Greedy episodes behind each point.
        total_steps: The transitions that schedules span, if `resume` is to take the rest. Training
            in chunks of whole rounds then equals training at once.
        start_from: A run or a bare policy whose params and normalisers to begin with, and its
            encoders unless `algo` names others. Schedules, optimizers and replay are fresh, and
            the policy itself plays `learning_starts`.
        data: For an algorithm with replay, a `Dataset` that gives half of each batch.
        eval_env: For an offline algorithm, the env that scores it.
        opponents: For a game, who has the other seats: a run, a function, `"random"`,
            `"lookahead"`, a `League`, or a list of them. For a team env, a dict of such by group.
        devices: Split the run's envs, replay and batches over these: a list such as
            `jax.devices()`, a count, or `"all"`. `num_envs` and `batch_size` stay totals.
        callback: Called for each evaluation as in `sweep`, with no labels. Not under `jit` or
            `vmap`.
        progress: Once the run has taken some seconds, show a bar or, if standard error is a file,
            a line for each evaluation. Nothing is shown under `jit` or `vmap`.
    """
    algo = in_league(starting_from(start_from, algo), opponents)
    env = make_task([algo], env, eval_env, data, opponents)
    key, steps = as_key(key), as_int(steps, "steps", minimum=1)
    total = steps if total_steps is None else as_int(total_steps, "total_steps", minimum=steps)
    check_fit(algo, env)
    plan = Plan.create(algo, steps, evaluations, Position(trained=start_from is not None))
    episodes = as_episodes(eval_episodes, "eval_episodes")
    mesh = _mesh_for(algo, env, episodes, devices)
    trained, weights = (env, None) if start_from is None else transferred(start_from, algo, env)
    task = _Task(algo, env, key, plan, episodes, {}, Listener.of(callback), progress, mesh)
    return _run(task, (trained, {}, np.float32(total), weights))


def resume(
    run: Run,
    *,
    steps: int,
    evaluations: int = EVALUATIONS,
    eval_episodes: int = EVAL_EPISODES,
    data: Dataset | None = None,
    devices: Any = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> Run:
    """Train `run` for `steps` more transitions, and return it with a longer history.

    Like `train` it is pure. Past the run's `total_steps`, schedules hold their last values. A
    run whose replay buffer you have declined first plays `learning_starts` transitions into a new
    one. `data` take the place of the run's data set, and `devices` need not be those it began on.
    The other arguments are those of `train`.
    """
    check_single(run)
    if run.collector is None:
        raise ValueError(
            "This run is a bare policy, as from policy_only=True or best_run, so it cannot train "
            "on. Give it to train as start_from."
        )
    if run.replay is None and ledger_of(run).lost:
        raise ValueError(
            "This run's sweep had no room in memory for its replay buffers, so it cannot go on as "
            "it would have. Give the sweep a directory or keep_replay=True, or keep_replay=False "
            "to resume with an empty buffer. This run can still be the start_from of train."
        )
    algo, env, steps = run.algo, run.env, as_int(steps, "steps", minimum=1)
    check_same_spaces(run.state.spec, env.spec)
    env = found(env) if data is None else with_data(env, data)
    check_data(algo, env)
    check_opponents(env)
    plan = Plan.create(algo, steps, evaluations, position_of(run))
    episodes = as_episodes(eval_episodes, "eval_episodes")
    mesh = _mesh_for(algo, env, episodes, devices)
    kept = {"state": run.state, "collector": run.collector}
    kept |= {} if run.replay is None else {"replay": run.replay}
    origin = as_trained(env, run.state), kept, np.float32(steps), None
    audience = Listener.of(callback), progress
    return _run(_Task(algo, env, run.key, plan, episodes, run.history, *audience, mesh), origin)


def _mesh_for(algo: Algorithm[Any], env: Env, episodes: int, devices: Any) -> Mesh | None:
    """Return the run's mesh, if any, once the run is known to fit."""
    mesh = None if devices is None else meshes.mesh_of(meshes.read_devices(devices))
    spreading.check_divides(algo, env, mesh)
    check_memory(algo, env, episodes, devices=1 if mesh is None else mesh.size)
    return mesh


class _Task(NamedTuple):
    """The rounds to do, after a `history`."""

    algo: Algorithm[Any]
    env: Env
    key: Array
    plan: Plan
    episodes: int
    history: dict[str, Array]
    listener: Listener | None
    shown: Any
    mesh: Mesh | None

    def as_run(self, loop: Loop, rounds: int, later: dict[str, Array]) -> Run:
        evaluated_at = self.plan.steps[: len(later.get("diverged", ()))]
        run = as_run(*self[:3], loop, later, evaluated_at, self.plan.after(rounds))
        return run.replace(history=_joined(self.history, run.history) if later else self.history)


def _run(task: _Task, origin: tuple[Env, dict[str, Any], Any, Weights | None]) -> Run:
    """`origin` has the env as the networks read it, and the other arguments of `_first_loop`."""
    plan, inputs = task.plan, (*strong_types((task.algo, attached(origin[0]))), task.key)
    mesh, (kept, *others) = task.mesh, origin[1:]
    if is_on_host(task.env):
        check_not_traced(task.env, inputs, origin)
    elif is_traced(inputs, origin):
        if task.listener:
            raise ValueError(
                "A callback cannot be called under jit or vmap. Call this outside them, and use "
                "jrl.sweep for many seeds."
            )
        counts = np.int32(plan.warm), np.array((plan.begin.rounds, *plan.stops), np.int32)
        static = {"episodes": task.episodes, "refill": plan.refills, "mesh": mesh}
        loop, history = _train(inputs, origin[1:], *counts, **static)
        return task.as_run(loop, plan.stops[-1], history)
    inputs, kept, *others = spreading.placed((inputs, kept, *others), mesh)
    where = _first_loop(inputs, kept, *others, mesh=mesh), plan, plan.begin.rounds
    if is_on_host(task.env):
        return _drive(task, Session(inputs, *where, task.episodes, open_here))
    program = STAGES._replace(
        advance=STAGES.advance if mesh is None else functools.partial(advance_split, mesh=mesh),
        begin=functools.partial(STAGES.begin, episodes=task.episodes),
    )
    return _drive(task, Compiled(program, inputs, *where, mesh))


def _drive(task: _Task, under_way: Course) -> Run:
    points: list[dict[str, Any]] = []
    diverged = bool(np.any(task.history.get("diverged", False)))
    title, start = f"{type(task.algo).__name__} on {task.env.name}", task.plan.begin.steps
    progress = Progress(title, task.plan.steps[-1] - start, as_switch(task.shown, "progress"))

    stopped_as_one = False

    def meanwhile() -> None:
        nonlocal stopped_as_one
        (number,) = meshes.highest(task.mesh, signals.pending())
        if stopped_as_one := bool(number):
            raise signals.Stopped(number)
        progress.update(task.plan.after(under_way.rounds).steps - start)

    def policy() -> Run:
        run = so_far(together=False)
        # A copy, since training goes on to overwrite the arrays.
        state = jax.tree.map(jnp.copy, bare_policy(run.state))
        return run.replace(state=state, collector=None, replay=None)

    def so_far(together: bool = True) -> Run:
        later = jax.tree.map(lambda *x: np.stack(x), *points) if points else {}
        loop = spreading.released(under_way.loop, task.mesh, together)
        return task.as_run(loop, under_way.rounds, jax.device_put(later))

    try:
        with (
            signals.delivered_after(),
            signals.held_back(),
            closing(under_way),
            closing(progress),
        ):
            for stop, step in zip(task.plan.stops, task.plan.steps, strict=True):
                finished(under_way.train(stop), meanwhile)
                points.append(jax.device_get(finished(under_way.evaluate(), meanwhile)))
                point = {"step": step, **{name: x.item() for name, x in points[-1].items()}}
                point["diverged"] = diverged = diverged or point["diverged"]
                progress.show(point)
                if task.listener:
                    with signals.interruptible():
                        task.listener.hear({}, point, policy)
    except (Exception, KeyboardInterrupt) as error:
        error.run = so_far(together=stopped_as_one)  # type: ignore[union-attr]
        error.add_note(
            "The work so far is this exception's attribute `run`, for jrl.resume. At a prompt or "
            "in a notebook, that is sys.last_value.run."
        )
        raise
    return so_far()


def _joined(earlier: dict[str, Array], later: dict[str, Array]) -> dict[str, Array]:
    """Join two histories. A metric that only one of them has is NaN in the other."""

    def column(history: dict[str, Array], name: str) -> Array:
        points = len(history.get("step", ()))
        return history[name] if name in history else jnp.full(points, jnp.nan, jnp.float32)

    parts = [earlier, later] if earlier else [later]
    joined = {k: jnp.concatenate([column(part, k) for part in parts]) for k in later | earlier}
    return joined | {"diverged": jnp.cumsum(joined["diverged"]) > 0}


@shelved
def _train(
    inputs: Any, origin: Any, warm: Array, stops: Array, *, episodes: int, refill: bool, mesh: Any
) -> tuple[Loop, dict[str, Array]]:
    def stretch(loop: Loop, bounds: tuple[Array, Array]) -> tuple[Loop, dict[str, Array]]:
        rounds = Rounds(bounds[0], warm, bounds[1], refill)
        loop, point = meshes.over(mesh, stages.stretch)(*inputs, loop, rounds, episodes)
        return spreading.held(loop, mesh), point

    return jax.lax.scan(stretch, _first_loop(inputs, *origin, mesh=mesh), (stops[:-1], stops[1:]))


@shelved
def _first_loop(
    inputs: Any, kept: dict[str, Any], steps: Any, weights: Weights | None, *, mesh: Any
) -> Loop:
    fresh = stages.start(*inputs, steps, weights)  # type: ignore[call-arg]
    check_parts(kept, vars(fresh))
    # A copy, since training overwrites its arrays, and some are those of the caller.
    return spreading.held(jax.tree.map(jnp.copy, fresh.replace(**kept)), mesh)
