"""List the public names, signatures and flags: `python -m tests.public_api` rewrites the pin."""

import contextlib
import functools
import importlib
import inspect
import io
import re
from pathlib import Path
from unittest import mock

from jrl.cli import COMMANDS, flags

PIN = Path(__file__).parent / "data" / "public_api.txt"
REFERENCE = Path(__file__).parent.parent / "docs" / "api.md"


def public_objects():
    """Yield `(name, object)` for the modules of the API reference, and their classes' members."""
    for name in [*re.findall(r"automodule:: (\S+)", REFERENCE.read_text()), "jrl.experiments"]:
        module = importlib.import_module(name)
        for each in module.__all__:
            value = getattr(module, each)
            yield f"{name}.{each}", value
            yield from members(f"{name}.{each}", value) if inspect.isclass(value) else ()


def members(name, cls):
    kinds = property | functools.cached_property | classmethod
    ours = (base for base in cls.__mro__ if base.__module__.startswith("jrl."))
    for member in sorted({member for base in ours for member in vars(base) if member[0] != "_"}):
        found = inspect.getattr_static(cls, member)
        if member not in getattr(cls, "__dataclass_fields__", ()) and (
            inspect.isfunction(found) or isinstance(found, kinds)
        ):
            yield f"{name}.{member}", getattr(cls, member)


def signature(value):
    if not (inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value)):
        return ""
    if value.__name__ in (
        "Results",
        "Study",
        "Tuned",
        "Population",
        "Env",
        "Replay",
        "PrioritizedReplay",
    ):
        return ""
    parameters = inspect.signature(value).parameters.values()
    bare = [
        p.replace(annotation=p.empty)
        for p in parameters
        if p.name not in ("self", "parent") and p.name[0] != "_"
    ]
    return re.sub(r"<function (\S+) at 0x\w+>", r"\1", str(inspect.Signature(bare)))


def flags_of(command):
    with (
        mock.patch.object(flags, "_options", wraps=flags._options) as options,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(SystemExit),
    ):
        COMMANDS[command](["--help"])
    return sorted(options.call_args.args[0]) if options.called else []


def listing():
    names = [name + signature(value) for name, value in public_objects()]
    commands = [f"jrl {command} ({', '.join(flags_of(command))})" for command in COMMANDS]
    return names + commands


if __name__ == "__main__":
    PIN.write_text("\n".join(listing()) + "\n")
