"""`tensortui compare` as a whole process, on ten times the input."""

from tests.benchmarks.inputs import write_folders
from tests.benchmarks.table import Row, ratio
from tests.benchmarks.timing import TENSORTUI, best_costs


def rows(folder):
    small, large = costs(folder / "bytes", (1, 6400, 4096), (1, 64000, 4096))
    yield ratio("1,000 MiB / 100 MiB a side", large.seconds, small.seconds, at_most=11)
    detail = f"{large.megabytes:.0f} MB / {small.megabytes:.0f} MB"
    # Not 1: the shape decides whether blocks have their full size, or as little as half of it.
    yield Row("their memory", large.megabytes / small.megabytes, at_most=1.25, detail=detail)

    few, many = costs(folder / "tensors", (2000, 8, 128), (20000, 8, 128))
    yield ratio("20,000 / 2,000 pairs", many.seconds, few.seconds, at_most=11)


def costs(folder, *sizes):
    commands = {
        number: [*TENSORTUI, "compare", *write_folders(folder / str(number), *size)]
        for number, size in enumerate(sizes)
    }
    return best_costs(commands).values()
