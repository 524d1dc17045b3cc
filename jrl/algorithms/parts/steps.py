"""Windows of consecutive steps, as the rows of a loss and the memory that goes with them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jrl.losses import n_step_transition
from jrl.networks.calls import Mode, Network
from jrl.networks.memory import merge_time, split_time, zero_where
from jrl.transition import Transition, map_steps

# A sequence's error leans this much on its largest and the rest on its mean, as in R2D2.
_LARGEST_SHARE = 0.9


class Steps:
    """Windows `[batch, time]`. Each step whose `n_step` window fits is a row of the loss.

    The first `burn_in` steps only refresh the stored carry (Kapturowski et al., 2019). Without
    `n_step`, a whole window is one row.

    Attributes:
        rows: Transitions `[batch * length]`, with their n-step windows folded.
        gamma: The discount on what follows each.
        starts: Whether each row begins an episode, as `[batch, length]`.
    """

    def __init__(
        self, windows: Transition, gamma: ArrayLike, n_step: int | None = None, burn_in: int = 0
    ) -> None:
        self.windows = windows = as_windows(windows)
        (count, time), self.burn_in = windows.terminated.shape, burn_in
        n_step = n_step or time
        if (length := time - burn_in - n_step + 1) < 1:
            raise ValueError(
                f"A recurrent policy learns from sequences [batch, time], but {time} steps are too "
                f"few for burn_in={burn_in} and n_step={n_step}."
            )
        # Each step's number rides along with its next_obs, to show where its n-step window ends.
        numbers = np.arange(count * time).reshape(count, time)
        steps = windows.replace(next_obs=(windows.next_obs, jnp.asarray(numbers)), weight=None)

        def spans(x: Array) -> Array:
            return jnp.stack([x[:, burn_in + i :][:, :length] for i in range(n_step)], axis=2)

        is_whole = n_step == time
        folded, self.gamma = n_step_transition(
            steps if is_whole else merge_time(jax.tree.map(spans, steps)), gamma
        )
        next_obs, self.ends = folded.next_obs
        weight = None if windows.weight is None else windows.weight.repeat(length)
        self.rows = folded.replace(next_obs=next_obs, weight=weight)
        self.starts = jnp.pad(windows.done[:, burn_in : burn_in + length - 1], ((0, 0), (1, 0)))


@dataclass
class Reader:
    """A network on the rows of `steps`. Its functions take params, and then rows of inputs.

    Attributes:
        keys: For `obs` and for `next_obs`.
        part: Where the network's carry lies in the policy's, if that has several.
        inputs: What the network reads of transitions.
    """

    network: Network
    steps: Steps
    keys: tuple[Array, Array]
    noisy: bool = False
    part: str | None = None
    inputs: Callable[[Transition], Any] = lambda steps: steps.obs

    def apply(self, params: Any, inputs: Any) -> Any:
        """Return the outputs, as in acting, with the memory of the rows' `obs`."""
        return self.run(self.network, params, inputs, self.carry(params))[0]

    def next_apply(self, params: Any, inputs: Any) -> Any:
        """The same for `next_obs`, which has the memory of its own episode."""
        carry = None
        if self.network.recurrent:
            after = merge_time(self._carries(params, self.steps.windows.terminated.shape[1]))
            carry = jax.tree.map(lambda x: x[self.steps.ends], after)
        return self.network.step(params, inputs, carry, self.keys[1], Mode(False, self.noisy))[0]

    def forward(self, params: Any) -> tuple[Any, Any]:
        """Return the outputs for the rows themselves in training mode, and the new state."""
        inputs = self.inputs(self.steps.rows)
        return self.run(self.network, params, inputs, self.carry(params), learning=True)

    def run(
        self, network: Network, params: Any, inputs: Any, carry: Any, learning: bool = False
    ) -> tuple[Any, Any]:
        """Return the outputs and the state of the network, or of a part of it, from `carry`."""
        how, starts = (self.keys[0], Mode(learning, self.noisy)), self.steps.starts
        if not network.recurrent:
            return network.step(params, inputs, None, *how)[::2]
        if (rows := len(jax.tree.leaves(inputs)[0])) != starts.size:
            raise ValueError(
                f"With memory, inputs need the batch's {starts.size} rows, not {rows}."
            )
        return network.rows(params, inputs, carry, starts, *how)[::2]

    def carry(self, params: Any) -> Any:
        """Return the carry before each window's first row. No gradient flows through it."""
        if not (self.network.recurrent and (burn_in := self.steps.burn_in)):
            return self._stored() if self.network.recurrent else None
        carry = jax.tree.map(lambda x: x[:, -1], self._carries(params, burn_in))
        return zero_where(self.steps.windows.done[:, burn_in - 1], jax.lax.stop_gradient(carry))

    def _stored(self) -> Any:
        return jax.tree.map(lambda x: x[:, 0], stored_carry(self.steps.windows, self.part))

    def _carries(self, params: Any, time: int) -> Any:
        """Return the carry after each of the windows' first steps, `[batch, time, ...]`."""

        def advance(carry: Any, step: Any) -> tuple[Any, Any]:
            carry = self.network.step(params, step[0], carry, self.keys[1], mode).carry
            return zero_where(step[1], carry), carry

        windows, mode = self.steps.windows, Mode(False, self.noisy)
        steps = jax.tree.map(
            lambda x: x.swapaxes(0, 1)[:time], (self.inputs(windows), windows.done)
        )
        carries = jax.lax.scan(advance, self._stored(), steps)[1]
        return jax.tree.map(lambda x: x.swapaxes(0, 1), carries)


def along(
    network: Network, params: Any, rollout: Transition, part: str | None = None
) -> tuple[Any, Any]:
    """Return the outputs `[envs, time, ...]` at `obs` and at `next_obs`, from each stored carry."""
    obs, next_obs = merge_time((rollout.obs, rollout.next_obs))
    carry = merge_time(stored_carry(rollout, part)) if network.recurrent else None
    outputs, carry, _ = network.step(params, obs, carry)
    return split_time((outputs, network.step(params, next_obs, carry)[0]), rollout.done.shape)


def as_windows(batch: Transition) -> Transition:
    """Return transitions `[batch, time]`. Single steps are windows of one."""
    return batch if batch.terminated.ndim > 1 else map_steps(lambda x: x[:, None], batch)


def first_steps(batch: Transition) -> Transition:
    """Return windows of one, each the first step of one of `batch`."""
    return map_steps(lambda x: x[:, :1], as_windows(batch))


def stored_carry(steps: Transition, part: str | None = None) -> Any:
    """Return the carry before each of `steps`, or that `part` of it."""
    if "carry" not in (steps.extras or {}):
        raise ValueError("A recurrent policy learns from sequences that hold the extras of `act`.")
    return steps.extras["carry"] if part is None else steps.extras["carry"][part]


def by_window(error: Array, windows: int) -> Array:
    """Return one error for each window, from those of its rows."""
    error = jnp.abs(error).reshape(windows, -1)
    return _LARGEST_SHARE * error.max(axis=1) + (1 - _LARGEST_SHARE) * error.mean(axis=1)
