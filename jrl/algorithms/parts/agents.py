"""A network for each group of a team, with ids for those who share one, and with memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from jrl.algorithms.parts.agent_ids import spaces_with_id, with_ids
from jrl.algorithms.parts.recall import Pass, Recalled, forward
from jrl.algorithms.parts.team_view import TeamView, for_all
from jrl.masks import action_mask, without_mask
from jrl.networks.encoders import init_params
from jrl.networks.memory import is_recurrent
from jrl.spaces import Spec
from jrl.updates.groups import train_group


class Agents:
    """Params are `{group: [copies, ...]}`, and all else is `{group: [rows, agents, ...]}`.

    Args:
        build: Makes a group's network, from its name and the spaces that the network reads.
        spaces: What one agent of each group sees.
        sizes: The number of agents in each group, in order.
        shared: A group has one copy of its params.
        ids: Agents who share one see which of them they are.
    """

    def __init__(
        self,
        build: Callable[[str, Any], nn.Module],
        spaces: dict[str, Any],
        sizes: dict[str, int],
        shared: bool,
        ids: bool,
    ) -> None:
        self.sizes, self.shared = sizes, shared
        self._seen = {group: without_mask(spaces[group]) for group in sizes}
        self._numbered = [group for group, size in sizes.items() if shared and ids and size > 1]
        self._read = self._seen | {
            g: spaces_with_id(self._seen[g], sizes[g]) for g in self._numbered
        }
        self.networks = {group: build(group, self._read[group]) for group in sizes}

    @classmethod
    def of(cls, algo: Any, spec: Spec) -> "Agents":
        """Give each group of a team the one-agent `network` of `algo`."""
        view = TeamView(spec)

        def build(group: str, spaces: Any) -> nn.Module:
            return algo.network(Spec(spaces, view.agent_action(group), spec.name))

        spaces = {group: view.agent_observation(group) for group in view.groups}
        return cls(build, spaces, view.groups, algo.share_parameters, algo.agent_id)

    def init(self, key: Array) -> dict[str, Any]:
        """Return each group's variables."""
        return {
            g: init_copies(
                self.networks[g], key, [1 if self.shared else self.sizes[g]], self._read[g]
            )
            for g, key in self.keys(key).items()
        }

    def keys(self, key: Array) -> dict[str, Array]:
        """Return a key for each group."""
        return dict(zip(self.sizes, jax.random.split(key, len(self.sizes)), strict=True))

    def inputs(self, obs: Any, carry: Any = None, starts: Array | None = None) -> dict[str, Any]:
        """Return what the networks read, each beside its mask.

        With `starts` `[sequences, length]` the rows are sequences, and otherwise single steps.
        """
        inputs = {}
        for group, size in self.sizes.items():
            seen = without_mask(obs[group])
            seen = with_ids(self._seen[group], seen) if group in self._numbered else seen
            if is_recurrent(self.networks[group]):
                seen = Recalled(seen, carry and carry[group])
                if starts is not None:
                    seen = seen.replace(starts=for_all(starts.ravel(), size), shape=starts.shape)
            inputs[group] = {"observation": seen, "action_mask": action_mask(obs[group])}
        return inputs

    def one(
        self,
        group: str,
        params: Any,
        inputs: Any,
        key: Array,
        learning: bool = False,
        noisy: bool = False,
    ) -> Pass:
        """Apply one copy of a group's network to its inputs `[rows, ...]`."""
        noise = {"noise": key} if noisy else {}
        return forward(self.networks[group], params, inputs["observation"], key, learning, **noise)

    def forward(self, params: Any, inputs: Any, key: Array, **modes: bool) -> Pass:
        """Apply every agent's network. Only single steps give a carry, and only with memory."""

        def apply(group: str, params: Any, inputs: Any, key: Array) -> Any:
            outputs, carry, collections = self.one(group, params, inputs, key, **modes)
            is_step = getattr(inputs["observation"], "shape", None) is None
            return (outputs, carry if is_step else None), collections

        outputs, carry, collections = {}, {}, {}
        for g, own in self.keys(key).items():
            result = train_group(partial(apply, g), params[g], inputs[g], own)
            (outputs[g], carry[g]), collections[g] = result
        return Pass(outputs, carry if jax.tree.leaves(carry) else None, collections)

    def step(self, params: Any, key: Array, obs: Any, carry: Any, **modes: bool) -> tuple[Any, Any]:
        """Return the outputs for one step of observations, and the new carry."""
        return self.forward(params, self.inputs(obs, carry), key, **modes)[:2]


def init_copies(network: nn.Module, key: Array, copies: list[int], spaces: Any) -> Any:
    """Return variables with the leading axes `copies`, each copy from a key of its own."""
    if not copies:
        return init_params(network, key, spaces)
    keys = jax.random.split(key, copies[0])
    return jax.vmap(lambda key: init_copies(network, key, copies[1:], spaces))(keys)
