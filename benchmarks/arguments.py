"""The command line that the timing benchmarks share."""

import argparse

from jrl.core.inputs import match_name


def choose(about, known, rounds=None):
    """Return `.names`, those of `known` that were typed or else all, and `.rounds` if given."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("names", nargs="*", default=list(known), help=", ".join(known))
    if rounds is not None:
        parser.add_argument("--rounds", type=int, default=rounds, help="turns that each one takes")
    args = parser.parse_args()
    try:
        args.names = [match_name(name, known, "benchmark") for name in args.names]
    except ValueError as error:
        parser.error(str(error))
    return args
