"""The command lines that the benchmarks share."""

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


def choose_presets(about, presets):
    """Return those whose names hold all the typed words, or the one that these name in full."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("words", nargs="*", type=str.lower)
    words = parser.parse_args().words
    chosen = [preset for preset in presets if all(word in str(preset).lower() for word in words)]
    if not chosen:
        parser.error(f"no preset matches. There are: {'; '.join(map(str, presets))}")
    return [preset for preset in chosen if str(preset).lower().split() == words] or chosen
