"""Runs the benchmarks and prints their table. A missed target does not change the exit status."""

import argparse
import compileall
import multiprocessing
import os
import sys

from tests.benchmarks.table import HEADER, print_rows

# Each is a module here with `rows(folder)`, which yields Rows and may fill the empty folder.
NAMES = ["targets", "kernel", "process", "scaling", "log_index", "pairing", "explorer"]
NAMES += ["cluster", "check"]


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    choices = f"any of {', '.join(NAMES)}; without one, the first"
    parser.add_argument("names", nargs="*", metavar="NAME", help=choices)
    names = parser.parse_args().names or NAMES[:1]
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(NAMES)}")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the peers too: its threads only slow them down

    import tensortui
    from tensortui.cli.version import version_text

    compileall.compile_dir(tensortui.__path__[0], quiet=1)  # as an install does
    print(f"{version_text()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n\n{HEADER}")
    for name in names:  # apart, since a child's peak memory starts at its parent's
        sys.stdout.flush()
        process = multiprocessing.get_context("spawn").Process(target=print_rows, args=[name])
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"the benchmark {name} failed")


if __name__ == "__main__":
    main()
