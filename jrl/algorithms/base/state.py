"""What an algorithm hands to whoever drives or extends it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jrl.algorithms.parts.normalizers import ObservationNormalizer
from jrl.core.identity import LATER_FIELD
from jrl.schedules import Clock
from jrl.spaces import Spec
from jrl.spaces.conforming import conform_batch
from jrl.transition import Transition
from jrl.updates import Learner
from jrl.updates.groups import living


class State(struct.PyTreeNode):
    """What an algorithm has learned. Each algorithm adds a `Learner` for each of its networks.

    Attributes:
        observations: The running moments of `normalize_observations`, or None.
        addons: Each add-on's own state by its name, such as `"rnd"`, or None.
    """

    spec: Spec
    clock: Clock
    observations: ObservationNormalizer | None = struct.field(default=None, kw_only=True)
    addons: Any = struct.field(default=None, kw_only=True, metadata={**LATER_FIELD})

    def normalized(self, obs: Any) -> Any:
        """Return the env's observations as the networks read them. The dead see nothing."""
        if alive_in(self, obs):
            obs = obs | {"agents": {g: living(obs, g, x) for g, x in obs["agents"].items()}}
        return obs if self.observations is None else self.observations(obs)


class QState(State):
    """The state of an algorithm with one Q network.

    Attributes:
        stretch: How many times wider than `v_min..v_max` a categorical distribution has become.
    """

    learner: Learner
    stretch: Array | None = None


class Decision(NamedTuple):
    """The result of `act`. Every leaf has a leading batch axis.

    Attributes:
        action: What to do.
        carry: A recurrent policy's memory, for the next call. It is all zeros in a new episode.
        extras: What the update needs to know later, to be stored as `Transition.extras`.
    """

    action: Any
    carry: Any = None
    extras: Any = None


class Appraisal(NamedTuple):
    """What an algorithm's networks make of observations, with fresh memory.

    Attributes:
        value: `[batch]`, the predicted discounted return in the env's units, summed over a team.
        activity: Any pytree of hidden layers' mean sizes `[..., units]`, as a `WATCHED` pass gives.
        bootstraps: Whether the value looks past a time limit.
    """

    value: Array
    activity: Any = None
    bootstraps: bool = True


class Lesson(NamedTuple):
    """What one gradient step works on, for the algorithm and for its hooks.

    Attributes:
        key: For any randomness of the hook's own.
        state: The state before the step.
        batch: Single steps `[batch]`, with n-step windows folded, and a Q network's actions
            counted from 0. To DDPG and its kin, one agent is the group `"agent"` of a team: `obs`
            has `"agents"` and `"state"`, rewards are `{group: [batch, agents]}`, and actions are
            `{group: [batch, agents, width]}`, one-hot or in -1..1.
        discount: `[batch]`, on what follows each step, and 0 after a termination.
        apply: The network: `apply(params, batch.obs)`, or a critic's `apply(params, obs, action)`.
            It runs as in acting, so it changes no statistic.
        next_apply: The same, for `batch.next_obs`.
        forward: `forward(params)` gives the outputs for the batch in training mode, and the
            network's new state, as `Learner.fit` takes it.
    """

    key: Array
    state: Any
    batch: Transition
    discount: Array
    apply: Callable[..., Any]
    next_apply: Callable[..., Any]
    forward: Callable[[Any], tuple[Any, Any]]


def decided(action: Any, before: Any, after: Any, **extras: Any) -> Decision:
    """Return a decision whose extras keep the carry from `before` it, if the policy has one."""
    if after is not None:
        extras["carry"] = jax.tree.map(jnp.zeros_like, after) if before is None else before
    return Decision(action, after, extras or None)


def spec_of(state: Any) -> Spec:
    """Return the spec of `state`, once it is known to be one."""
    if not isinstance(state, State):
        raise ValueError(
            f"state must come from algo.init or be run.state, not a {type(state).__name__}."
        )
    return state.spec


def read(state: State, obs: Any) -> Any:
    """Return a user's batch of observations, checked and as the networks read it."""
    return state.normalized(conform_batch(obs, spec_of(state).observation, "obs"))


def alive_in(state: State, obs: Any) -> dict[str, Array]:
    """Return which agents of each group are alive, if the env tells."""
    return obs.get("alive", {}) if state.spec.team else {}


def bare_policy(state: Any) -> Any:
    """Return `state` without the targets and optimizer states that only learning needs."""

    def strip(node: Any) -> Any:
        is_learner = isinstance(node, Learner)
        return node.replace(target_params=None, opt_state=None) if is_learner else node

    return jax.tree.map(strip, state, is_leaf=lambda node: isinstance(node, Learner))
