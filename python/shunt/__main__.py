"""Starts the `shunt` command that the wheel holds."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these two, which the user's program would inherit.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "_prefix/bin/shunt", ["shunt", *sys.argv[1:]])


if __name__ == "__main__":
    main()
