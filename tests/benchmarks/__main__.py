"""Runs the benchmarks and prints their table. A missed target does not change the exit status."""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

from tests.benchmarks.table import HEADER

# Each is a module here with `rows(folder)`, which yields Rows and may fill the empty folder.
NAMES = ["kernel", "process", "scaling"]


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(NAMES)}")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the peers too: its threads only slow them down

    from tensortui.cli.version import version_text

    print(f"{version_text()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n\n{HEADER}")
    for name in names:
        with tempfile.TemporaryDirectory(prefix="tensortui-benchmark-") as folder:
            for row in import_module(f"tests.benchmarks.{name}").rows(Path(folder)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
