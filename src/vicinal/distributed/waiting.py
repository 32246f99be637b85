"""Waiting for a cluster's results, but not for one that cannot work."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from distributed import Client, Future, KilledWorker

from vicinal.base.errors import InputError
from vicinal.base.progress import Advance

_FIRST_PAUSE, SECONDS_BETWEEN_LOOKS = 0.002, 0.2
_SECONDS_STALLED, _SECONDS_BETWEEN_CHECKS = 60, 1


class Waiter:
    """Gives up after a minute in which nothing was done, and workers were absent or paused."""

    def __init__(self, client: Client) -> None:
        self._client, self._done, self._pause = client, 0, _FIRST_PAUSE
        self._checked = self._last_well = time.monotonic()

    def sleep(self, done: int = 0) -> None:
        self.check(done)
        time.sleep(self._pause)
        self._pause = min(SECONDS_BETWEEN_LOOKS, 1.1 * self._pause)

    def check(self, done: int) -> None:
        if (now := time.monotonic()) < self._checked + _SECONDS_BETWEEN_CHECKS:
            return
        workers = workers_of(self._client)
        paused = [address for address, each in workers.items() if each["status"] == "paused"]
        if done != self._done or (workers and not paused):
            self._last_well = now
        self._checked, self._done = now, done
        if now < self._last_well + _SECONDS_STALLED:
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


def workers_of(client: Client) -> dict[str, dict[str, Any]]:
    return dict(client.scheduler_info(n_workers=-1).get("workers", {}))


def settle(
    client: Client, futures: Sequence[Future], advance: Advance = lambda _done: None
) -> None:
    """Wait until each has finished or failed."""
    waiting, waiter = list(futures), Waiter(client)
    while True:
        left = [future for future in waiting if future.status in ("pending", "lost")]
        advance(len(waiting) - len(left))
        if not (waiting := left):
            return
        waiter.sleep(len(futures) - len(left))


def result_of(future: Future) -> Any:
    settle(future.client, [future])
    with losses_explained():
        return future.result()


@contextmanager
def losses_explained() -> Iterator[None]:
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


def holders(client: Client, futures: Sequence[Future]) -> list[Sequence[str]]:
    """The workers that hold each result now. The first future that has failed raises its error."""
    with losses_explained():
        for future in futures:
            if future.status in ("error", "cancelled"):
                future.result()
        held = client.who_has(futures)
    return [held.get(future.key, ()) for future in futures]


def homes_of(client: Client, futures: Sequence[Future]) -> list[str]:
    """A worker that holds each result, once those that were lost are computed again."""
    waiter = Waiter(client)
    while not all(found := holders(client, futures)):
        waiter.sleep(sum(map(bool, found)))
    return [min(workers) for workers in found]
