"""The state-value critics of a team that learns from rollouts."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jrl.algorithms.parts.agents import Agents
from jrl.algorithms.parts.normalizers import Moments
from jrl.algorithms.parts.team_view import TeamView, for_all
from jrl.spaces import zeros
from jrl.spaces.definitions import is_per_agent
from jrl.transition import weighted_mean
from jrl.updates import Learner
from jrl.updates.groups import train_group
from jrl.updates.learner import Metrics

TEAM = "team"


class TeamValues:
    """Critics for each agent's own view or for the world state, or one `"shared"` by all.

    Values are `{group: [rows, agents]}`, and the shared critic is the group `"team"` of one.
    """

    def __init__(
        self,
        build: Callable[[Any], nn.Module],
        view: TeamView,
        kind: Literal["own", "per_agent", "shared"],
        shared: bool,
        ids: bool,
    ) -> None:
        self.view, self.kind = view, kind
        if kind == "shared":
            spaces = {TEAM: view.whole_state(zeros(view.spec.observation, 1))[0]}
        else:
            own = kind == "own"
            spaces = {
                g: view.agent_observation(g) if own else view.state_spaces() for g in view.groups
            }
        sizes = {TEAM: 1} if kind == "shared" else view.groups
        self.agents = Agents(lambda _, spaces: build(spaces), spaces, sizes, shared, ids)

    def seen(self, obs: Any) -> dict[str, Any]:
        """Return what each critic sees of the team's observations `[rows, ...]`."""
        if self.kind == "own":
            return obs["agents"]
        if self.kind == "shared":
            return {TEAM: for_all(self.view.whole_state(obs)[1], 1)}
        state, groups = self.view.observe(obs)["state"], self.view.groups
        return (
            state
            if is_per_agent(state, groups)
            else {g: for_all(state, n) for g, n in groups.items()}
        )

    def step(self, learners: Any, moments: Any, obs: Any, carry: Any) -> tuple[Array, Any]:
        """Return all values `[rows, critics]` in the rewards' units, and the new carry."""
        params = {group: learner.params for group, learner in learners.items()}
        values, carry = self.agents.step(params, jax.random.key(0), self.seen(obs), carry)
        if moments is not None:
            values = {g: x * _scale(moments[g]) + moments[g].mean for g, x in values.items()}
        return jnp.concatenate([values[group] for group in self.agents.sizes], axis=1), carry

    def split(self, values: Array) -> dict[str, Array]:
        """Cut `[rows, critics]` into its groups."""
        return {TEAM: values} if self.kind == "shared" else self.view.split(values)

    def update(
        self,
        key: Array,
        learners: dict[str, Learner],
        moments: Any,
        rows: tuple[Any, Array, Array],
        optimizer: optax.GradientTransformation,
        coefficient: Any,
    ) -> tuple[dict[str, Learner], Metrics]:
        """Take one step on `rows`: the networks' inputs, targets `[rows, critics]` and weights."""

        def step(group: str, learner: Learner, rows: Any, key: Array) -> tuple[None, Any]:
            inputs, target, weight = rows
            if moments is not None:
                target = (target - moments[group].mean) / _scale(moments[group])

            def objective(params: Any) -> tuple[Array, Metrics]:
                value, _, collections = self.agents.one(group, params, inputs, key, learning=True)
                loss = weighted_mean((target - value) ** 2, weight)
                return coefficient * loss, {"value_loss": loss, "collections": collections}

            return None, learner.minimize(objective, optimizer)

        inputs, targets, weight = rows[0], self.split(rows[1]), rows[2]
        moved, metrics = {}, {}
        for g, group_key in self.agents.keys(key).items():
            own = inputs[g], targets[g], for_all(weight, self.agents.sizes[g])
            _, (moved[g], metrics[g]) = train_group(partial(step, g), learners[g], own, group_key)
        return moved, mean_over(metrics)


def mean_over(metrics: dict[str, Metrics]) -> Metrics:
    """Return the mean of each metric over all groups' networks."""
    return jax.tree.map(lambda *parts: jnp.concatenate(parts).mean(), *metrics.values())


def _scale(moments: Moments) -> Array:
    """The floor keeps targets that hardly vary from being magnified."""
    return jnp.maximum(moments.deviation, 0.01 * jnp.abs(moments.mean))
