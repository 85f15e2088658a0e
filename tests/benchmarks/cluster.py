"""`tensortui compare` with and without Dask workers, for local dumps and for distant ones."""

import os
import shutil
import sys
from importlib.util import find_spec
from unittest import mock

from tensortui.api.cluster import local_cluster
from tests.benchmarks.inputs import write_folders
from tests.benchmarks.slow_link import SlowLink
from tests.benchmarks.table import Row, ratio
from tests.benchmarks.timing import TENSORTUI, best_costs, process_cost
from tests.scale.object_store import MINIO, object_store

_WORKERS = 2
_LARGE, _SMALL = (4, 4096, 4096), (200, 8, 512)  # tensors, rows, columns
_DISTANT = {
    "256 MiB a side": _LARGE,
    "the same, every pair wrong": (*_LARGE, 1.1),
    "200 pairs of 16 KB": _SMALL,
}


def rows(folder):
    if not (MINIO and find_spec("distributed") and find_spec("s3fs")):
        print("cluster: skipped; it needs distributed, s3fs and minio", file=sys.stderr)
        return
    # The workers start here, so they reach the store directly.
    with object_store(folder) as store, local_cluster(_WORKERS) as cluster:
        local = [*TENSORTUI, "compare", *write_folders(folder / "local", *_LARGE)]
        commands = {"with": [*local, "--scheduler", cluster.scheduler_address], "without": local}
        seconds = (cost.seconds for cost in best_costs(commands).values())
        yield ratio("with / without a cluster, local files, 256 MiB a side", *seconds)

        link = SlowLink(100e6 / 8, round_trip=0.02)
        scheduler = ["--scheduler", link.to(cluster.scheduler_address)]
        with mock.patch.dict(os.environ, AWS_ENDPOINT_URL=link.to(os.environ["AWS_ENDPOINT_URL"])):
            for number, (title, size) in enumerate(_DISTANT.items()):
                write_folders(folder / "pairs", *size)
                store.put(str(folder / "pairs"), f"dumps/{number}", recursive=True)
                shutil.rmtree(folder / "pairs")
                sides = (f"s3://dumps/{number}/{side}" for side in ("ref", "test"))
                plain = [*TENSORTUI, "compare", *sides]
                ours, theirs = _across(link, [*plain, *scheduler]), _across(link, plain)
                yield ratio(f"with / without, beyond 100 Mbit/s, {title}", ours[0], theirs[0])
                yield Row("moved", ours[1], "MB", detail=f"without: {theirs[1]:,.1f} MB")


def _across(link, command):
    """Seconds, and the megabytes that crossed the link."""
    before = link.moved
    return process_cost(command).seconds, (link.moved - before) / 1e6
