"""Tasks on a cluster that are given up together, and where their results are."""

import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, Self
from uuid import uuid4
from weakref import WeakSet

import cloudpickle
from distributed import Client, Future

from vicinal.base.errors import InputError
from vicinal.base.progress import Advance
from vicinal.search.threads import spans

MESSAGE_BYTES = 1 << 22  # Dask warns of a graph above 10 MB
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.2


class Work:
    """Leaving the context cancels what has not run, and frees what has. A traceback that holds the
    futures, as after Ctrl-C in a notebook, would otherwise keep them going."""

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

    def adopt(self, futures: Sequence[Future]) -> None:
        self._futures.update(futures)

    def submit(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        worker: str | None = None,
        pinned: bool = False,
        urgent: bool = False,
    ) -> Future:
        """Tasks run in the order of submission. One that is `pinned` waits for its worker forever,
        and any other may be moved."""
        future = self.client.submit(
            function,
            *arguments,
            key=f"vicinal-{function.__name__.strip('_')}-{uuid4().hex}",  # hashes no arguments
            workers=worker,
            allow_other_workers=worker is not None and not pinned,
            priority=int(urgent),
            fifo_timeout=0,
        )
        self._futures.add(future)
        return future

    def send(self, value: Any, worker: str | None = None) -> Future:
        """Unlike a scattered value, this one outlives its worker."""
        return self.submit(_sent, value, worker=worker, urgent=True)

    def send_pickled(self, value: Any) -> Future:
        """Send a value of any size."""
        data = cloudpickle.dumps(value)
        pieces = [self.send(data[span]) for span in spans(len(data), MESSAGE_BYTES)]
        return self.submit(_unpickled, pieces)


def _sent(value: Any) -> Any:
    return value


def _unpickled(pieces: list[bytes]) -> Any:
    return pickle.loads(b"".join(pieces))


def settle(futures: Sequence[Future], advance: Advance = lambda _done: None) -> None:
    """Wait until each has finished or failed."""
    waiting, pause = list(futures), _FIRST_PAUSE
    while True:
        left = [future for future in waiting if future.status in ("pending", "lost")]
        advance(len(waiting) - len(left))
        if not (waiting := left):
            return
        time.sleep(pause)
        pause = min(_LONGEST_PAUSE, 1.1 * pause)


def holders(client: Client, futures: Sequence[Future]) -> list[Sequence[str]]:
    """The workers that hold each result now. The first future that has failed raises its error."""
    try:
        for future in futures:
            if future.status in ("error", "cancelled"):
                future.result()
        held = client.who_has(futures)
    except CancelledError:
        raise InputError(
            "The cluster has lost rows that it cannot compute again: it was restarted or closed, "
            "or a worker died that held scattered data. Build the index again."
        ) from None
    return [held.get(future.key, ()) for future in futures]


def homes_of(client: Client, futures: Sequence[Future]) -> list[str]:
    """A worker that holds each result, once those that were lost are computed again."""
    while not all(found := holders(client, futures)):
        time.sleep(_LONGEST_PAUSE / 4)
    return [min(workers) for workers in found]
