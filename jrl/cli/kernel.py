"""`jrl kernel`."""

import argparse
import subprocess

from jrl.kernel import status
from jrl.kernel.build import build


def kernel(args: list[str]) -> None:
    """Tell whether networks run on jrl's CPU kernel or on XLA, and why."""
    parser = argparse.ArgumentParser("jrl kernel", description=kernel.__doc__)
    parser.add_argument("--build", action="store_true", help="compile it first, with c++ or $CXX")
    if parser.parse_args(args).build:
        try:
            build()
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            raise ValueError(
                f"The kernel did not build. It needs a C++17 compiler. {error}"
            ) from None
    print(status())
