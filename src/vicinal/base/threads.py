"""Work shared among threads that live for one call, which keeps a later fork safe."""

import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from threading import RLock
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from vicinal.base.arrays import Array
from vicinal.base.progress import Advance

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_WORTH_A_POOL = 5e-4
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
    """BLAS's threads go on spinning after a product, against ours, and their number sets its bits.

    The limit is often the whole process's, so one thread at a time sets it. Another may see it end
    at any moment, unless it will `wait` for its own turn.
    """
    with ExitStack() as stack:
        if (owner := _blas_owner.for_this_process()).acquire(blocking=wait):
            stack.callback(owner.release)
            stack.enter_context(_blas_libraries(len(sys.modules)).limit(limits=1))
        yield


@lru_cache(1)
def _blas_libraries(_modules: int) -> ThreadpoolController:
    """Finding them is slow, and only an import brings a new one."""
    return ThreadpoolController().select(user_api="blas")


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into even pieces of at most `size`."""
    pieces = -(-count // max(1, size))
    return [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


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
    alone = threads == 1 or len(items) <= 1
    if seconds < (_SECONDS_WITHOUT_CTRL_C if alone else _SECONDS_WORTH_A_POOL):
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="vicinal")
    try:
        yield from pool.map(work, items)
    except BaseException:
        if stop is not None:
            stop[0] = 1
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def run(work: Callable[[Item], None], items: Sequence[Item], threads: int, seconds: float) -> None:
    """Do the work for its effects alone."""
    for _ in in_threads(work, items, threads, seconds):
        pass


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
