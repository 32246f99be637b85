"""Work shared among threads. Each process has its own pool of them, so a fork is safe."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from functools import cache, lru_cache
from queue import SimpleQueue
from threading import RLock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from vicinal.base.arrays import Array
from vicinal.base.progress import Advance

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_FOR_A_THREAD = 1.5e-4
_SECONDS_WITHOUT_CTRL_C = 0.1


class ForkSafeLock:
    """A lock for each process, since a fork may copy one that is held."""

    def __init__(self) -> None:
        self._locks: dict[int, RLock] = {}

    def for_this_process(self) -> RLock:
        return self._locks.setdefault(os.getpid(), RLock())


_blas_owner = ForkSafeLock()


@contextmanager
def one_blas_thread(wait: bool = False) -> Iterator[None]:
    """Limit BLAS to one thread. More would compete with ours, and change a product's rounding.

    The limit often applies to the whole process, so one thread at a time sets it. Another may see
    it end at any moment, unless it chooses to `wait` for its own turn.
    """
    with ExitStack() as stack:
        if (owner := _blas_owner.for_this_process()).acquire(blocking=wait):
            stack.callback(owner.release)
            stack.enter_context(_blas_libraries(len(sys.modules)).limit(limits=1))
        yield


@lru_cache(1)
def _blas_libraries(_modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, so it is done again only after a module was imported."""
    return ThreadpoolController().select(user_api="blas")


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into even pieces of at most `size`."""
    if 0 < count <= size:
        return [slice(0, count)]
    pieces = -(-count // max(1, size))
    return [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """The pool starts a thread only when none is idle. It has no cap, so nested use cannot hang."""
    return ThreadPoolExecutor(sys.maxsize, "vicinal")


def threads_worth_using(threads: int, seconds: float) -> int:
    """Waking a thread takes time, so short work gets few."""
    return max(1, min(threads, int(seconds / _SECONDS_FOR_A_THREAD)))


def _is_for_the_caller(items: int, threads: int, seconds: float) -> bool:
    alone = items <= 1 or threads_worth_using(threads, seconds) == 1
    return alone and seconds < _SECONDS_WITHOUT_CTRL_C


def in_threads(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    seconds: float,
    stop: Array | None = None,
) -> Generator[Result, None, None]:
    """Yield each item's result in order. `seconds` is a rough guess at the whole work.

    Long work leaves the calling thread free to take Ctrl-C. Then, or on an error, `stop[0]` is
    set for kernels that watch it.
    """
    if _is_for_the_caller(len(items), threads, seconds):
        yield from map(work, items)
        return
    waiting = deque(enumerate(items))
    finished: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()

    def take_one() -> bool:
        try:
            place, item = waiting.popleft()
        except IndexError:
            return False
        try:
            finished.put((place, work(item), None))
        except BaseException as error:
            finished.put((place, None, error))
        return True

    def take_all() -> None:
        while take_one():
            pass

    takes_part = seconds < _SECONDS_WITHOUT_CTRL_C  # which spares it a wait to be woken
    workers = []
    try:
        for _ in range(min(threads_worth_using(threads, seconds), len(items)) - takes_part):
            workers.append(_pool(os.getpid()).submit(take_all))
        outcomes: dict[int, tuple[Any, BaseException | None]] = {}
        for place in range(len(items)):
            while place not in outcomes:
                if not (takes_part and finished.empty() and take_one()):
                    done, result, error = finished.get()
                    outcomes[done] = result, error
            result, error = outcomes.pop(place)
            if error:
                raise error
            yield result
    except BaseException:
        waiting.clear()
        if stop is not None:
            stop[0] = 1
        wait(workers)
        raise


def run(work: Callable[[Item], None], items: Sequence[Item], threads: int, seconds: float) -> None:
    """Work on each item as `in_threads` does, and discard the results."""
    alone = _is_for_the_caller(len(items), threads, seconds)
    deque(map(work, items) if alone else in_threads(work, items, threads, seconds), 0)


def gather(
    work: Callable[[slice, Array], Result],
    tasks: Sequence[slice],
    threads: int,
    seconds: float,
    advance: Advance,
) -> list[Result]:
    """Each task's result, with progress. The work also gets the `stop` flag of `in_threads`."""
    stop, results = np.zeros(1, bool), []
    running = in_threads(lambda span: work(span, stop), tasks, threads, seconds, stop)
    with closing(running):
        for span, result in zip(tasks, running, strict=True):
            advance(span.stop - span.start)
            results.append(result)
    return results
