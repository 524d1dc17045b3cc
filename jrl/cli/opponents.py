"""The flag that gives a command its opponents."""

from typing import Any

from jrl.cli.flags import Flag
from jrl.cli.stored import open_path
from jrl.cli.user_code import find, is_code

OPPONENTS = Flag(
    None,
    "In a game: random, lookahead, league, a saved run or module:name. In a team env: GROUP=...",
    tuple[str, ...],
)


def read_opponents(options: dict[str, Any]) -> dict[str, Any]:
    """Return a command's options with players in place of the words for them."""
    if "opponents" not in options:
        return options
    words, by_group = options["opponents"], dict[str, list[Any]]()
    for word in [words] if isinstance(words, str) else words:
        group, _, name = (
            word.partition("=")
            if word.partition("=")[0].isidentifier() and "=" in word
            else ("", "", word)
        )
        by_group.setdefault(group, []).append(_player(name))
    return options | {"opponents": by_group.get("") if list(by_group) == [""] else by_group}


def _player(name: str) -> Any:
    if name.lower() in ("random", "lookahead", "league"):
        return name
    return find(name) if is_code(name) else open_path(name, {}, None, {})
