"""Submitting tasks to a cluster, and waiting for them without hanging if it stalls."""

import asyncio
import concurrent.futures
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, Self
from uuid import uuid4
from weakref import WeakSet

import cloudpickle
from distributed import Client, Future, KilledWorker

from vicinal.base.errors import InputError
from vicinal.base.progress import Advance
from vicinal.base.threads import spans

MESSAGE_BYTES = 1 << 22  # Dask warns of a graph above 10 MB
_FIRST_POLL_SECONDS, POLL_SECONDS = 0.002, 0.2
_SECONDS_STALLED, _SECONDS_BETWEEN_CHECKS = 60, 1


class TaskGroup:
    """Tasks that end together: leaving the context cancels them and frees their results.

    Dask does so only when a future is collected. A traceback that holds the futures, as after
    Ctrl-C in a notebook, would keep them running.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self._futures: WeakSet[Future] = WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        for future in list(self._futures):
            future.release()

    def add(self, futures: Sequence[Future]) -> None:
        self._futures.update(futures)

    def submit(
        self, function: Callable[..., Any], *arguments: Any, worker: str | None = None, **how: Any
    ) -> Future:
        """Submit a task, which may move to an idle worker. Tasks run in order of submission."""
        name = function.__name__.strip("_").replace("_", "-")  # Dask groups tasks by these words
        key = f"vicinal-{name}-{uuid4().hex}"  # so that Dask hashes no arguments
        how = {"workers": worker, "allow_other_workers": worker is not None, **how}
        future = self.client.submit(function, *arguments, key=key, fifo_timeout=0, **how)
        self._futures.add(future)
        return future

    def relay(self, worker: str | None, *call: Any) -> Future:
        """Submit a short task that others wait for, which runs before the searches."""
        return self.submit(*call, worker=worker, priority=1)

    def pin(self, worker: str, *call: Any, priority: int = 1) -> Future:
        """Submit a task that reads a shard. It waits for this worker forever.

        Dask would otherwise move it to an idle one, which would copy the shard and index it again.
        """
        return self.submit(*call, worker=worker, allow_other_workers=False, priority=priority)

    def fetch(self, future: Future) -> concurrent.futures.Future[Any]:
        """Start to bring a result to the client, without blocking.

        A blocking gather would never return if it needed a task pinned to a dead worker.
        """
        gathering = self.client.gather(future, asynchronous=True)
        return asyncio.run_coroutine_threadsafe(gathering, self.client.loop.asyncio_loop)

    def send(self, value: Any, worker: str | None = None) -> Future:
        """Put a value on the cluster. Unlike a scattered one, it is sent again if it is lost."""
        return self.relay(worker, _identity, value)

    def send_pickled(self, value: Any) -> Future:
        """Send a value of any size, in pieces that each fit in a message."""
        data = cloudpickle.dumps(value)
        pieces = [self.send(data[span]) for span in spans(len(data), MESSAGE_BYTES)]
        return self.submit(_unpickle, pieces)


class Watchdog:
    """Paces a polling loop, and raises if the cluster stalls.

    A stall is a minute in which the count `done` stands still, and workers are absent or paused.
    """

    def __init__(self, client: Client) -> None:
        self._client, self._done, self._pause = client, 0, _FIRST_POLL_SECONDS
        self._checked = self._last_healthy = time.monotonic()

    def sleep(self, done: int = 0) -> None:
        self.check(done)
        time.sleep(self._pause)
        self._pause = min(POLL_SECONDS, 1.1 * self._pause)

    def check(self, done: int) -> None:
        if (now := time.monotonic()) < self._checked + _SECONDS_BETWEEN_CHECKS:
            return
        workers = workers_of(self._client)
        paused = [address for address, each in workers.items() if each["status"] == "paused"]
        if done != self._done or (workers and not paused):
            self._last_healthy = now
        self._checked, self._done = now, done
        if now < self._last_healthy + _SECONDS_STALLED:
            return
        if paused:
            raise InputError(
                f"The worker {paused[0]} has been paused for {_SECONDS_STALLED} seconds, as Dask "
                "does when its memory is nearly full. Give the workers more memory, or add some."
            )
        raise InputError(
            f"The cluster has had no workers for {_SECONDS_STALLED} seconds. Start some and try "
            "again. If they are slow to come, call the client's wait_for_workers first."
        )


def wait_for(
    client: Client, futures: Sequence[Future], advance: Advance = lambda _done: None
) -> None:
    """Wait until each future has finished or failed."""
    pending, watchdog = list(futures), Watchdog(client)
    while True:
        left = [future for future in pending if future.status in ("pending", "lost")]
        advance(len(pending) - len(left))
        if not (pending := left):
            return
        watchdog.sleep(len(futures) - len(left))


def result_of(future: Future) -> Any:
    wait_for(future.client, [future])
    with explain_lost_workers():
        return future.result()


def who_has(client: Client, futures: Sequence[Future]) -> list[Sequence[str]]:
    """The workers that hold each result now. The first future that has failed raises its error."""
    with explain_lost_workers():
        for future in futures:
            if future.status in ("error", "cancelled"):
                future.result()
        workers = client.who_has(futures)
    return [workers.get(future.key, ()) for future in futures]


def locate(client: Client, futures: Sequence[Future]) -> list[str]:
    """A worker that holds each result, once those that were lost are computed again."""
    watchdog = Watchdog(client)
    while not all(found := who_has(client, futures)):
        watchdog.sleep(sum(map(bool, found)))
    return [min(workers) for workers in found]


def workers_of(client: Client) -> dict[str, dict[str, Any]]:
    return dict(client.scheduler_info(n_workers=-1).get("workers", {}))


@contextmanager
def explain_lost_workers() -> Iterator[None]:
    """Turn Dask's errors about dead workers and lost data into messages that say what to do."""
    try:
        yield
    except KilledWorker:
        raise InputError(
            "Several workers died at the same task, perhaps for lack of memory. Look at their "
            "logs, and give them more memory or smaller chunks, or lower k or the radius."
        ) from None
    except CancelledError:
        raise InputError(
            "The cluster has lost rows that it cannot compute again: it was restarted or closed, "
            "or a worker died that held scattered data. Build the index again."
        ) from None


def _identity(value: Any) -> Any:
    return value


def _unpickle(pieces: list[bytes]) -> Any:
    return pickle.loads(b"".join(pieces))
