"""The `jrl` command: arguments in, `experiments` called."""

import sys
from collections.abc import Callable, Sequence

import jrl
from jrl.algorithms import ALGORITHMS
from jrl.cli.cluster import status
from jrl.cli.compare import compare
from jrl.cli.flags import parse, split_names
from jrl.cli.kernel import kernel
from jrl.cli.play import play
from jrl.cli.stored import diagnose, evaluate, export, plot, render
from jrl.cli.train import train
from jrl.cli.tune import tune
from jrl.core.caching import keep_compiled
from jrl.core.inputs import match_name
from jrl.envs import names, suites
from jrl.experiments import accept_code
from jrl.presets import PRESETS


def accept(args: list[str]) -> None:
    """Let a directory go on after an edit to your code that changes no result."""
    paths, rest = split_names(args)
    parse(rest, {}, "jrl accept DIRECTORY", accept.__doc__ or "")
    if len(paths) != 1:
        raise ValueError(
            "accept takes the directory of one sweep, comparison, search or checkpoint."
        )
    accept_code(paths[0])
    print(f"The next call on {paths[0]} records its code afresh.")


def list_names(args: list[str]) -> None:
    """Show the algorithms, environments and presets, or with a suite's name its environments."""
    if args and args[0] not in ("-h", "--help"):
        suite = match_name(args[0].removesuffix("/"), suites.SUITES, "suite")
        print(*(f"{suite}/{name}" for name in suites.adapter(suite).names()), sep="\n")
        return
    print("Algorithms:")
    for name, cls in ALGORITHMS.items():
        print(f"  {name:10} {(cls.__doc__ or '').splitlines()[0]}")
    print("Environments:", *names(), sep="\n  ")
    print("Suites:")
    for suite in suites.SUITES:
        missing = f"not installed: pip install 'jrl-jax[{suites.SUITES[suite].extra or suite}]'"
        print(
            f"  {suite + '/':12} {f'jrl list {suite}' if suites.is_installed(suite) else missing}"
        )
    print("Presets:", *PRESETS, sep="\n  ")


COMMANDS: dict[str, Callable[[list[str]], None]] = {
    "train": train,
    "compare": compare,
    "tune": tune,
    "status": status,
    "evaluate": evaluate,
    "diagnose": diagnose,
    "plot": plot,
    "render": render,
    "export": export,
    "play": play,
    "accept": accept,
    "list": list_names,
    "kernel": kernel,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    command, *args = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: jrl COMMAND [--help] | --version\n")
        for name, function in COMMANDS.items():
            print(f"  {name:10} {(function.__doc__ or '').splitlines()[0]}")
        return 0
    if command == "--version":
        print("jrl", jrl.__version__)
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


def console() -> int:
    """Run as the `jrl` program, which keeps what it compiles for the next time."""
    keep_compiled()
    return main()
