"""A JaxMARL environment as a team env. JaxMARL itself is never imported."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from jrl.core.compile_keys import Static
from jrl.envs.adapters.adapted import in_float32
from jrl.envs.env import SHAPED
from jrl.envs.foreign import Foreign
from jrl.envs.layers import bypassed, layers, without
from jrl.envs.lazy_reset import ResetsLazily
from jrl.hosted.grouping import groups_of

# By class, whether an episode that has just ended did so by the game's rules, and not by a limit.
_BY_THE_RULES: dict[str, Callable[[Any, Any], Any]] = {
    "SMAX": lambda env, state: _wiped_out(env, state_with("unit_alive", state)),
    **dict.fromkeys(("SwitchRiddle", "HanabiEnv"), lambda env, state: True),
    "JaxNav": lambda env, state: _arrived_or_early(env, state_with("goal_reached", state)),
    **dict.fromkeys(("CoinGame", "InTheGrid_2p", "InTheMatrix"), lambda env, state: False),
}
_LOGGERS = "LogWrapper", "MPELogWrapper", "SMAXLogWrapper", "OvercookedV2LogWrapper"


@struct.dataclass
class State(environment.EnvState):
    inner: Any
    timed_out: Array


class FromJaxMARL(Foreign, ResetsLazily, environment.Environment[State, environment.EnvParams]):
    """Agents named alike, such as `adversary_0` and `adversary_1`, form a group.

    JaxMARL has one flag for all ends. For an env whose rule is not known, an end at or after its
    `max_steps` counts as a truncation, and an earlier one as a termination.
    """

    def __init__(self, env: Any, cooperative: bool) -> None:
        env = _playable(env)
        self.env, self.cooperative = env, cooperative
        try:
            obs = jax.eval_shape(lambda key: _by_agent(env, env.reset(key)[0]), jax.random.key(0))
        except AttributeError as error:
            raise ValueError(f"{type(env).__name__} fails in its own reset: {error}.") from error
        self.members = groups_of(
            env.agents, lambda x: (jax.tree.map(jnp.shape, obs[x]), Static(env.action_space(x)))
        )
        self.groups = {group: len(agents) for group, agents in self.members.items()}
        self.time_limit = int(getattr(env, "max_steps", None) or np.iinfo(np.int32).max - 1)
        has_limit = hasattr(env, "max_steps") or hasattr(env, "episode_length")
        if not has_limit and _BY_THE_RULES.keys().isdisjoint(classes_of(env)):
            raise ValueError(
                f"{type(env).__name__} has one flag for all ends, and names no time limit, so a "
                "limit cannot be told from a true end. Give it an attribute max_steps, which is "
                "None if there is no limit."
            )

    @property
    def name(self) -> str:
        return f"jaxmarl/{type(self.env).__name__}"

    @property
    def channels_first(self) -> bool | None:
        is_kitchen = not {"Overcooked", "OvercookedV2"}.isdisjoint(classes_of(self.env))
        return getattr(self.env, "channels_first", False if is_kitchen else None)

    @property
    def default_params(self) -> environment.EnvParams:
        # JaxMARL's particle envs end one step after their `max_steps`.
        return environment.EnvParams(max_steps_in_episode=self.time_limit + 1)

    @in_float32
    def reset_env(self, key: Array, params: Any) -> tuple[Any, State]:
        obs, inner = self.env.reset(key)
        return self._observe(obs, inner), State(time=0, inner=inner, timed_out=jnp.array(False))

    @in_float32
    def step_env(self, key: Array, state: State, action: dict[str, Array], params: Any) -> Any:
        actions = {
            agent: action[group][index]
            for group, agents in self.members.items()
            for index, agent in enumerate(agents)
        }
        # The storm envs number their agents, and one of them unpacks its actions.
        numbered = list(self.env.agents) == list(range(len(actions)))
        given = tuple(actions[i] for i in self.env.agents) if numbered else actions
        obs, inner, reward, done, info = self.env.step_env(key, state.inner, given)
        timed_out = done["__all__"] & ~jnp.asarray(self._by_the_rules(inner, state.time + 1))
        if SHAPED in info:
            info = info | {SHAPED: self._stack(info[SHAPED])}
        state = State(time=state.time + 1, inner=inner, timed_out=timed_out)
        terminated = done["__all__"] & ~timed_out
        return self._observe(obs, inner), state, self._stack(reward), terminated, info

    def is_truncated(self, state: State, params: Any) -> Array:
        return state.timed_out | super().is_truncated(state, params)

    def action_space(self, params: Any) -> Any:
        return spaces.Dict(
            {g: self.env.action_space(names[0]) for g, names in self.members.items()}
        )

    def observation_space(self, params: Any) -> Any:
        # From the real observations, since the spaces that JaxMARL declares often differ.
        def space(node: Any, skip: int) -> Any:
            if isinstance(node, dict):
                return spaces.Dict({key: space(value, skip) for key, value in node.items()})
            return spaces.Box(-np.inf, np.inf, node.shape[skip:])

        obs, _ = jax.eval_shape(self.reset, jax.eval_shape(jax.random.key, 0), params)
        return spaces.Dict({key: space(node, int(key == "agents")) for key, node in obs.items()})

    def _by_the_rules(self, inner: Any, time: Array) -> Any:
        for name in (name for name in classes_of(self.env) if name in _BY_THE_RULES):
            return _BY_THE_RULES[name](self.env, inner)
        return time < getattr(self.env, "episode_length", self.time_limit)

    def _observe(self, obs: dict[str, Any], inner: Any) -> Any:
        masks = self._masks(inner)
        views = {
            agent: obs[agent]
            if masks is None
            else {"observation": obs[agent], "action_mask": masks[agent]}
            for agent in self.env.agents
        }
        world = (
            {"state": obs["world_state"]} if isinstance(obs, dict) and "world_state" in obs else {}
        )
        return {"agents": self._stack(views), **world}

    def _masks(self, inner: Any) -> Any:
        if not all(hasattr(self.env.action_space(agent), "n") for agent in self.env.agents):
            return None
        try:
            return getattr(self.env, "get_legal_moves", self.env.get_avail_actions)(inner)
        except NotImplementedError:
            return None

    def _stack(self, by_agent: dict[str, Any]) -> dict[str, Any]:
        return {
            group: jax.tree.map(lambda *x: jnp.stack(x), *(by_agent[agent] for agent in agents))
            for group, agents in self.members.items()
        }


class SharesReward(FromJaxMARL):
    """For an env that copies a team's reward to each of its agents. They share it equally."""

    def literally(self) -> FromJaxMARL:
        source = FromJaxMARL(self.env, self.cooperative)
        source.literal = True
        return source

    def step_env(self, key: Array, state: State, action: dict[str, Array], params: Any) -> Any:
        obs, state, reward, terminated, info = super().step_env(key, state, action, params)
        shares = {group: x / self._team_size(group) for group, x in reward.items()}
        return obs, state, shares, terminated, info

    def _team_size(self, group: str) -> int:
        return sum(self.groups.values())


def classes_of(env: Any) -> list[str]:
    """Return the names of JaxMARL's classes that `env` derives from or wraps."""
    classes = (cls for layer in layers(env) for cls in type(layer).__mro__)
    return [cls.__name__ for cls in classes if cls.__module__.startswith("jaxmarl.")]


def state_with(field: str, state: Any) -> Any:
    """Return the game's own state, from inside those of any wrappers."""
    parts = jax.tree.leaves(state, is_leaf=lambda node: hasattr(node, field))
    return next(part for part in parts if hasattr(part, field))


def _playable(env: Any) -> Any:
    """Return `env` without JaxMARL's log wrappers, once its `step_env` is known to be its step."""
    if type(env).__name__ == "GymnaxToJaxMARL":
        raise ValueError(f"jrl runs gymnax envs as they are. Pass the name {env.env_name!r}.")
    env = without(env, _only_logs)
    if owner := bypassed(env, "step", "step_env"):
        raise ValueError(
            f"{owner} changes `step`, which resets and so loses an episode's last observation. "
            "Let it change `step_env`, or use jrl.wrappers on the env inside."
        )
    for manager in (layer for layer in layers(env) if hasattr(type(layer), "batch_step")):
        name = type(manager).__name__
        if name != "CTRolloutManager" or list(manager.training_agents) != list(manager.agents):
            raise ValueError(
                f"{name} changes what `batch_step` gives, but jrl batches envs itself. Pass the "
                "env inside, with a wrapper that changes `reset` and `step_env`."
            )
    return env


def _only_logs(layer: Any) -> bool:
    return type(layer).__name__ in _LOGGERS and type(layer).__module__.startswith("jaxmarl.")


def _by_agent(env: Any, obs: Any) -> dict[Any, Any]:
    if isinstance(obs, dict) and not obs.keys() >= set(env.agents):
        raise ValueError(
            f"{type(env).__name__} has the agents {env.agents}, but its observations have the keys "
            f"{list(obs)}. jrl needs one for each agent, as storm_2p and storm_np give."
        )
    return {agent: obs[agent] for agent in env.agents}


def _wiped_out(env: Any, state: Any) -> Array:
    allies, enemies = jnp.split(state.unit_alive, [env.num_allies])
    return ~allies.any() | ~enemies.any()


def _arrived_or_early(env: Any, state: Any) -> Array:
    return state.goal_reached.all() | (state.step < env.max_steps)
