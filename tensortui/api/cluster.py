"""Measuring a run on Dask workers, which read the files themselves and return only sums."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tensortui.api.workers import Workers
from tensortui.comparison import Comparison
from tensortui.core.errors import TensortuiError, missing_extra
from tensortui.core.progress import Progress
from tensortui.core.threads import cores, pooled
from tensortui.core.urls import without_secrets
from tensortui.match.pair import Pair

_PATIENCE = 10  # seconds to wait for the scheduler
_PAIRS_AT_ONCE = 64  # a thread each, which only waits for the workers


def measure_on_cluster(run: Comparison, address: str, progress: Progress) -> None:
    """`address` is a scheduler's, or `local` for workers on this machine."""
    progress.begin("comparing", sum(min(p.ref.size, p.test.size) for p in run.plan.pairs))
    with _connected(address) as client:
        executor = Workers(client, without_secrets(address))

        def measure(pair: Pair) -> None:
            # For each block of a compressed member, a worker would inflate all before it.
            here = pair.ref.source.sequential or pair.test.source.sequential
            run.measure(pair, progress, None if here else executor)

        list(pooled(measure, iter(run.plan.pairs), _PAIRS_AT_ONCE))


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import dask
        import distributed
    except ImportError:
        raise TensortuiError(missing_extra("--scheduler", "dask")) from None
    for logger in "distributed", "distributed.client":
        logging.getLogger(logger).setLevel(logging.CRITICAL)  # what matters is raised
    with ExitStack() as stack:
        target: object = address
        if address == "local":
            no_pages = {f"distributed.{node}.http.routes": () for node in ("scheduler", "worker")}
            stack.enter_context(dask.config.set(no_pages))
            target = stack.enter_context(local_cluster(cores()))
        try:
            client = stack.enter_context(distributed.Client(target, timeout=_PATIENCE))
        except (OSError, ValueError, RuntimeError):
            raise TensortuiError(
                f"no Dask scheduler answers at {without_secrets(address)}. Give the address that "
                "`dask scheduler` prints, such as tcp://HOST:8786, or `local`"
            ) from None
        yield client


def local_cluster(workers: int) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
