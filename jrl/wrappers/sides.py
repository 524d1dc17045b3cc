"""Some groups of a team env as an env of their own, whose opponents play the rest."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs import Env, Step
from jrl.envs.env import SHAPED, Info, wrappers_of
from jrl.hosted.terms import SCORE
from jrl.settings import Count
from jrl.spaces import Spec
from jrl.spaces.definitions import is_per_agent, one_agent
from jrl.spaces.spec import keys_of
from jrl.wrappers.base import Wrapper, WrapperState, select
from jrl.wrappers.lineup import RANDOM, Turn, batched, unbatched
from jrl.wrappers.seating import noted


class Side(Wrapper):
    """The agents of `groups` learn. With `alone`, the one agent among them is no team."""

    _keeps_goals: ClassVar[bool] = False

    groups: tuple[str, ...]
    alone: bool
    memory: Count = 0

    def spec(self, env: Env) -> Spec:
        spec = env.spec
        if self.alone:
            seen, action = spec.observation["agents"][self.groups[0]], spec.action[self.groups[0]]
            return Spec(one_agent(seen), one_agent(action), spec.name)
        team = tuple((group, spec.groups[group]) for group in self.groups)
        action = {group: spec.action[group] for group in self.groups}
        return spec.replace(observation=self._of_groups(spec.observation), action=action, team=team)

    def seen(self, obs: Any, group: str | None = None) -> Any:
        """Return the side's share of one observation, or that of another `group` in its place."""
        if self.alone:
            return unbatched(obs["agents"][group or self.groups[0]])
        return self._of_groups(obs, group)

    def as_group(self, action: Any, group: str) -> Any:
        """Return `[agents, ...]`, from the action for `seen(obs, group)`."""
        return batched(action) if self.alone else action.get(group, action[self.groups[0]])

    def reset(self, env: Env, key: Array) -> tuple[Any, Any]:
        inner, own = jax.random.split(key)
        obs, state = env.reset(inner)
        return self.seen(obs), WrapperState(state, self._fresh(env, own, obs))

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        (obs, drawn, memories, lead), keys = state.memory, jax.random.split(key, 3)
        joint = {g: self.as_group(action, g) for g in self.groups}
        kept, lineups = {}, self._lineups(env)
        for g, own in keys_of(keys[0], lineups).items():
            joint[g], kept[g] = lineups[g].act(own, Turn(env.spec, obs, g), memories[g], drawn[g])
        step, info = env.step_with_info(keys[1], state.env_state, joint)
        ours, theirs = (
            jnp.concatenate([step.reward[g] for g in x]) for x in (self.groups, lineups)
        )
        lead += ours.mean() - theirs.mean()
        memory = select(
            step.done, self._fresh(env, keys[2], step.obs), (step.obs, drawn, kept, lead)
        )
        info = info | {name: self._paid(info[name]) for name in info.keys() & {SCORE, SHAPED}}
        met = max(lineups, key=lambda group: lineups[group].keeps_notes)
        return step._replace(
            obs=self.seen(step.obs),
            state=WrapperState(step.state, memory),
            reward=self._paid(step.reward),
            next_obs=self.seen(step.next_obs),
        ), noted(info, lineups[met], drawn[met], jnp.where(step.done, lead, 0))

    def _lineups(self, env: Env) -> dict[str, Any]:
        others = (group for group in env.spec.groups if group not in self.groups)
        return {group: (env._rivals or {}).get(group, RANDOM) for group in others}

    def _fresh(self, env: Env, key: Array, obs: Any) -> Any:
        lineups = self._lineups(env)
        drawn = {g: lineups[g].drawn(own) for g, own in keys_of(key, lineups).items()}
        memories = dict.fromkeys(lineups, jnp.zeros(self.memory, jnp.float32))
        return obs, drawn, memories, jnp.float32(0)

    def _paid(self, reward: Any) -> Any:
        return reward[self.groups[0]][0] if self.alone else {g: reward[g] for g in self.groups}

    def _of_groups(self, obs: Any, other: str | None = None) -> Any:
        groups, is_own = obs["agents"], other is None or other in self.groups
        return {
            name: {g: x[g if is_own else other] for g in self.groups}
            if is_per_agent(x, groups)
            else x
            for name, x in obs.items()
        }


def side_of(env: Env) -> Side | None:
    """Return the wrapper by which `env` is one side of a team env."""
    return next((each for each in wrappers_of(env) if isinstance(each, Side)), None)
