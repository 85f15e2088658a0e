"""`map` on several cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8  # more would only wait for the GIL and for memory, each holding its blocks
_BATCH = 512  # files: a few milliseconds of system calls


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, MAX_THREADS)


def in_threads(task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The results in order. A single item starts no thread."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or cores() == 1:
        return map(task, chain(first, items))
    return pooled(task, chain(first, items), cores())


def in_batches(
    task: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
) -> Iterator[Result]:
    """A result for each item, from a task that takes many at once and frees the GIL meanwhile."""
    batches = (items[at : at + _BATCH] for at in range(0, len(items), _BATCH))
    return chain.from_iterable(in_threads(task, batches))


def pooled(task: Callable[[Item], Result], items: Iterator[Item], count: int) -> Iterator[Result]:
    """The standard pool joins its threads at exit, so one stalled read would hold up quitting."""
    jobs: SimpleQueue[tuple[Item, SimpleQueue[Any]] | None] = SimpleQueue()
    pending: deque[SimpleQueue[Any]] = deque()
    abandoned = False

    def work() -> None:
        while (job := jobs.get()) and not abandoned:
            item, answer = job
            try:
                answer.put(task(item))
            except BaseException as error:
                answer.put(error)

    def submit(number: int) -> None:
        for item in islice(items, number):
            pending.append(SimpleQueue())
            jobs.put((item, pending[-1]))

    try:
        submit(2 * count)
        for _ in range(min(count, len(pending))):
            Thread(target=work, name="tensortui-task", daemon=True).start()
        while pending:
            result = pending.popleft().get()
            if isinstance(result, BaseException):
                raise result
            submit(1)
            yield result
    finally:
        abandoned = True
        for _ in range(count):
            jobs.put(None)
