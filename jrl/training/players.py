"""Who plays an env without learning: a run, a function or chance, alone or one for each group."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax
from flax import struct
from jax import Array

from jrl.algorithms import Decision
from jrl.algorithms.base.state import bare_policy
from jrl.core.arity import takes
from jrl.core.compile_keys import Static
from jrl.core.inputs import as_switch, match_name, strong_types
from jrl.core.own_code import Reach
from jrl.envs import Env, make
from jrl.envs.env import is_on_host, peeled, with_rivals, wrappers_of
from jrl.envs.with_data import is_playable, with_logs
from jrl.regimes.parts.collector import Policy, policy_of
from jrl.spaces import Spec
from jrl.spaces.conforming import conform
from jrl.spaces.definitions import one_agent
from jrl.training.checks import check_opponents, check_same_spaces
from jrl.training.run import Run, as_played, check_single
from jrl.wrappers.seating import as_game, seated
from jrl.wrappers.sides import side_of

Player = Run | Callable[[Array, Any], Any] | Literal["random"]
"""A function is `player(key, obs) -> action`, for one observation of one agent."""

ACTION = "A player's action for one observation"
_NOT_TRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class Trained(struct.PyTreeNode):
    """A run's policy, which is greedy unless it is to `sample` as in training.

    Attributes:
        side: The part of a team env that it was trained on, where it plays in the whole.
    """

    algo: Any
    state: Any
    sample: bool = struct.field(pytree_node=False)
    side: Any = struct.field(pytree_node=False, default=None)

    @classmethod
    def of(cls, run: Run, sample: bool, side: Any = None) -> "Trained":
        return cls(
            strong_types(run.algo), bare_policy(run.state).replace(addons=None), sample, side
        )


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Script:
    """A user's function. Its `edition` has what it reads, so that an edit compiles anew."""

    function: Any = dataclasses.field(compare=False)
    edition: Any = None


def seat(players: Player | Mapping[str, Player], env: Any, sample: bool) -> tuple[Any, Env]:
    """Return the players as a pytree for `policy_of_seats`, and the env that they fit."""
    sample = as_switch(sample, "sample")
    listed = list(players.values()) if isinstance(players, Mapping) else [players]
    for each in (each for each in listed if not isinstance(each, str) and not callable(each)):
        check_single(each)
    runs = [each for each in listed if isinstance(each, Run)]
    if env is None and not runs:
        raise ValueError("No player is a run, so pass the environment as env=.")
    env = with_logs(runs[0].env if env is None else make(env), None)
    if not is_playable(env):
        raise ValueError(f"{env.name} is a data set, which cannot be played. Pass an env as env=.")
    env = as_played(env, runs[0].state) if runs else env
    if not isinstance(players, Mapping):
        env = seated(as_game(env) if runs and not runs[0].state.spec.team else env)
        check_opponents(env)
        return seat_of(players, env, sample), strong_types(env)
    if side_of(env):
        env = with_rivals(peeled(env, lambda each: not side_of(each)), None)
    if not env.spec.team or set(players) != set(env.spec.groups):
        raise ValueError(
            f"players has {list(players)}, but {env.name} has the groups {env.spec.groups}."
        )
    seats = {group: seat_of(each, env, sample, group) for group, each in players.items()}
    return seats, strong_types(env)


def policy_of_seats(seats: Any, spec: Spec) -> Policy:
    """Return the policy of what `seat` gave."""
    if isinstance(seats, Trained):
        return policy_of(seats.algo, seats.state, seats.sample)
    if seats is None:
        return lambda key, obs, carry: Decision(spec.random_action(key, obs))
    if not spec.team:
        return lambda key, obs, carry: Decision(_ask(seats, spec.action, key, obs))

    def decide(group: str, key: Array, obs: Any, carry: Any) -> Decision:
        player = seats[group] if isinstance(seats, dict) else seats
        return policy_of_group(player, spec, group)(key, obs, carry and carry[group])

    def policy(key: Array, obs: Any, carry: Any) -> Decision:
        decisions = {group: decide(group, key, obs, carry) for group in spec.groups}
        action = {group: decision.action for group, decision in decisions.items()}
        return Decision(action, {group: decision.carry for group, decision in decisions.items()})

    return policy


def policy_of_group(player: Any, spec: Spec, group: str) -> Policy:
    """Return the policy of one seat, from a team's observations to that group's actions."""

    def policy(key: Array, obs: Any, carry: Any) -> Decision:
        if isinstance(player, Script):
            key = jax.random.fold_in(key, list(spec.groups).index(group))
            return Decision(
                _ask(player, one_agent(spec.action[group]), key, obs["agents"][group], 2)
            )
        if not (side := player and player.side):
            decision = policy_of_seats(player, spec)(key, obs, carry)
            return decision._replace(action=decision.action[group])
        decision = policy_of_seats(player, spec)(
            key, jax.vmap(lambda x: side.seen(x, group))(obs), carry
        )
        return decision._replace(
            action=jax.vmap(lambda x: side.as_group(x, group))(decision.action)
        )

    return policy


def seat_of(player: Any, env: Env, sample: bool, group: str = "") -> Any:
    """Return one player for `policy_of_seats`, once it is known to fit `env` or that group."""
    if isinstance(player, Run) and group and (side := side_of(player.env)):
        there = side if group in side.groups else side.replace(groups=(group,))
        if side.alone or there is side:
            check_same_spaces(player.state.spec, there.spec(env))
        return Trained.of(player, sample, side)
    if isinstance(player, Run):
        # Other params leave the units alone: a weaker motor gives what it can of an action.
        own, played = ((x.name, Static(wrappers_of(x))) for x in (player.env, env))
        check_same_spaces(player.state.spec, env.spec, bounds=own != played or is_on_host(env))
        return Trained.of(player, sample)
    if isinstance(player, str):
        match_name(player, ["random"], "player")
        return None
    if not takes(player, 2):
        raise ValueError(f"A scripted player must be a function of (key, obs), not {player!r}.")
    if is_on_host(env):
        return Script(player, id(player))
    reach = Reach({"player": player})
    return Script(player, (id(player), *reach.code.items(), *reach.values.items()))


def _ask(script: Script, space: Any, key: Array, obs: Any, axes: int = 1) -> Any:
    """Return the script's action for each observation along the first `axes` of `obs`."""
    if not axes:
        try:
            return conform(script.function(key, obs), space, (), ACTION)
        except _NOT_TRACEABLE as error:
            raise ValueError(
                "This env is in JAX, so a scripted player is compiled with it. Write the script "
                "with jax.numpy, and with jnp.where in place of `if`."
            ) from error
    keys = jax.random.split(key, len(jax.tree.leaves(obs)[0]))
    return jax.vmap(lambda key, obs: _ask(script, space, key, obs, axes - 1))(keys, obs)
