"""How a search shares its worker."""

import ctypes
import os
import platform
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from threading import Lock
from weakref import WeakKeyDictionary

from distributed import Worker, get_worker

from vicinal.base.progress import shown_by

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_FIRST_MMAP_THRESHOLD, _LAST_MMAP_THRESHOLD = 1 << 17, 1 << 25
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"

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
        with _reusing_memory():
            yield worker.state.nthreads


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Dask starts a worker with a setting under which glibc gets fresh pages for every array over
    128 KB, and their faults can add a third to a search. Meanwhile use the thresholds that glibc
    would reach without it."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not (_HAS_GLIBC and trim.isdigit()) or "MALLOC_MMAP_THRESHOLD_" in os.environ:
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _LAST_MMAP_THRESHOLD)
    libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LAST_MMAP_THRESHOLD)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_THRESHOLD, _FIRST_MMAP_THRESHOLD)
        libc.mallopt(_M_TRIM_THRESHOLD, int(trim))
        libc.malloc_trim(0)
