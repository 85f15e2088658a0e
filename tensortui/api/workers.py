"""Dask workers as an Executor. Dask itself runs the tasks of a lost worker again."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import cache, partial
from importlib.metadata import version
from itertools import chain, islice
from threading import Lock
from typing import Any

from tensortui.core.boxes import BLOCK, Box, box_size
from tensortui.core.errors import ReadError, TensortuiError
from tensortui.native import KERNEL

Call = Callable[[], Any]

_PATIENCE = 30  # seconds to wait for a result, and then for any worker to be there
_TASKS_PER_THREAD = 4  # queued for one pair, so that no worker is idle
_GATHERING = 0.005  # seconds that a small task waits for others to share its batch


class Workers:
    """Several threads call it at once, each for its own pair."""

    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address
        self._await_worker()
        self.window = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
        self._batch: list[tuple[Call, Future[Any]]] = []
        self._lock = Lock()

    def __call__(self, task: Callable[[Box], Any], boxes: Iterable[Box]) -> Iterator[Any]:
        boxes = iter(boxes)
        first = list(islice(boxes, 2))
        if len(first) == 1 and box_size(first[0]) <= BLOCK:
            call = partial(task, first[0])
            yield self._checked(call, self._in_batch(call))
            return
        calls = (partial(task, box) for box in chain(first, boxes))
        pending = deque((call, self._submit([call])) for call in islice(calls, self.window))
        while pending:
            done, future = pending.popleft()
            [result] = self._results(future)
            pending.extend((call, self._submit([call])) for call in islice(calls, 1))
            yield self._checked(done, result)

    def _in_batch(self, call: Call) -> Any:
        """A Dask task costs far more than a small tensor. The first thread to come sends all."""
        answer: Future[Any] = Future()
        with self._lock:
            self._batch.append((call, answer))
            sends = len(self._batch) == 1
        if sends:
            time.sleep(_GATHERING)
            with self._lock:
                batch, self._batch = self._batch, []
            try:
                results = self._results(self._submit([call for call, _ in batch]))
            except BaseException as error:  # each waiting thread must hear of it
                results = [error] * len(batch)
            for (_, waiting), result in zip(batch, results, strict=True):
                waiting.set_result(result)
        return answer.result()

    def _checked(self, call: Call, result: Any) -> Any:
        if isinstance(result, ReadError):
            call()  # if that fails too, the file is at fault, as without a cluster
            raise TensortuiError(
                f"a worker of {self.address} cannot read {result}. Every worker must see the "
                "same files as this machine, at the same paths or URLs"
            )
        if isinstance(result, BaseException):
            raise result
        return result

    def _submit(self, calls: list[Call]) -> Any:
        job = partial(_on_worker, _build(), calls)  # Dask would search plain arguments for keys
        return self.client.submit(job, pure=False)

    def _results(self, future: Any) -> list[Any]:
        while True:
            try:
                return list(future.result(timeout=_PATIENCE))
            except TimeoutError:
                self._await_worker()
            except TensortuiError:
                raise
            except Exception as error:  # of Dask, or of a worker's environment
                raise TensortuiError(
                    f"the cluster at {self.address} failed. Is it still running, with tensortui on "
                    f"the scheduler and every worker? Dask says: {' '.join(str(error).split())}"
                ) from None

    def _await_worker(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=_PATIENCE)
        except OSError:  # a timeout too
            raise TensortuiError(f"the scheduler at {self.address} has no workers") from None


@cache
def _build() -> str:
    return f"tensortui {version('tensortui')} with the {KERNEL} kernel"


def _on_worker(build: str, calls: list[Call]) -> list[Any]:
    if _build() != build:  # checked each time, since workers may join at any moment
        raise TensortuiError(
            f"a worker has {_build()}, and this machine {build}, so the report could differ. "
            "Install one version everywhere; TENSORTUI_KERNEL=numpy chooses a kernel that all have"
        )
    results = []
    for call in calls:
        try:
            results.append(call())
        except ReadError as error:  # one bad file spoils no other of its batch
            results.append(error)
    return results
