"""Runs a command on the real CuPy, with a simulated CUDA driver in place of a GPU."""

import argparse
import os
import sys

from tests.simulated_cuda.environments import EXTRAS, prepared, why_unsupported


def main():
    parser = argparse.ArgumentParser(prog="scripts/simulate_gpu", description=__doc__)
    parser.add_argument("--extra", choices=EXTRAS, default=EXTRAS[-1], help="the extra to install CuPy from")
    parser.add_argument("program", help="such as gkviewer, pytest or python")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if reason := why_unsupported():
        sys.exit(f"{parser.prog}: {reason}")
    try:
        variables = prepared(options.extra).variables()
        os.execvpe(options.program, [options.program, *options.arguments], variables)
    except RuntimeError as error:
        sys.exit(f"{parser.prog}: {error}")
    except OSError as error:
        sys.exit(f"{parser.prog}: {options.program}: {error.strerror}")


main()
