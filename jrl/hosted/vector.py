"""A Gymnasium vector env, in any of its reset modes."""

import functools
from typing import Any

import numpy as np
from gymnasium import vector, wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from jrl.hosted.chance import Chance
from jrl.hosted.layers import is_gymnasiums, layers_of, score_tap, take_over
from jrl.hosted.single import Settled
from jrl.hosted.terms import SCORE, Outcome, Terms
from jrl.hosted.units import Unit, checked, restarted
from jrl.hosted.values import as_action, blank, fitted, row_of
from jrl.hosted.views import View


class Vector(Unit):
    """Uses all its envs if each can begin an episode while the others wait, and else the first.

    With `alone` it uses only the first in any case, so that the env can sit out a step.
    """

    def __init__(self, env: Any, terms: Terms, alone: bool) -> None:
        super().__init__(env)
        *outer, self._base = layers = layers_of(env)
        # A user's own `reset` is written for all envs at once.
        resets_all = any(not is_gymnasiums(x) and "reset" in vars(type(x)) for x in outer)
        mode = AutoresetMode(env.metadata.get("autoreset_mode", "NextStep"))
        is_composite = isinstance(self._base, SyncVectorEnv | AsyncVectorEnv)
        if is_composite:
            mode = self._base.autoreset_mode if resets_all else AutoresetMode.DISABLED
            _settle_each(self._base, terms, mode)
            self.cores += [x.unwrapped for x in getattr(self._base, "envs", ())]
        self._resets_itself = mode is AutoresetMode.SAME_STEP
        is_ale = type(self._base).__module__.startswith("ale_py.")
        self._resets_some = mode is AutoresetMode.DISABLED or (is_ale and not resets_all)
        uses_all = not alone and (self._resets_itself or self._resets_some)
        self.size = env.num_envs if uses_all else 1
        for layer in (x for x in outer if isinstance(x, wrappers.vector.NormalizeReward)):
            # Its own `reset` forgets the returns of all envs.
            vars(layer)["reset"] = functools.partial(vector.VectorWrapper.reset, layer)
        take_over(layers, terms)
        self._tap = score_tap(layers, terms)
        self.chance = Chance(0, layers, terms.reseeded and not is_composite)
        self._view = View(env.single_observation_space, env.single_action_space, terms)
        self.observation_space, self.action_space = self._view.space, env.single_action_space
        self.views, self._is_waiting = {"": self._view}, False

    def reset(self, seed: int | None) -> list[Any]:
        obs, info = self._reset(seed, None)
        return [self._view(row_of(obs, i), _info_of(info, i)) for i in range(self.size)]

    def receive(self) -> list[Outcome]:
        env, space = self.env, self.action_space
        actions = [*self.actions, *[blank(space)] * (env.num_envs - self.size)]
        empty = vector.utils.create_empty_array(space, env.num_envs)
        joined = vector.utils.concatenate(space, [as_action(space, x) for x in actions], empty)
        step = checked(self._call(env.step, joined), 5, "step")
        scores = self._tap and np.sum(self._tap.drain(), axis=0)
        outcomes = [self._outcome(i, scores, *step) for i in range(self.size)]
        done = np.logical_or(step[2], step[3])
        if self._resets_itself or not (done.any() if self._resets_some else done[0]):
            return outcomes
        obs, infos = self._reset(None, {"reset_mask": done.copy()} if self._resets_some else None)
        for i in np.flatnonzero(done[: self.size]).tolist():
            info = _info_of(infos, i)
            outcomes[i] = restarted(outcomes[i], self._view(row_of(obs, i), info), info)
        return outcomes

    def picture(self) -> Any:
        pictures = super().picture()
        return None if pictures is None else pictures[0]

    def close(self) -> None:
        # An env that was interrupted may never answer.
        if self._is_waiting and isinstance(self._base, AsyncVectorEnv):
            self._base.close(terminate=True)
        super().close()

    def _outcome(self, i: int, scores: Any, observations: Any, *rest: Any) -> Outcome:
        reward, terminated, truncated = (np.array(x[i]) for x in rest[:3])
        last_info = info = _info_of(rest[3], i)
        obs = last = self._view(row_of(observations, i), info)
        if restarts := self._resets_itself and (terminated or truncated):
            last_info = info.get("final_info", info)
            last = self._view(info["final_obs"], last_info)
        last_info = last_info if scores is None else {SCORE: scores[i]} | last_info
        outcome = Outcome(obs, reward, terminated, truncated, last, last_info)
        return restarted(outcome, obs, info) if restarts else outcome

    def _reset(self, seed: int | None, options: Any) -> Any:
        seed = self.chance.episode(seed)
        return checked(self._call(self.env.reset, seed=seed, options=options), 2, "reset")

    def _call(self, method: Any, *arguments: Any, **options: Any) -> Any:
        self._is_waiting = True
        with self.chance:
            result = method(*arguments, **options)
        self._is_waiting = False
        return result


class _Member(Settled):
    """One env of a vector env, which would cast and reshape its observations in silence."""

    def reset(self, **options: Any) -> Any:
        obs, info = super().reset(**options)
        return fitted(self.observation_space, obs, "observation"), info

    def step(self, action: Any) -> Any:
        obs, *rest = super().step(action)
        return fitted(self.observation_space, obs, "observation"), *rest


def _settle_each(base: Any, terms: Terms, mode: AutoresetMode) -> None:
    if isinstance(base, SyncVectorEnv):
        base.envs, base.autoreset_mode = [_Member(x, terms) for x in base.envs], mode
        return
    # Its envs are in other processes, so they are made again. Without shared memory, an env that
    # is reset in the mode NextStep resets itself once more.
    seeds = np.random.randint(2**30, size=base.num_envs).tolist()
    members = [functools.partial(_member, *x, terms) for x in zip(base.env_fns, seeds, strict=True)]
    names = "copy", "context", "daemon", "worker", "observation_mode"
    options = {name: getattr(base, name) for name in names}
    base.close()
    base.closed = False
    AsyncVectorEnv.__init__(base, members, shared_memory=True, autoreset_mode=mode, **options)


def _member(factory: Any, seed: int, terms: Terms) -> _Member:
    with Chance(seed):
        return _Member(factory(), terms)


def _info_of(info: Any, index: int) -> dict[str, Any]:
    """Return one env's info. Beside each key of a dict, `_key` says which envs gave it."""
    if isinstance(info, list | tuple):
        return dict(info[index])
    return {
        name: _info_of(value, index) if isinstance(value, dict) else value[index]
        for name, value in info.items()
        if isinstance(value, dict) or np.ndim(value)
        if f"_{name}" not in info or info[f"_{name}"][index]
    }
