"""A network for each group of a team."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.agent_ids import spaces_with_id, with_ids
from jrl.algorithms.parts.steps import stored_carry
from jrl.algorithms.parts.team_view import TeamView
from jrl.masks import with_mask_of, without_mask
from jrl.networks.calls import FlaxNetwork, Group, Mode, Network, Pass, agents_first
from jrl.networks.memory import merge_time, over_time
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates.groups import keys_of
from jrl.updates.learner import Learner, Metrics


class Agents(Network):
    """From a team's observations to `{group: outputs}`. Variables and carries are by group too.

    Args:
        build: Makes a group's module, from its name and the spaces that the module reads.
        spaces: What one agent of each group sees.
        sizes: The number of agents in each group, in order.
        shared: A group has one copy of its variables.
        ids: Agents who share one see which of them they are.
        see: From rows of the team's observations to what each group sees.
    """

    def __init__(
        self,
        build: Callable[[str, Any], nn.Module],
        spaces: dict[str, Any],
        sizes: dict[str, int],
        shared: bool,
        ids: bool,
        see: Callable[[Any], dict[str, Any]] = lambda obs: obs["agents"],
    ) -> None:
        self.sizes, self._see = sizes, see
        seen = {group: without_mask(spaces[group]) for group in sizes}
        self._numbered = {g: seen[g] for g, size in sizes.items() if shared and ids and size > 1}
        read = seen | {g: spaces_with_id(x, sizes[g]) for g, x in self._numbered.items()}
        self.groups = {
            group: Group(FlaxNetwork(build(group, x), x), 1 if shared else sizes[group])
            for group, x in read.items()
        }

    @classmethod
    def of(cls, network: Callable[[Spec], nn.Module], spec: Spec, *sharing: bool) -> "Agents":
        """Give each group the `network` for the spec of one of its agents."""
        view = TeamView(spec)

        def build(group: str, spaces: Any) -> nn.Module:
            return network(Spec(spaces, view.agent_action(group), spec.name))

        spaces = {group: view.agent_observation(group) for group in view.groups}
        return cls(build, spaces, view.groups, *sharing)  # type: ignore[arg-type]

    @property
    def recurrent(self) -> bool:
        return any(group.recurrent for group in self.groups.values())

    def init(self, key: Array) -> dict[str, Any]:
        return {g: self.groups[g].init(own) for g, own in keys_of(key, self.groups).items()}

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        seen, carry = over_time(self.inputs, inputs), carry or {}
        passes = {
            g: self.groups[g](variables[g], seen[g], carry.get(g), starts, own, mode)
            for g, own in keys_of(key, self.groups).items()
        }
        outputs, carry, state = ({g: x[part] for g, x in passes.items()} for part in range(3))
        return Pass(outputs, carry if jax.tree.leaves(carry) else None, state)

    def inputs(self, obs: Any) -> dict[str, Any]:
        """Return what each group's network reads of rows of observations, beside any mask."""
        seen = self._see(obs)
        return {group: seen[group] for group in self.groups} | {
            group: with_mask_of(seen[group], with_ids(spaces, without_mask(seen[group])))
            for group, spaces in self._numbered.items()
        }


def params_of(learners: dict[str, Any]) -> dict[str, Any]:
    """Return the variables of `Agents`, from a learner for each group."""
    return {group: learner.params for group, learner in learners.items()}


def own_windows(agents: Agents, batch: Transition, part: str) -> dict[str, Transition]:
    """Return each group's inputs, ends and `part` of the carry, as `[batch, agents, time, ...]`."""
    inputs = over_time(agents.inputs, batch.obs)
    carry = stored_carry(batch, part) if agents.recurrent else {}

    def own(group: str, size: int) -> Transition:
        terminated, truncated = (
            x[..., None].repeat(size, 2) for x in (batch.terminated, batch.truncated)
        )
        extras = {"carry": carry[group]} if carry else None
        return Transition(inputs[group], None, None, None, terminated, truncated, extras)

    return {group: agents_first(own(group, size)) for group, size in agents.sizes.items()}


def each_network(
    step: Callable[..., tuple[Learner, Metrics]], learners: Any, rows: dict[str, Any], key: Array
) -> tuple[dict[str, Learner], Metrics]:
    """Apply `step(group, learner, rows, key)` to each copy, with its own `[batch, agents, ...]`.

    Return the learners, and the mean of each metric over them.
    """

    def of_group(group: str, key: Array) -> tuple[Learner, Metrics]:
        one, learner = partial(step, group), learners[group]
        if (copies := len(jax.tree.leaves(learner.params)[0])) > 1:
            return jax.vmap(one, (0, 1, 0))(learner, rows[group], jax.random.split(key, copies))
        result = one(jax.tree.map(lambda x: x[0], learner), merge_time(rows[group]), key)
        return jax.tree.map(lambda x: jnp.asarray(x)[None], result)

    steps = {group: of_group(group, own) for group, own in keys_of(key, rows).items()}
    metrics = jax.tree.map(lambda *x: jnp.concatenate(x).mean(), *(x[1] for x in steps.values()))
    return {group: learner for group, (learner, _) in steps.items()}, metrics
