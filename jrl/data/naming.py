"""Which of a file's columns or arrays has which role."""

import re
from collections.abc import Mapping
from typing import Any

from jrl.core.inputs import match_name

_OBS = "observations?|obs|states?"
_MASK = "action_mask"
# The first that fits counts.
_NAMES = {
    _MASK: "action_masks?",
    "next_obs": f"next_?(?:{_OBS})|(?:{_OBS})_next",
    "obs": _OBS,
    "action": "actions?|acts?",
    "reward": "rewards?|rews?",
    "terminated": "terminated|terminals?|terminations?|is_terminal",
    "truncated": "truncated|truncations?|time_?outs?",
    "done": "dones?|episode_terminals|is_last",
    "episode": "episodes?(?:_?(?:id|index))?",
    "step": "(?:time_?)?step(?:_?(?:id|index))?",
}
ROLES = tuple(role for role in _NAMES if role != _MASK)
_VECTORS = _MASK, "next_obs", "obs", "action"


def assign(names: list[str], chosen: dict[str, Any], file: str, spread: bool) -> dict[str, Any]:
    """Return for each role a list of `names`, or dicts of such lists.

    `chosen` has those that the user named, with None for a role to leave out. If vectors are
    `spread` over columns, those are found by their prefix: `obs_0`, `obs[1]` or `obs_speed`.
    """
    taken: list[str] = []

    def resolve(choice: Any) -> Any:
        if isinstance(choice, Mapping):
            return {key: resolve(x) for key, x in choice.items()}
        listed = [choice] if isinstance(choice, str) else list(choice)
        found = [x if x in names else match_name(x, names, f"column of {file}") for x in listed]
        taken.extend(found)
        return found

    roles = {role: resolve(choice) for role, choice in chosen.items() if choice is not None}
    found: dict[str, dict[str, tuple[str, str]]] = {}
    for name in (name for name in names if name not in taken):
        if (read := _read(name, spread)) and read[0] not in chosen:
            found.setdefault(read[0], {})[name] = read[1:]
    roles |= {role: _ordered(role, each, file) for role, each in found.items()}
    for role in (role for role in ("obs", "action") if role not in roles):
        raise ValueError(
            f"Nothing in {file} is named like {role}. It has {', '.join(names[:40])}. "
            f"Say which to take, as in {role}=[...]."
        )
    if "next_obs" in found:
        roles["next_obs"] = _matched(roles["obs"], found, file)
    if mask := roles.pop(_MASK, None):
        if "next_obs" in roles:
            raise ValueError(f"{file} has a mask and next_obs. Give obs and next_obs as dicts.")
        roles["obs"] = {"observation": roles["obs"], _MASK: mask}
    return roles


def _read(name: str, spread: bool) -> tuple[str, str, str] | None:
    """Return a name's role, the word for that, and the rest."""
    plain = re.sub(r"[\W_]+", "_", name.lower()).strip("_")
    for role, words in _NAMES.items():
        rest = r"(?:_?(\d+)|_(.+))?" if spread and role in _VECTORS else "()()"
        if found := re.fullmatch(f"({words}){rest}", plain):
            return role, found[1], found[2] or found[3] or ""
    return None


def _ordered(role: str, found: dict[str, tuple[str, str]], file: str) -> list[str]:
    """Numbered columns go by their numbers, and named ones stay in the file's order."""
    kinds = {(word, rest.isdigit(), bool(rest)) for word, rest in found.values()}
    if len(kinds) > 1 or len(set(found.values())) < len(found):
        raise ValueError(
            f"In {file}, any of {', '.join(found)} could be {role}. Say which are, as in "
            f"{role}=[...]."
        )
    if not next(iter(kinds))[1]:
        return list(found)
    numbers = {int(rest): name for name, (_, rest) in found.items()}
    if missing := set(range(min(numbers), min(numbers) + len(numbers))) - numbers.keys():
        raise ValueError(
            f"The columns of {role} in {file} lack number {min(missing)}. If that is meant, "
            f"name them, as in {role}=[...]."
        )
    return [numbers[number] for number in sorted(numbers)]


def _matched(obs: Any, found: dict[str, dict[str, tuple[str, str]]], file: str) -> list[str]:
    """Return the columns of the next observation, in the order of those of `obs`."""
    by_rest = {rest: name for name, (_, rest) in found["next_obs"].items()}
    rests = [(_read(name, True) or (None,))[-1] for name in obs]
    if isinstance(obs, Mapping) or not set(rests) <= by_rest.keys():
        raise ValueError(
            f"In {file}, {', '.join(by_rest.values())} do not match the columns of obs. "
            "Name them as next_obs=[...], or leave them out with next_obs=None."
        )
    return [by_rest[rest] for rest in rests]  # type: ignore[index]
