"""From the argument `opponents` to an env in which they play, and to the algorithm's league."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np
from flax import struct
from jax import Array

from jrl.addons import League
from jrl.algorithms import Algorithm
from jrl.core.identity import digest, name_of
from jrl.core.inputs import match_name, strong_types
from jrl.envs import Env
from jrl.envs.env import is_on_host, peeled, with_rivals
from jrl.regimes.parts.collector import policy_of
from jrl.spaces import Spec, zeros
from jrl.spaces.conforming import conform
from jrl.spaces.definitions import one_agent
from jrl.spaces.readings import sizes_of
from jrl.training.players import ACTION, Script, Trained, policy_of_group, policy_of_seats, seat_of
from jrl.training.run import Run
from jrl.wrappers.lineup import LEAGUE, STOCK, Lineup, Rival, Turn, remembering
from jrl.wrappers.seating import Seated, as_game, seated, usual_lineup
from jrl.wrappers.sides import Side


class Player(Rival):
    """A run or a script."""

    seat: Any
    on_host: bool = struct.field(pytree_node=False)

    def act(self, key: Array, turn: Turn, memory: Array, member: Array) -> tuple[Any, Array]:
        if self.on_host and isinstance(self.seat, Script):
            return _in_python(self.seat.function, key, turn), memory
        return remembering(self.policy(turn.spec, turn.group), key, turn.obs, memory)

    def policy(self, spec: Spec, group: str) -> Any:
        return (
            policy_of_group(self.seat, spec, group) if group else policy_of_seats(self.seat, spec)
        )


def against(algorithms: Iterable[Any], env: Env, opponents: Any, logged: Spec | None = None) -> Env:
    """Return `env` as these algorithms play it: a seat of a game, or a side of a team env.

    One that takes both a team and one agent follows the spec of its `logged` data.
    """
    algorithms = [each for each in algorithms if isinstance(each, Algorithm)]
    may_be_team = logged is None or bool(logged.team)
    teams = [x.for_teams or (x._takes_any_team and may_be_team) for x in algorithms]
    alone = bool(algorithms) and not any(teams)
    for each in (each for each in algorithms if each.for_teams and env.spec.seats):
        raise ValueError(
            f"{type(each).__name__} trains a team, but in {env.name} the players take turns. Use "
            "AlphaZero, MMD, or an algorithm for one agent with opponents=."
        )
    has_league = any(isinstance(x, League) for each in algorithms for x in each.addons)
    env = as_game(env) if alone and not isinstance(opponents, Mapping) else env
    if opponents is None and (env._rivals or not has_league):
        return seated(env)
    if env._rivals or not (env.spec.seats or len(env.spec.groups) > 1):
        raise ValueError(
            f"Opponents need a game, or a team env with several groups, and {env.name} "
            + ("has its opponents already." if env._rivals else "is neither.")
        )
    given = _by_group(League() if opponents is None else opponents, env)
    own = tuple(group for group in env.spec.groups if group not in given)
    if env.spec.team and (agents := sum(env.spec.groups[g] for g in own)) > 1 and alone:
        raise ValueError(
            f"The side {list(own)} of {env.name} has {agents} agents. Train it with IPPO, MAPPO or "
            "another algorithm for teams."
        )
    wrapper = Side(groups=own, alone=alone) if env.spec.team else Seated()
    rivals = {group: lineup_of(players, env, group) for group, players in given.items()}
    sizes = [memory_of(x, env, group) for group in rivals for x in rivals[group].rivals]
    for group in (group for group in rivals if rivals[group].takes_league):
        _check_alike(env, own, group)
        sizes += [_memory_of_learner(each, wrapper.spec(env)) for each in algorithms]
    return with_rivals(wrapper.replace(memory=max(sizes))(env), rivals)


def in_league(algo: Any, opponents: Any) -> Any:
    """Return `algo` with the league among `opponents` as an add-on, in place of any that it has."""
    listed = opponents.values() if isinstance(opponents, Mapping) else [opponents]
    leagues = [_as_league(x) for each in listed for x in _as_list(each) if _as_league(x)]
    if opponents is None or not isinstance(algo, Algorithm):
        return algo
    if not algo.regime().takes_opponents:
        raise ValueError(
            f"{type(algo).__name__} takes no opponents. To score it against some, use "
            "jrl.games.tournament."
        )
    if len(set(leagues)) > 1:
        raise ValueError("A run has one League, but opponents has several.")
    addons = [*(x for x in algo.addons if not isinstance(x, League)), *leagues[:1]]
    return algo if tuple(addons) == algo.addons else algo.replace(addons=addons)


def lineup_of(players: list[Any], env: Env, group: str) -> Lineup:
    """Return the lineup for a group of a team env, or for the other seats of a game."""
    fixed, named = [each for each in players if not _as_league(each)], dict[str, Rival]()
    for player in fixed:
        label, mark = _name(player)
        again = sum(bool(re.fullmatch(rf"{label}\d*(:.*)?", name)) for name in named)
        named[label + str(again + 1) * bool(again) + mark] = rival_of(player, env, group)
    if not fixed:
        return usual_lineup(env)
    return Lineup.of(named, takes_league=len(fixed) < len(players))


def rival_of(player: Any, env: Env, group: str = "", sample: bool = False) -> Rival:
    """Return one player of a game, or of a group."""
    if isinstance(player, str):
        return STOCK[match_name(player, usual_lineup(env).names, f"opponent in {env.name}")]
    if not isinstance(player, Run) and not callable(player):
        raise ValueError(
            f'An opponent must be a run, a function, "random" or a League, not {player!r}.'
        )
    return Player(seat_of(player, env if group else seated(env), sample, group), is_on_host(env))


def memory_of(rival: Rival, env: Env, group: str = "") -> int:
    """Return the size of a rival's carry."""
    if not (isinstance(rival, Player) and isinstance(rival.seat, Trained)):
        return 0
    spec = env.spec if group else seated(env).spec
    return _size_of_carry(rival.policy(spec, group), spec)


def described(rivals: Any) -> dict[str, Any] | None:
    """Return an env's rivals as JSON."""
    kinds = "trains", "takes_league"
    return rivals and {
        group: {"names": list(x.names), **{kind: getattr(x, kind) for kind in kinds}}
        for group, x in rivals.items()
    }


def revived(stored: dict[str, Any] | None) -> Any:
    """Undo `described`. A lineup that had runs or scripts comes back without its rivals."""

    def lineup(names: list[str], **kind: bool) -> Lineup:
        stock = Lineup.of(
            {name: STOCK.get(name.rstrip("0123456789"), Rival()) for name in names}, **kind
        )
        return stock.replace(rivals=()) if any(":" in name for name in names) else stock

    return stored and {group: lineup(**each) for group, each in stored.items()}


def with_opponents(env: Env, opponents: Any) -> Env:
    """Return the env of a run with other `opponents` in the places of its own."""
    if not env._rivals:
        raise ValueError(f"The run on {env.name} has no opponents to replace.")
    whole = peeled(env, lambda x: x.spec.seats or env._rivals.keys() <= x.spec.groups.keys())
    given = _by_group(opponents, whole := with_rivals(whole, None))
    if given.keys() != env._rivals.keys():
        raise ValueError(f"The run's opponents play {list(env._rivals)}, and not {list(given)}.")
    return with_rivals(env, {group: lineup_of(x, whole, group) for group, x in given.items()})


def _by_group(opponents: Any, env: Env) -> dict[str, list[Any]]:
    groups = list(env.spec.groups)
    if not isinstance(opponents, Mapping):
        given = dict.fromkeys(groups[1:] or [""], opponents)
    elif groups:
        given = {match_name(g, groups, f"group of {env.name}"): x for g, x in opponents.items()}
    else:
        raise ValueError(f"In a game, opponents are a list, such as {list(opponents.values())}.")
    if len(given) in (0, len(groups)) or not all(map(_as_list, given.values())):
        raise ValueError("opponents must have someone to play, and leave someone to learn.")
    return {group: _as_list(players) for group, players in given.items()}


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _as_league(player: Any) -> League | None:
    if isinstance(player, str) and player.strip().lower() == LEAGUE:
        return League()
    return player if isinstance(player, League) else None


def _name(player: Any) -> tuple[str, str]:
    """Return a label for the history, and what tells the player from others of that label."""
    if isinstance(player, str):
        return player.strip().lower(), ""
    if not isinstance(player, Run):
        label = re.sub(r"\W", "", name_of(getattr(player, "func", player))).lower()
        return "script" if label == "lambda" else label, f":{digest(player)}"
    leaves = jax.tree.leaves(Trained.of(player, False).state)
    known = [np.asarray(x) for x in leaves if not isinstance(x, jax.core.Tracer)]
    return type(player.algo).__name__.lower(), f":{digest(known)}"


def _check_alike(env: Env, own: tuple[str, ...], group: str) -> None:
    def sizes(name: str) -> str:
        return sizes_of(Spec(env.spec.observation["agents"][name], env.spec.action[name]))

    if group and (len(own) > 1 or sizes(own[0]) != sizes(group)):
        raise ValueError(
            f"A League's selves can only play a group like their own, but in {env.name} "
            f"{group} is unlike {list(own)}. Give that group runs or scripts."
        )


def _memory_of_learner(algo: Algorithm[Any], spec: Spec) -> int:
    def policy(key: Array, obs: Any, carry: Any) -> Any:
        return policy_of(algo, strong_types(algo).init(key, spec, 1), True)(key, obs, carry)

    return _size_of_carry(policy, spec)


def _size_of_carry(policy: Any, spec: Spec) -> int:
    carry = jax.eval_shape(
        lambda: policy(jax.random.key(0), zeros(spec.observation, 1), None).carry
    )
    return sum(x.size for x in jax.tree.leaves(carry))


def _in_python(function: Any, key: Array, turn: Turn) -> Any:
    """On a Python env, a script is plain Python too."""
    space = one_agent(turn.spec.action[turn.group]) if turn.group else turn.spec.action
    like = jax.eval_shape(lambda: zeros(space))

    def answer(key: Array, obs: Any) -> Any:
        action = function(jax.random.wrap_key_data(key), jax.tree.map(np.asarray, obs))
        return jax.tree.map(lambda x, own: np.reshape(own, x.shape).astype(x.dtype), like, action)

    def ask(key: Array, obs: Any) -> Any:
        action = jax.pure_callback(
            answer, like, jax.random.key_data(key), obs, vmap_method="sequential"
        )
        return conform(action, space, (), ACTION)

    if not turn.group:
        return ask(key, turn.obs)
    return jax.vmap(ask)(
        jax.random.split(key, turn.spec.groups[turn.group]), turn.obs["agents"][turn.group]
    )
