"""Tasks on a cluster that are given up together."""

import asyncio
import concurrent.futures
import pickle
from collections.abc import Callable, Sequence
from typing import Any, Self
from uuid import uuid4
from weakref import WeakSet

import cloudpickle
from distributed import Client, Future

from vicinal.base.threads import spans

MESSAGE_BYTES = 1 << 22  # Dask warns of a graph above 10 MB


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

    def fetched(self, future: Future) -> concurrent.futures.Future[Any]:
        """A plain gather would never return if it needed a task pinned to a dead worker."""
        gathering = self.client.gather(future, asynchronous=True)
        return asyncio.run_coroutine_threadsafe(gathering, self.client.loop.asyncio_loop)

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
