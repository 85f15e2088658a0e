"""Measuring a run on Dask workers, which read the files themselves and return only sums."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from typing import Any

from tensortui.comparison.pairing.pair import Pair
from tensortui.comparison.run import Run
from tensortui.comparison.threads import cores
from tensortui.core.boxes import Box
from tensortui.core.errors import ReadError, TensortuiError, missing_extra
from tensortui.core.progress import Progress
from tensortui.core.urls import without_secrets
from tensortui.native import KERNEL

PATIENCE = 10  # seconds to wait for the scheduler; six times that for a worker
_PAIRS_AT_ONCE = 32
_TASKS_PER_THREAD = 4  # of one pair, so that no worker waits for the next


def measure_on_cluster(run: Run, address: str, progress: Progress) -> None:
    """`address` is a scheduler's, or `local` for workers on this machine."""
    progress.begin("comparing", sum(min(p.ref.size, p.test.size) for p in run.plan.pairs))
    pool = ThreadPoolExecutor(_PAIRS_AT_ONCE)  # they only wait for the workers
    try:
        with _connected(address) as client:
            executor = _Workers(client, without_secrets(address))

            def measure(pair: Pair) -> None:
                # For each block of a compressed member, a worker would inflate all before it.
                here = pair.ref.source.sequential or pair.test.source.sequential
                run.measure(pair, progress, None if here else executor)

            list(pool.map(measure, run.plan.pairs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import dask
        import distributed
    except ImportError:
        raise TensortuiError(missing_extra("--scheduler", "dask")) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # what matters is raised
    with ExitStack() as stack:
        target: object = address
        if address == "local":
            no_pages = {f"distributed.{node}.http.routes": () for node in ("scheduler", "worker")}
            stack.enter_context(dask.config.set(no_pages))
            target = stack.enter_context(local_cluster(cores()))
        try:
            client = stack.enter_context(distributed.Client(target, timeout=PATIENCE))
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


class _Workers:
    """An Executor. Dask itself runs the tasks of a lost worker again."""

    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address
        self.build = _build()
        self._await_worker()
        self.window = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))

    def __call__(self, task: Callable[[Box], Any], boxes: Iterable[Box]) -> Iterator[Any]:
        boxes = iter(boxes)
        pending: deque[tuple[Box, Any]] = deque()
        while True:
            for box in islice(boxes, self.window - len(pending)):
                call = partial(_on_worker, self.build, task, box)  # opaque to Dask
                pending.append((box, self.client.submit(call, pure=False)))
            if not pending:
                return
            box, future = pending.popleft()
            try:
                yield self._result(future)
            except ReadError as error:
                task(box)  # if that fails too, the file is at fault, as without a cluster
                raise TensortuiError(
                    f"a worker of {self.address} cannot read {error}. Every worker must see the "
                    "same files as this machine, at the same paths or URLs"
                ) from None

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=PATIENCE)
            except TimeoutError:
                self._await_worker()
            except TensortuiError:
                raise
            except Exception as error:  # of Dask, or of a worker's environment
                raise TensortuiError(
                    f"the cluster at {self.address} failed: {error}. Is it still running, with "
                    "tensortui installed on every worker?"
                ) from None

    def _await_worker(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=6 * PATIENCE)
        except OSError:  # a timeout too
            raise TensortuiError(f"the scheduler at {self.address} has no workers") from None


@cache
def _build() -> str:
    return f"tensortui {version('tensortui')} with the {KERNEL} kernel"


def _on_worker(build: str, task: Callable[[Box], Any], box: Box) -> Any:
    """Checked with every task, since workers may join at any time."""
    if _build() != build:  # kernels add in different orders
        raise TensortuiError(
            f"a worker has {_build()}, and this machine {build}, so the report could differ. "
            "Install one version everywhere; TENSORTUI_KERNEL=numpy chooses a kernel that all have"
        )
    return task(box)
