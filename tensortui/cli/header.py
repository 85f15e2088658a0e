"""`tensortui header`: print the C header that writes dumps."""

import sys
from argparse import Namespace
from importlib.resources import files


def run(args: Namespace) -> int:
    sys.stdout.write(files("tensortui.recording").joinpath("tensortui_dump.h").read_text("ascii"))
    return 0
