"""`tensortui compare` on Dask workers of this machine, against the same without them."""

import shutil
from importlib.util import find_spec

from tensortui.api.cluster import local_cluster
from tensortui.core.threads import cores
from tests.benchmarks.inputs import write_folders
from tests.benchmarks.table import ratio
from tests.benchmarks.timing import TENSORTUI, best_costs

_SIZES = {  # tensors, rows, columns
    "1 pair of 16 KB": (1, 8, 512),
    "1,000 pairs of 16 KB": (1000, 8, 512),
    "1 GiB a side": (4, 16384, 4096),
}


def rows(folder):
    if not find_spec("distributed"):
        return
    with local_cluster(cores()) as cluster:
        for title, size in _SIZES.items():
            plain = [*TENSORTUI, "compare", *write_folders(folder / "pairs", *size)]
            commands = {
                "plain": plain,
                "running": [*plain, "--scheduler", cluster.scheduler_address],
            }
            if size[0] == 1:
                commands["local"] = [*plain, "--scheduler", "local"]
            seconds = {name: cost.seconds for name, cost in best_costs(commands).items()}
            shutil.rmtree(folder / "pairs")
            yield ratio(f"a running cluster / none, {title}", seconds["running"], seconds["plain"])
            if "local" in seconds:
                yield ratio(
                    f"--scheduler local / none, {title}", seconds["local"], seconds["plain"]
                )
