"""Flags made at run time, since they depend on the algorithm and the environment.

A flag yields the text that was typed, with lists split and JSON read. The library then cleans it,
exactly as it does input from Python, so both give the same results and the same errors.
"""

import dataclasses
import itertools
import json
import re
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import tyro
from tyro.constructors import PrimitiveConstructorSpec

from jrl.cli.lists import split_list
from jrl.core.fields import plain_type
from jrl.core.frozen import Settings, field_types
from jrl.core.numerals import float_in_file
from jrl.core.other_names import other_name
from jrl.envs import Env
from jrl.envs.registry import keywords
from jrl.experiments.planning.changes import ENV


class Flag(NamedTuple):
    """One option. A dot in its name makes it a field of a nested config."""

    default: Any
    help: str
    hint: Any = str


@dataclasses.dataclass(frozen=True)
class _Untouched:
    """Stands for a flag that was not given, which may differ from giving its default."""

    shown: str


def flags_of(settings: Settings, prefix: str = "") -> dict[str, Flag]:
    """Return a flag for each field of `settings`, with its present value as the default."""
    hints = field_types(type(settings))
    return {
        prefix + f.name: Flag(getattr(settings, f.name), f.metadata.get("help", ""), hints[f.name])
        for f in dataclasses.fields(settings)
    }


def flags_of_env(env: Env) -> dict[str, Flag]:
    """Return a flag for each of the env's keywords."""
    found = keywords(env).items()
    return {ENV + name: Flag(x, f"The environment's {name}.", type(x)) for name, x in found}


def takes_list(flags: Mapping[str, Flag], name: str) -> bool:
    """Whether one value of the flag `name`, in any letter case, is itself a list."""
    flag = {key.lower(): each for key, each in flags.items()}.get(name.lower(), Flag(None, ""))
    is_sequence = isinstance(flag.default, tuple | list) or getattr(flag.default, "ndim", 0) > 0
    return is_sequence or typing.get_origin(plain_type(flag.hint)) is tuple


def split_names(args: list[str]) -> tuple[list[str], list[str]]:
    """Return the words before the first flag, and the rest."""
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), args))
    return names, args[len(names) :]


def parse(args: list[str], flags: Mapping[str, Flag], usage: str, about: str) -> dict[str, Any]:
    """Return the flags that `args` gives. Exits with a message on `--help` or an unknown flag."""
    _check_once_each(args)
    for name in (name for name in names_in(args) if name not in flags):
        if ours := other_name(name, flags):
            raise ValueError(f"Unknown flag --{name.replace('_', '-')}. {ours}")
    return _given(flags, tyro.cli(_options(flags), args=args, prog=usage, description=about), args)


def parse_known(args: list[str], flags: Mapping[str, Flag]) -> tuple[dict[str, Any], list[str]]:
    """Return those of `flags` that `args` gives, and the rest of `args`."""
    _check_once_each(args)
    parsed, rest = tyro.cli(_options(flags), args=args, return_unknown_args=True, add_help=False)
    return _given(flags, parsed, args), rest


def names_in(args: list[str]) -> list[str]:
    """Return the settings that the flags in `args` name, spelled as fields are."""
    names = (word[2:].partition("=")[0].replace("-", "_") for word in args if word[:2] == "--")
    return [re.sub(r"(^|\.)no_", r"\1", name) for name in names]


def _check_once_each(args: list[str]) -> None:
    named = [word.partition("=")[0].replace("_", "-") for word in args if word.startswith("--")]
    for word in (word for word in named if named.count(word) > 1):
        raise ValueError(f"{word} is given twice. Put all its values after one {word}.")
    for word in (word for word in named if f"--no-{word[2:]}" in named):
        raise ValueError(f"{word} and --no-{word[2:]} are both given. Leave one out.")


def _options(flags: Mapping[str, Flag]) -> type[Any]:
    fields = [_field(f"f{index}", name, flag) for index, (name, flag) in enumerate(flags.items())]
    return dataclasses.make_dataclass("Options", fields, kw_only=True)


def _given(flags: Mapping[str, Flag], parsed: Any, args: list[str]) -> dict[str, Any]:
    # A switch that is set to its default must still override a settings file.
    words = {word.replace("_", "-") for word in args}
    return {
        name: _read(spelled, plain_type(flag.hint), value)
        for (name, flag), value in zip(flags.items(), vars(parsed).values(), strict=True)
        for spelled in [name.replace("_", "-")]
        if not isinstance(value, _Untouched)
        and (value is not flag.default or {f"--{spelled}", f"--no-{spelled}"} & words)
    }


def _read(name: str, hint: Any, typed: Any) -> Any:
    if isinstance(typed, tuple):
        return typed if hint == tuple[str, ...] else split_list(typed)
    if hint is str or not str(typed).startswith(("[", "{")):
        return typed
    try:
        return json.loads(typed, parse_float=float_in_file)
    except json.JSONDecodeError as error:
        raise ValueError(f"--{name} {typed} is not JSON: {error}.") from None


def _field(attribute: str, name: str, flag: Flag) -> tuple[str, Any, Any]:
    label = tyro.conf.arg(name=name.replace("_", "-"), help=flag.help)
    if isinstance(flag.default, bool):
        return attribute, Annotated[bool, label], flag.default
    hint = plain_type(flag.hint)
    many = typing.get_origin(hint) is tuple
    choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
    metavar = {int: "INT", float: "FLOAT"}.get(hint, "VALUE ..." if many else "VALUE")
    spec: PrimitiveConstructorSpec[Any] = PrimitiveConstructorSpec(
        nargs="*" if many else 1,
        metavar="{" + ",".join(choices) + "}" if choices else metavar,
        instance_from_str=lambda words: tuple(words) if many else words[0],
        is_instance=lambda value: True,
        str_from_instance=lambda value: [value.shown],
    )
    return attribute, Annotated[object, spec, label], _Untouched(_show(flag.default))


def _show(value: Any) -> str:
    if isinstance(value, tuple):
        return json.dumps(value, default=str, separators=(",", ":"))
    return str(getattr(value, "__name__", value))
