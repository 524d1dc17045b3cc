"""A team as one network, with a module for each group."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.agent_ids import spaces_with_id, with_ids
from jrl.algorithms.parts.steps import stored_carry
from jrl.algorithms.parts.team_view import Sight, TeamView, for_all
from jrl.masks import with_mask_of, without_mask
from jrl.networks.calls import FlaxNetwork, Group, Mode, Network, Pass, agents_first
from jrl.networks.features import flatten
from jrl.networks.memory import merge_time, over_time, split_time
from jrl.spaces import Spec, zeros
from jrl.spaces.spec import keys_of
from jrl.transition import Transition
from jrl.updates.learner import Learner, Metrics


class Agents(Network):
    """From a team's observations to `{group: outputs}`. Variables and carries are by group too.

    Args:
        network: Makes a group's module, from the spec of one member.
        sight: What the members of each group see.
        shared: A group has one copy of its variables.
        ids: Agents who share one see which of them they are.
    """

    def __init__(
        self, network: Callable[[Spec], nn.Module], sight: Sight, shared: bool, ids: bool
    ) -> None:
        self.specs, self.sizes, self._see = sight
        self.groups, self._numbered = dict[str, Group](), dict[str, Any]()
        for group, size in self.sizes.items():
            spaces = without_mask(self.specs[group].observation)
            if shared and ids and size > 1:
                self._numbered[group], spaces = spaces, spaces_with_id(spaces, size)
            module = network(self.specs[group].replace(observation=spaces))
            self.groups[group] = Group(FlaxNetwork(module, spaces), 1 if shared else size)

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

    def own_steps(self, rows: Transition, batch: int, part: str, **extras: Any) -> dict[str, Any]:
        """Return each group's share of `rows`, as transitions `[batch, agents, time]`.

        They hold its inputs, actions and ends. Their extras are its `part` of the stored carry,
        and its entries of `extras`, which are each `{group: [rows, agents, ...]}`.
        """
        inputs, each = self.inputs(rows.obs), {}
        extras |= {"carry": stored_carry(rows, part)} if self.recurrent else {}
        for group, size in self.sizes.items():
            ends = for_all((rows.terminated, rows.truncated), size)
            own = Transition(inputs[group], rows.action and rows.action[group], None, None, *ends)
            own = own.replace(extras={name: x[group] for name, x in extras.items()})
            each[group] = agents_first(split_time(own, (batch, len(rows.done) // batch)))
        return each


class TeamQ(Agents):
    """A team's Q networks, whose variables lie in one tree with those of a mixer.

    That is `{collection: {"agents": {group: [copies, ...]}, "mixer": ...}}`.

    Attributes:
        mixer: From values and the flat world state to the team's value. With None, it is the sum.
    """

    def __init__(
        self, network: Any, spec: Spec, shared: bool, ids: bool, mixer: nn.Module | None = None
    ) -> None:
        self.view, self.mixer = TeamView(spec), mixer
        super().__init__(network, self.view.for_agents(), shared, ids)

    def init(self, key: Array) -> Any:
        agents_key, mixer_key = jax.random.split(key)
        variables = _by_collection(super().init(agents_key))
        if self.mixer is not None:
            values, obs = jnp.zeros((1, self.view.agents)), zeros(self.view.spec.observation, 1)
            state = flatten(*self.view.whole_state(obs))
            variables["params"]["mixer"] = self.mixer.init(mixer_key, values, state)["params"]
        return variables

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        held = {name: each["agents"] for name, each in variables.items()}
        by_group = {g: {k: x[g] for k, x in held.items() if g in x} for g in self.groups}
        result = super().__call__(by_group, inputs, carry, starts, key, mode)
        return result._replace(state=_by_collection(result.state))

    def mix(self, params: Any, values: Array, obs: Any) -> Array:
        """Return the team's value `[batch]`."""
        if self.mixer is None:
            return values.sum(axis=1)
        state = flatten(*self.view.whole_state(obs))
        return jnp.asarray(self.mixer.apply({"params": params["params"]["mixer"]}, values, state))


def params_of(learners: dict[str, Any]) -> dict[str, Any]:
    """Return the variables of `Agents`, from a learner for each group."""
    return {group: learner.params for group, learner in learners.items()}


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


def _by_collection(by_group: dict[str, Any]) -> dict[str, Any]:
    names = {name for variables in by_group.values() for name in variables}
    return {
        name: {"agents": {g: x[name] for g, x in by_group.items() if name in x}}
        for name in sorted(names)
    }
