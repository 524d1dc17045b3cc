"""A zoo's YAML file as plain values, and its entry for a task."""

import re
from pathlib import Path
from typing import Any

import yaml

from jrl.core.inputs import as_path, match_name
from jrl.core.numerals import float_in_file

_TAG = "tag:yaml.org,2002:"
WHOLE_FILE = "the entry"


class _Loader(yaml.SafeLoader):
    """Plain values only, with no key twice."""

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        keys = [key for key, _ in node.value if key.tag != _TAG + "merge"]
        for key in (key for i, key in enumerate(keys) if key.value in [k.value for k in keys[:i]]):
            raise yaml.YAMLError(f"line {key.start_mark.line + 1} gives {key.value} a second time.")
        return node

    def construct_number(self, node: Any) -> Any:
        """To YAML, 064 would be 52, and 100.000 would be 100 with no doubt."""
        text = str(self.construct_scalar(node))
        try:
            return int(text) if node.tag == _TAG + "int" else float_in_file(text)
        except ValueError:
            return text

    def construct_tuple(self, node: Any) -> list[Any]:
        return self.construct_sequence(node)

    def construct_ordered(self, node: Any) -> dict[Any, Any]:
        return dict(*self.construct_sequence(node, deep=True))


for _name in "int", "float":
    _Loader.add_constructor(_TAG + _name, _Loader.construct_number)
# The zoo writes these two into a trained agent's config.yml.
_Loader.add_constructor(_TAG + "python/tuple", _Loader.construct_tuple)
_Loader.add_constructor(
    _TAG + "python/object/apply:collections.OrderedDict", _Loader.construct_ordered
)


def read_entries(path: str | Path) -> dict[str, Any]:
    """Return the file's entries by name. A file that is one entry has it under `WHOLE_FILE`."""
    try:
        with as_path(path).open("rb") as file:
            content = yaml.load(file, _Loader)
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(f"{path} is not plain YAML: {error}") from None
    if not isinstance(content, dict) or not content:
        raise ValueError(f"{path} has no entries, such as CartPole-v1: with settings below it.")
    entries = {str(name): x for name, x in content.items()}
    if "n_timesteps" not in entries:
        return entries
    for name in (k for k, x in entries.items() if x is None and _unversioned(k) != k.lower()):
        raise ValueError(f"{name} in {path} is empty. Indent its settings below it.")
    return {WHOLE_FILE: entries}


def choose_entry(entries: dict[str, Any], env: str, wanted: str | None, path: Any) -> str:
    """Return the name of the `wanted` entry, or of that for the env with this name."""
    if wanted is not None:
        return match_name(wanted, entries, f"entry of {path}")
    by_lower, task = {name.lower(): name for name in entries}, env.split("/", 1)[-1].lower()
    is_atari = env.startswith("atari/") or task.startswith("ale/") or "noframeskip" in task
    own = [f"{task}noframeskip-v4", f"ale/{task}-v5", "atari"] * is_atari
    for name in (by_lower[x] for x in (env.lower(), task, *own, WHOLE_FILE) if x in by_lower):
        return name
    # The zoo would take `default` in silence, where the tuned entry is one version away.
    near = [name for name in entries if _unversioned(name) == _unversioned(task)]
    if "default" in by_lower and not near:
        return by_lower["default"]
    options = [*near, *filter(None, [by_lower.get("default")])] or list(entries)
    raise ValueError(
        f"{path} has no entry for {env}. Choose one with --zoo-entry, or in Python with entry=: "
        f"{', '.join(options)}."
    )


def _unversioned(name: str) -> str:
    return re.sub(r"-v\d+$", "", name.lower())
