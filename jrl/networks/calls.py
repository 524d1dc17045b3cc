"""The one way in which algorithms and hooks call a network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.networks.activity import for_watching
from jrl.networks.encoders import init_params
from jrl.networks.memory import is_recurrent, merge_time, over_time, split_time
from jrl.networks.modes import for_acting, for_learning


class Mode(NamedTuple):
    """Whether a gradient step is under way, and whether noisy layers draw their noise.

    A `watched` network acts, and gives the activity of its hidden units in place of its state.
    """

    learning: bool = False
    noisy: bool = False
    watched: bool = False


class Pass(NamedTuple):
    """The outputs, the carry after the last step, and all new collections but `"params"`."""

    outputs: Any
    carry: Any
    state: Any


ACTING, LEARNING, WATCHED = Mode(), Mode(learning=True), Mode(watched=True)


class Network:
    """`network(variables, inputs, carry, starts, key, mode) -> Pass`.

    Inputs are `[batch, time, ...]`, the carry `[batch, ...]` and the episodes' starts
    `[batch, time]`. Without memory the carry is None, and so is a fresh one.
    """

    @property
    def recurrent(self) -> bool:
        """Whether it has memory."""
        return False

    def init(self, key: Array) -> Any:
        """Return fresh variables."""
        raise NotImplementedError

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        raise NotImplementedError

    def rows(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        """The same call, with inputs and outputs as rows `[batch * time, ...]`."""
        result = self(variables, split_time(inputs, starts.shape), carry, starts, key, mode)
        return result._replace(outputs=merge_time(result.outputs))

    def step(
        self, variables: Any, inputs: Any, carry: Any = None, key: Any = None, mode: Mode = ACTING
    ) -> Pass:
        """The same call, for one time step `[batch, ...]`."""
        starts = jnp.zeros((len(jax.tree.leaves(inputs)[0]), 1), bool)
        key = jax.random.key(0) if key is None else key
        return self.rows(variables, inputs, carry, starts, key, mode)

    def _learning(self, inputs: Any, key: Array, variables: Any) -> tuple[Any, Any]:
        """The `forward` of `Learner.fit`, for one time step with no memory."""
        return self.step(variables, inputs, None, key, LEARNING)[::2]


@dataclass
class FlaxNetwork(Network):
    """A Flax module for `spaces`. `read` turns rows of inputs into those."""

    module: nn.Module
    spaces: Any
    read: Callable[[Any], Any] = lambda inputs: inputs

    @property
    def recurrent(self) -> bool:
        return is_recurrent(self.module)

    def init(self, key: Array) -> Any:
        return init_params(self.module, key, self.spaces)

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        def apply(*given: Any) -> tuple[Any, Any]:
            noise = {"noise": key} if mode.noisy else {}
            if mode.watched:
                return for_watching(self.module, key)(variables, *given)
            if mode.learning:
                return for_learning(self.module, key, **noise)(variables, *given)
            return for_acting(self.module, key, **noise)(variables, *given), {}

        if self.recurrent:
            (outputs, carry), state = apply(over_time(self.read, inputs), carry, starts)
            return Pass(outputs, carry, state)
        outputs, state = apply(self.read(merge_time(inputs)))
        return Pass(split_time(outputs, starts.shape), None, state)


@dataclass
class Function(Network):
    """A plain `apply(variables, rows, key) -> outputs`, as the pure updates are given."""

    apply: Callable[[Any, Any, Array], Any]

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        return Pass(over_time(lambda rows: self.apply(variables, rows, key), inputs), None, {})


@dataclass
class Many(Network):
    """`copies` sets of variables `[copies, ...]`. Outputs are `[batch, time, members, ...]`."""

    member: Network
    copies: int | None

    @property
    def recurrent(self) -> bool:
        return self.member.recurrent

    def init(self, key: Array) -> Any:
        if self.copies is None:
            return self.member.init(key)
        return jax.vmap(self.member.init)(jax.random.split(key, self.copies))

    def _side_by_side(self, axis: int | None, key: Array, mode: Mode, *arguments: Any) -> Pass:
        keys = jax.random.split(key, len(jax.tree.leaves(arguments[0])[0]))
        one: Any = partial(self.member, mode=mode)
        return jax.vmap(one, (0, axis, 1, None, 0), Pass(2, 1, 0))(*arguments, keys)


class Ensemble(Many):
    """Members that read the same inputs. With None for `copies`, only outputs have their axis."""

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        if self.copies is None:
            result = self.member(variables, inputs, carry, starts, key, mode)
            return result._replace(outputs=jax.tree.map(lambda x: x[:, :, None], result.outputs))
        return self._side_by_side(None, key, mode, variables, inputs, carry, starts)


class Group(Many):
    """Agents with inputs of their own, `[batch, time, agents, ...]`. One copy serves them all."""

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        if len(jax.tree.leaves(variables)[0]) > 1:
            return self._side_by_side(2, key, mode, variables, inputs, carry, starts)
        # As one batch, so that one network keeps one set of statistics.
        shape = len(starts), jax.tree.leaves(inputs)[0].shape[2]
        inputs, carry = merge_time((agents_first(inputs), carry))
        one, starts = jax.tree.map(lambda x: x[0], variables), starts.repeat(shape[1], axis=0)
        outputs, carry, state = self.member(one, inputs, carry, starts, key, mode)
        outputs, carry = split_time((outputs, carry), shape)
        return Pass(agents_first(outputs), carry, jax.tree.map(lambda x: x[None], state))


def agents_first(tree: Any) -> Any:
    """Turn leaves `[batch, time, agents, ...]` into `[batch, agents, time, ...]`, or back."""
    return jax.tree.map(lambda x: x.swapaxes(1, 2), tree)
