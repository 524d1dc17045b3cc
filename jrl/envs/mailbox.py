"""An env that steps on the host, as compiled code sees it.

Wrappers and the collector are JAX functions around a source's `step`. This source only reads its
outcomes from a mailbox in its state, and leaves its actions there. The host therefore runs a step
twice: once to learn the action that reaches the source, and again when the outcome is in.
"""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.envs.foreign import Foreign
from jrl.hosted.terms import LIFE_LOST, SCORE, Outcome, Terms


class Mailbox(NamedTuple):
    """The source's state. Between steps it is empty.

    Attributes:
        outcomes: A list with the outcome of each call that one wrapped step may make.
        actions: The action of each of those calls.
        calls: How many calls have been made.
    """

    outcomes: Any = None
    actions: Any = None
    calls: Any = None


class HostSource(Foreign):
    """What `Env.source` is for a host env.

    Attributes:
        factory: Makes one env.
        like: One step's outcome, as zeros.
        keywords: What `make` takes for it, with the present values.
        numbers: The attributes of the env that `wrappers.randomize` may draw.
        arrays: Zeros like the arrays in its `info`, which cross only if a wrapper asks for them.
        terms: How its copies are run.
        channels_first: What the env says of its pictures, if anything.
        seeded: Whether its digest shows a generator in the spaces of observations and of actions.
        printed: Whether it shows their bounds as text. A box has that from its first `repr` on,
            and before Gymnasium 1.3 from the start.
    """

    default_params = None
    stacks_frames = False
    _later = "literal", "terms", "channels_first", "seeded", "printed", "arrays"
    seeded = printed = False, False

    def __init__(
        self,
        factory: Callable[..., Any],
        name: str,
        found: Any,
        keywords: dict[str, Any],
        channels_first: Any = None,
    ) -> None:
        self.factory, self.name, self.keywords = factory, name, keywords
        self.like, self.numbers, self.arrays = found.like, found.numbers, found.arrays
        # A generator equals only itself, so with one each env that is made would compile anew.
        self._spaces = tuple(_as_used(space, seeded=False, printed=True) for space in found.spaces)
        self.terms: Terms = found.terms
        self.literal, self.channels_first = found.terms.literal, channels_first
        if found.groups:
            self.groups, self.cooperative = found.groups, keywords["cooperative"]

    @property
    def blank(self) -> Outcome:
        """`like`, with what jrl itself adds to `info`."""
        added = {SCORE: self.like.reward, LIFE_LOST: self.like.terminated}
        return self.like._replace(info=self.like.info | (added if self.terms.scored else {}))

    def observation_space(self, params: Any) -> Any:
        return self._spaces[0]

    def action_space(self, params: Any) -> Any:
        return self._spaces[1]

    def literally(self) -> "HostSource":
        from jrl.hosted.inspecting import inspected

        terms = self.terms
        if terms.literal or not (terms.standardized or terms.bounded or terms.masked):
            return self
        found = inspected(self.factory, self.factory(), literal=True)
        if not (terms.standardized or terms.bounded) and found.terms.masked == terms.masked:
            return self
        source = type(self)(self.factory, self.name, found, self.keywords, self.channels_first)
        return with_info(source, self.like.info)

    def declaring(self, cooperative: bool) -> Self:
        source = super().declaring(cooperative)
        source.keywords = self.keywords | {"cooperative": cooperative}
        return source

    def _jrl_identity(self) -> dict[str, Any]:
        """Playing an env seeds its spaces, and printing changes them too. It is no other env."""
        spaces = tuple(map(_as_used, self._spaces, self.seeded, self.printed))
        return super()._jrl_identity() | {"_spaces": spaces}

    def drawing_factory(self) -> Callable[[], Any]:
        """Return what makes an env that can draw itself. Some step far more slowly if they can."""
        parameters = inspect.signature(self.factory).parameters
        # PettingZoo's own games take all their arguments as keywords.
        is_open = self.terms.seats and any(x.kind is x.VAR_KEYWORD for x in parameters.values())
        if is_open or "render_mode" in parameters:
            return functools.partial(self.factory, render_mode="rgb_array")
        return self.factory

    def reset(self, key: Array, params: Any) -> tuple[Any, Mailbox]:
        """The host's first observation comes in place of `params`."""
        return jax.tree.map(jnp.asarray, self.like.obs if params is None else params), Mailbox()

    def step(self, key: Array, state: Mailbox, action: Any, params: Any) -> Any:
        outcome = jax.tree.map(jnp.asarray, self.blank)
        if state.outcomes is not None:
            turn = jnp.minimum(state.calls, len(state.outcomes) - 1)
            outcome = jax.tree.map(lambda *each: jax.lax.select_n(turn, *each), *state.outcomes)

            def noted(index: int, old: Any) -> Any:
                return jax.tree.map(
                    lambda old, new: jnp.where(turn == index, jnp.asarray(new, old.dtype), old),
                    old,
                    action,
                )

            actions = [noted(index, old) for index, old in enumerate(state.actions)]
            state = Mailbox(state.outcomes, actions, state.calls + 1)
        obs, reward, terminated, truncated, final, info = outcome
        return obs, state, reward, terminated, truncated, info | {"final_observation": final}


def with_mailbox(state: Any, mailbox: Mailbox) -> Any:
    """Return the state of a wrapped env with another mailbox inside."""
    return jax.tree.map(lambda x: mailbox if _is_mailbox(x) else x, state, is_leaf=_is_mailbox)


def mailbox_of(state: Any) -> Mailbox:
    """Return the mailbox inside the state of a wrapped env."""
    return next(filter(_is_mailbox, jax.tree.leaves(state, is_leaf=_is_mailbox)))


def with_info(source: HostSource, names: Any) -> HostSource:
    """Return a source that reports these keys of `info` too."""
    source = copy.copy(source)
    more = {name: source.arrays.get(name, np.zeros((), np.float32)) for name in names}
    source.like = source.like._replace(info=more | source.like.info)
    return source


def _as_used(space: Any, seeded: bool, printed: bool) -> Any:
    """Return a copy of a space of Gymnasium's, with each simple part as those uses leave it."""
    space = copy.copy(space)
    inner = getattr(space, "spaces", None)
    space._np_random = np.random.default_rng(0) if seeded and inner is None else None
    if isinstance(inner, dict):
        space.spaces = type(inner)((k, _as_used(x, seeded, printed)) for k, x in inner.items())
    elif inner is not None:
        space.spaces = tuple(_as_used(x, seeded, printed) for x in inner)
    elif printed:
        repr(space)
    elif hasattr(space, "low_repr"):
        space.low_repr = space.high_repr = None
    return space


def _is_mailbox(node: Any) -> bool:
    return isinstance(node, Mailbox)
