"""All the actors and critics of an off-policy team, with their memory."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jrl.algorithms.parts.actors import Actor
from jrl.algorithms.parts.agents import init_copies
from jrl.algorithms.parts.critics import Critics
from jrl.algorithms.parts.recall import Recalled
from jrl.algorithms.parts.sequences import Sequences
from jrl.algorithms.parts.team_view import TeamView, for_all
from jrl.networks.memory import Step, is_recurrent
from jrl.spaces import Box
from jrl.spaces.definitions import width
from jrl.transition import Transition
from jrl.updates import Team
from jrl.updates.groups import apply_group


@dataclass
class TeamNetworks:
    """The carry is `{"actors": {group: ...}, "critics": ...}`, less the parts without memory.

    Critics remember only while the team explores, since only learning needs them.
    """

    view: TeamView
    actors: dict[str, Actor]
    critics: Critics

    def init(self, key: Array, share_parameters: bool) -> tuple[dict[str, Any], Any]:
        """Return each group's variables, and the critics'."""
        view, critics = self.view, self.critics
        critic_key, *keys = jax.random.split(key, 1 + len(view.groups))
        actors = {}
        for (group, actor), key in zip(self.actors.items(), keys, strict=True):
            copies = [1 if share_parameters else view.groups[group]]
            actors[group] = init_copies(actor.network, key, copies, view.agent_observation(group))
        inputs = view.state_spaces(), Box(-np.inf, np.inf, (width(view.actions),))
        copies = [view.agents] * critics.per_agent + ([critics.copies] if critics.copies else [])
        return actors, init_copies(critics.network, critic_key, copies, inputs)

    def act(self, key: Array, team: Team, explore: bool, obs: Any, carry: Any) -> tuple[Any, Any]:
        """Return the env's actions for the env's observations, and the new carry or None."""
        obs, actions, carries = self.recalled(self.view.observe(obs), carry), {}, {}
        keys = jax.random.split(key, len(self.actors))
        for (group, actor), key in zip(self.actors.items(), keys, strict=True):
            choose, params = partial(actor.choose, explore=explore), team.actors[group].params
            actions[group], carries[group] = apply_group(choose, params, obs["agents"][group], key)
        carry = {"actors": carries} if jax.tree.leaves(carries) else {}
        if explore and is_recurrent(self.critics.network):
            carry["critics"] = self.critics.remember(team.critic.params, obs)
        return self.view.ungrouped(actions), carry or None

    def recalled(self, obs: Any, carry: Any, starts: Any = None, shape: Any = None) -> Any:
        """Put each network's memory into its part of observations in the view's terms."""
        carry, agents = carry or {}, dict(obs["agents"])
        for group in (g for g, actor in self.actors.items() if is_recurrent(actor.network)):
            own, flags = (
                carry.get("actors", {}).get(group),
                for_all(starts, self.view.groups[group]),
            )
            agents[group] = Recalled(agents[group], own, flags, shape)
        state = self.critics.recalled(obs, carry.get("critics"), starts, shape)
        return obs | {"agents": agents, "state": state}

    def rows(self, key: Array, team: Team, sequences: Sequences) -> Transition:
        """Return the rows of `sequences`, with the targets' own memory at `next_obs`."""
        online: Step = partial(self.act, key, team, True)
        target: Step = partial(self.act, key, _as_targets(team), True)
        batch, starts = self.view.transition(sequences.batch), sequences.starts
        return batch.replace(
            obs=self.recalled(batch.obs, sequences.row_carry(online), starts.ravel(), starts.shape),
            next_obs=self.recalled(batch.next_obs, sequences.next_carry(target)),
        )


def _as_targets(team: Team) -> Team:
    def swap(learner: Any) -> Any:
        return learner.replace(params=learner.target_params or learner.params)

    return team.replace(
        actors={g: swap(x) for g, x in team.actors.items()}, critic=swap(team.critic)
    )
