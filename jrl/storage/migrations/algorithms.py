"""Stored algorithms whose classes have lost or gained fields since.

A family is known by its fields, since the class may be a user's.
"""

from typing import Any

_FOR_SOFT = "temperature", "temperature_rate", "target_entropy"
_FOR_DETERMINISTIC = "exploration_noise", "target_noise", "target_noise_clip"
# The fields that a family has lost, by those that mark it.
_LOST = {
    ("soft", "n_quantiles"): ("twin",),
    ("soft", "renorm_warmup"): ("tau", "target_update_interval", "sequence_length", "burn_in"),
    ("atoms", "agent_id"): ("distribution", "atoms", "v_min", "v_max"),
}
# Every field is stored, so any class of the right kind will do.
_IF_SOFT = dict.fromkeys(("DDPG", "TD3"), "SAC")
_IF_SOFT |= dict.fromkeys(("MADDPG", "MATD3", "HADDPG", "HATD3"), "HASAC")
_IF_DETERMINISTIC = {"SAC": "TD3", "HASAC": "HATD3"}


def with_todays_fields(description: dict[str, Any]) -> dict[str, Any]:
    """Return it with the class and the fields that compute the same. `unused` names those lost."""
    name, settings = description["algo"], description["settings"]
    if settings.keys() >= {"choice_start", "choice_end", "pessimism"}:
        return description | {"settings": {"noise_steps": 1} | settings}
    if description["edition"] > 2:
        return description
    unused = [x for marks, lost in _LOST.items() if settings.keys() >= {*marks} for x in lost]
    if settings.keys() >= {"soft", *_FOR_SOFT, *_FOR_DETERMINISTIC}:
        unused += ["soft", *(_FOR_DETERMINISTIC if settings["soft"] else _FOR_SOFT)]
        others = _IF_SOFT if settings["soft"] else _IF_DETERMINISTIC
        name = others.get(name, name) if isinstance(name, str) else name
    kept = {field: x for field, x in settings.items() if field not in unused}
    return description | {
        "algo": name,
        "settings": _gained(kept, description["given"]) | kept,
        "given": [field for field in description["given"] if field not in unused],
        "unused": description["unused"] + unused,
    }


def _gained(settings: dict[str, Any], given: list[str]) -> dict[str, Any]:
    if settings.keys() >= {"mixer_dim", "hypernet_dim", "double"}:
        return {"least_weight": 0.0}
    if settings.keys() >= {"distribution", "atoms", "v_min", "v_max", "double"}:
        is_bounded = settings["distribution"] == "categorical" or {"v_min", "v_max"} & {*given}
        return {"widen": not is_bounded}
    return {}
