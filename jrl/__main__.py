"""The `jrl` program, which listens for Ctrl-C before it imports anything slow."""

import signal
import sys

from jrl.core.signals import quit_at_once


def program() -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, quit_at_once)
    from jrl.cli import console

    return console()


if __name__ == "__main__":
    sys.exit(program())
