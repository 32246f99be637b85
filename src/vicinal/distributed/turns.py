"""How a search shares its worker."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from threading import Lock
from weakref import WeakKeyDictionary

from distributed import Worker, get_worker

from vicinal.base.progress import shown_by

_locks: WeakKeyDictionary[Worker, Lock] = WeakKeyDictionary()


@contextmanager
def turn() -> Iterator[int]:
    """Give the worker's number of threads to one task at a time, which then uses them all.

    Dask cannot stop a running task, so the search looks for its own cancellation whenever it
    reports progress.
    """
    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled(_done: int) -> None:
        if state.state == "cancelled":
            raise CancelledError

    with _locks.setdefault(worker, Lock()), shown_by(lambda *_: nullcontext(stop_if_cancelled)):
        stop_if_cancelled(0)
        yield worker.state.nthreads
