"""A `Stepwise` regime's rounds, cut at the steps of a host env."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.inputs import is_key
from jrl.regimes.parts.loop import Loop
from jrl.training import stages
from jrl.training.relay.exchange import Request, blank_outcomes, bound, emptied, posted, request
from jrl.training.relay.line import Phase, fetching


class Mode(NamedTuple):
    """What a round does."""

    learns: bool
    random: bool


class _Bare(NamedTuple):
    """The data of keys. A typed key among its results would make every call slow."""

    data: Array


class Round(NamedTuple):
    """A round under way.

    Attributes:
        turn: The steps that it has taken.
        keys: Those of its steps and those of its end, as `_Bare` keys.
        collected: What `collect` has kept of each step, `[steps, ...]`.
        asked: The request of the next step.
    """

    number: Array
    turn: Array
    keys: Any
    collected: Any
    asked: Any

    @property
    def steps(self) -> int:
        return len(self.keys[0].data)


class Parts(NamedTuple):
    """The functions of this module, under `jit`. Each takes the leaves of a loop first."""

    begin: Callable[..., Round]
    ask: Callable[..., Request]
    step: Callable[..., Any]
    last_step: Callable[..., Any]
    many_steps: Callable[..., Any]

    @classmethod
    def bind(cls, constants: Any, structure: Any, mode: Mode) -> Self:
        """`constants` are `(algo, env, key)`, and `structure` is that of the loop."""
        algo, env, key = constants
        static = (algo, env, stages.training_key(key)), structure, mode
        steps = (bound(f, *static, donate_argnums=(1, 2)) for f in (_step, _last_step, _many_steps))
        return cls(bound(_begin, *static), bound(_ask, *static), *steps)


def _begin(constants: Any, structure: Any, mode: Mode, leaves: Any, number: Array) -> Round:
    loop, env = structure.unflatten(leaves), constants[1]
    now = _fresh(constants, mode, loop, number, None)
    outcomes = blank_outcomes(env, loop.collector)
    _, kept = jax.eval_shape(_collect, constants, loop, now, outcomes)
    empty = jax.tree.map(lambda x: jnp.zeros((now.steps, *x.shape), x.dtype), kept)
    return now._replace(collected=empty)


def _ask(
    constants: Any, structure: Any, mode: Mode, leaves: Any, now: Round, outcomes: Any
) -> Request:
    loop = structure.unflatten(leaves)
    return _asking(constants, mode, loop, now, now.asked.decision, outcomes).asked


def _step(
    constants: Any, structure: Any, mode: Mode, leaves: Any, now: Round, outcomes: Any
) -> tuple[Any, Round]:
    """Take the host's answer in, and make the next step's request."""
    loop, now = _take(constants, structure.unflatten(leaves), now, outcomes)
    return jax.tree.leaves(loop), _asking(constants, mode, loop, now)


def _last_step(
    constants: Any, structure: Any, mode: Mode, leaves: Any, now: Round, outcomes: Any
) -> tuple[Any, Round]:
    """Like `_step`, with the round's learning before the request."""
    algo, env, _ = constants
    loop, now = _take(constants, structure.unflatten(leaves), now, outcomes)
    loop = algo.regime().end_round(env, _typed(constants, now.keys[1]), loop, now.collected)
    return jax.tree.leaves(loop), _fresh(constants, mode, loop, now.number + 1, now.collected)


def _many_steps(
    constants: Any, structure: Any, mode: Mode, leaves: Any, now: Round, *rest: Any
) -> tuple[Any, Round]:
    """Take one answer in, and then those of the line, until round `stop` at most."""
    (outcomes, stop, line), last = rest, now.steps - 1

    def take(step: Any, value: Any, outcome: Any) -> Any:
        return step(constants, structure, mode, *value, [outcome])

    def asking(value: Any) -> Any:
        now = value[1]
        return now.asked, now.number < stop, now.turn == 0

    earlier = [(lambda value: value[1].turn < last, partial(take, _step))] if last else []
    phases: list[Phase] = [
        *earlier,
        (lambda value: value[1].turn == last, partial(take, _last_step)),
    ]
    return fetching(line, phases, asking, (leaves, now), outcomes[0])


def _typed(constants: Any, tree: Any) -> Any:
    wrap = partial(jax.random.wrap_key_data, impl=jax.random.key_impl(constants[2]))

    def is_bare(x: Any) -> bool:
        return isinstance(x, _Bare)

    return jax.tree.map(lambda x: wrap(x.data) if is_bare(x) else x, tree, is_leaf=is_bare)


def _step_key(constants: Any, now: Round) -> Array:
    return _typed(constants, now.keys[0])[now.turn]


def _fresh(constants: Any, mode: Mode, loop: Loop, number: Array, collected: Any) -> Round:
    algo, _, key = constants
    keys = algo.regime().round_keys(jax.random.fold_in(key, number), mode.learns)
    keys = jax.tree.map(lambda x: _Bare(jax.random.key_data(x)) if is_key(x) else x, keys)
    return _asking(constants, mode, loop, Round(number, jnp.int32(0), keys, collected, None))


def _asking(constants: Any, mode: Mode, loop: Loop, now: Round, *known: Any) -> Round:
    algo, env, _ = constants
    key, policy = _step_key(constants, now), algo.regime().behaviour(env, loop.state, mode.random)
    played = algo.regime().played(env, loop.state)
    return now._replace(asked=request(key, played, loop.collector, policy, *known))


def _collect(constants: Any, loop: Loop, now: Round, outcomes: Any) -> tuple[Loop, Any]:
    (algo, env, _), key = constants, _step_key(constants, now)
    loop = loop.replace(collector=posted(loop.collector, env, outcomes))
    loop, kept = algo.regime().collect(env, key, loop, lambda *_: now.asked.decision)
    return loop.replace(collector=emptied(loop.collector)), kept


def _take(constants: Any, loop: Loop, now: Round, outcomes: Any) -> tuple[Loop, Round]:
    def write(rows: Array, row: Array) -> Array:
        return jax.lax.dynamic_update_index_in_dim(rows, row, now.turn, 0)

    loop, kept = _collect(constants, loop, now, outcomes)
    return loop, now._replace(turn=now.turn + 1, collected=jax.tree.map(write, now.collected, kept))
