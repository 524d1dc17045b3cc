"""The `jrl` command: arguments in, `experiments` called."""

import sys
from collections.abc import Callable, Sequence

from jrl.algorithms import ALGORITHMS
from jrl.algorithms.presets import PRESETS
from jrl.cli.train import train
from jrl.envs import names
from jrl.inputs import match_name


def list_names(args: list[str]) -> None:
    """Show the algorithms, environments and presets."""
    print("Algorithms:")
    for name, cls in ALGORITHMS.items():
        print(f"  {name:8} {(cls.__doc__ or '').splitlines()[0]}")
    print("Environments:", *names(), sep="\n  ")
    print("Presets:", *PRESETS, sep="\n  ")


COMMANDS: dict[str, Callable[[list[str]], None]] = {"train": train, "list": list_names}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    command, *args = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: jrl COMMAND [--help]\n")
        for name, function in COMMANDS.items():
            print(f"  {name:10} {(function.__doc__ or '').splitlines()[0]}")
        return 0
    try:
        COMMANDS[match_name(command, COMMANDS, "command")](args)
    except (ValueError, OSError) as error:
        print(f"jrl: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("jrl: interrupted", file=sys.stderr)
        return 130
    return 0
