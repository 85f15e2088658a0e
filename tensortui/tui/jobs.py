"""Every thread of the explorer. All are daemons, so a read that hangs cannot keep it open."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tensortui.core.errors import TensortuiError, os_cause
from tensortui.core.progress import Cancelled, Progress

T = TypeVar("T")
Post = Callable[[Callable[[], object]], object]  # runs a function on the interface's thread

MOMENT = 0.1  # seconds that the screen waits for a result, rather than draw twice
LARGE = 1 << 24  # elements that take longer than that to read
_REPORT = 0.3  # seconds between two redraws of a job's progress
_QUIET = 0.025  # seconds that the terminal is given to send what a key has changed
_THREADS_PER_NAME = 3  # cancelled reads may hang, and a held key must not pile them up


class Job(Progress):
    """Work that learns from `advance` that it is no longer wanted."""

    def __init__(self, jobs: "Jobs") -> None:
        self._jobs = jobs
        self.cancelled = threading.Event()
        self.ended = threading.Event()
        self.awaited = False  # by the screen
        self._long = False
        self.started = self._reported = time.monotonic()
        self.begin("", 0)

    def begin(self, activity: str, total: int) -> None:
        self._activity, self._total, self._done = activity, total, 0

    def advance(self, amount: int) -> None:
        self._done += amount
        while (
            now := time.monotonic()
        ) < self._jobs.quiet_until and self._jobs.last_key > self.started:
            if self.cancelled.wait(_QUIET / 4):
                break
        if self.cancelled.is_set():
            raise Cancelled
        if now > self._reported + _REPORT:
            self._reported = now
            self.tell(lambda: None)

    def let_the_screen_draw(self) -> None:
        """Before long work, which would take the processor and the GIL from it."""
        self._long = True
        self.cancelled.wait(3 * MOMENT)
        self.advance(0)

    def tell(self, action: Callable[[], object]) -> None:
        """Run something on the interface's thread, unless the job is cancelled by then."""
        self._jobs.post(lambda: self.cancelled.is_set() or action())

    @property
    def is_long(self) -> bool:
        """Whether the work looks long, from what it has reported so far."""
        return self._long or self._total > 4 * LARGE

    @property
    def status(self) -> str:
        share = f" {min(0.99, self._done / self._total):.0%}" if self._total else "…"
        return self._activity and self._activity + share


@dataclass(eq=False)
class Result(Generic[T]):
    """Both fields are empty until the work is done."""

    value: T | None = None
    error: str = ""


class Jobs:
    """One job per name: a new one cancels the one before. Used from the interface's thread."""

    def __init__(self, post: Post, complain: Callable[[TensortuiError], object]) -> None:
        self.post = post
        self.last_key = self.quiet_until = 0.0
        self.running: dict[str, Job] = {}
        self._complain = complain
        self._closed: list[Job] = []
        self._asked: dict[str, tuple[object, Result[Any]]] = {}
        self._slots: defaultdict[str, threading.Semaphore] = defaultdict(
            lambda: threading.Semaphore(_THREADS_PER_NAME)
        )

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While a key is handled and shown, older jobs leave the GIL alone."""
        self.last_key = time.monotonic()
        self.quiet_until = self.last_key + MOMENT
        yield
        self.quiet_until = time.monotonic() + _QUIET

    def start(
        self,
        name: str,
        work: Callable[[Job], T],
        done: Callable[[T], object],
        failed: Callable[[TensortuiError], object] | None = None,
    ) -> None:
        """`done` and `failed` run on the interface's thread, and the screen is drawn after them."""
        self.cancel(name)
        job = self.running[name] = Job(self)
        slot = self._slots[name]

        def finish(then: Callable[[Any], object], result: object) -> None:
            job.tell(lambda: (self.running.pop(name), then(result)))

        def run() -> None:
            try:
                with slot:
                    job.advance(0)
                    finish(done, work(job))
            except Cancelled:
                pass
            except Exception as error:
                finish(failed or self._complain, _for_the_user(error))
                if os.environ.get("TENSORTUI_DEBUG") and not isinstance(error, TensortuiError):
                    job.tell(lambda error=error: _raise(error))  # type: ignore[misc]
            finally:
                job.ended.set()

        threading.Thread(target=run, name=f"tensortui {name}", daemon=True).start()

    def ask(
        self, name: str, question: object, work: Callable[[Job], T], size: int = 0
    ) -> Result[T]:
        """The result so far. The work starts whenever the question is not the last one.

        The screen does not wait for work of a large `size`, in elements.
        """

        def slowly(job: Job) -> T:
            job.let_the_screen_draw()
            return work(job)

        if name not in self._asked or self._asked[name][0] != question:
            result: Result[T] = Result()
            self.start(
                name,
                slowly if size > LARGE else work,
                lambda value: setattr(result, "value", value),
                lambda error: setattr(result, "error", str(error)),
            )
            self._asked[name] = question, result
            self.running[name].awaited = size <= LARGE
        return self._asked[name][1]

    def result(self, name: str, question: object) -> Result[Any]:
        """Of work that `ask` has started. It starts none."""
        asked, result = self._asked.get(name, (None, Result()))
        return result if asked == question else Result()

    def cancel(self, *names: str) -> None:
        for name in names:
            self._asked.pop(name, None)
            if job := self.running.pop(name, None):
                job.cancelled.set()

    def forget_results(self) -> None:
        self.cancel(*self._asked)

    def results_are_near(self) -> bool:
        recently = time.monotonic() - MOMENT
        return any(job.awaited and job.started > recently for job in self.running.values())

    def status(self, name: str) -> str:
        return self.running[name].status if name in self.running else ""

    def close(self) -> None:
        """At once, so that the work ends while the terminal is given back."""
        self._closed += self.running.values()
        self.cancel(*self.running)

    def join(self) -> None:
        """Wait a moment for the threads: one that dies inside native code can abort the process."""
        self.close()
        deadline = time.monotonic() + 2 * MOMENT
        for job in self._closed:
            job.ended.wait(deadline - time.monotonic())


def _for_the_user(error: Exception) -> TensortuiError:
    if isinstance(error, TensortuiError):
        return error
    if isinstance(error, OSError):
        return TensortuiError(f"{error.filename or 'a file'}: {os_cause(error)}")
    return TensortuiError(f"internal error: {error!r}. Set TENSORTUI_DEBUG=1 for the traceback")


def _raise(error: Exception) -> None:
    raise error
