"""The command line. Each command lives in its own module, which is imported only when it is needed."""

import gc
import sys


def main() -> None:
    # A fifth of a short run would go to searching the imported modules for garbage, on the way and at the exit.
    gc.set_threshold(200_000)
    from hpcgen.cli.app import run

    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()
