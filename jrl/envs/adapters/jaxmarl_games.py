"""Which adapter reads a JaxMARL object, so that it means what the same game does by name."""

import inspect
from typing import Any

from jrl.envs.adapters.from_jaxmarl import FromJaxMARL, SharesReward, classes_of
from jrl.envs.adapters.overcooked import Cooking
from jrl.envs.adapters.smax import Battle
from jrl.envs.layers import layers

# The games that copy a team's reward to each agent, and whether all their agents are one team.
# The particle envs are not among them, since their returns are sums over agents by name too.
_TEAM_GAMES: dict[str, tuple[type[FromJaxMARL], bool]] = {
    "EnemySMAX": (Battle, True),
    "SMAX": (Battle, False),
    "Overcooked": (Cooking, True),
    **dict.fromkeys(
        ("OvercookedV2", "HanabiEnv", "SwitchRiddle", "MABraxEnv"), (SharesReward, True)
    ),
}


def from_object(env: Any, cooperative: bool | None) -> FromJaxMARL:
    """Return the source for a user's env. Left out, `cooperative` is what its game is."""
    known = (_TEAM_GAMES[name] for name in classes_of(env) if name in _TEAM_GAMES)
    other = (SharesReward, True) if _shares_coins(env) else (FromJaxMARL, False)
    adapter, is_one_team = next(known, other)
    return adapter(env, is_one_team if cooperative is None else cooperative)


def _shares_coins(env: Any) -> bool:
    """The coin game keeps its `shared_rewards` only in the closure of its step."""
    step = vars(layers(env)[-1]).get("step_env") if "CoinGame" in classes_of(env) else None
    closure = inspect.getclosurevars(step).nonlocals if inspect.isfunction(step) else {}
    return bool(closure.get("shared_rewards"))
