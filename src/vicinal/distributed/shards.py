"""The client's view of an index's shards."""

from collections.abc import Sequence
from concurrent.futures import wait
from typing import Any

import numpy as np
from distributed import Client

from vicinal.base.arrays import Integers
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.distributed import held
from vicinal.distributed.chunks import Chunks
from vicinal.distributed.placement import Capacity, placed
from vicinal.distributed.waiting import (
    SECONDS_BETWEEN_LOOKS,
    Waiter,
    holders,
    homes_of,
    losses_explained,
    settle,
    workers_of,
)
from vicinal.distributed.work import Work
from vicinal.search.shards.shard import Recipe

# A shard's rows are held twice while it is joined, and Dask spills it as a whole.
_LARGEST_SHARD, _SHARDS_IN_MEMORY = 1 << 31, 8


class Shards:
    """Each is an ordinary future, which Dask computes again from the array if its worker dies."""

    def __init__(self, loading: Work, chunks: Chunks, recipe: Recipe) -> None:
        """Release `loading`, so that each chunk is freed as soon as its shard is built."""
        self.client, self.recipe = loading.client, recipe
        self.shape = chunks.spans[-1].stop, chunks.form.width
        self._work, self._closed = Work(self.client), False
        plan = placed(chunks.spans, chunks.homes, _capacities(self.client, chunks))
        runs = sorted((run.start, number) for number, each in enumerate(plan) for run in each.runs)
        self._run_starts, self._run_shards = np.array(runs).T
        try:
            sent = loading.send_pickled(recipe)
            self.futures = [
                self._work.submit(
                    held.build, sent, chunks.form, *chunks.parts(loading, *runs), runs, worker=home
                )
                for home, runs in plan
            ]
            loading.release()
            with losses_explained():
                self._await_building()
                self.checksums = self._first_checksums()
        except BaseException:
            self.close()
            raise

    def _await_building(self) -> None:
        with task("Indexing", len(self.futures)) as advance:
            settle(self.client, self.futures, advance)
        if errors := [each.exception() for each in self.futures if each.status == "error"]:
            raise min(errors, key=lambda error: getattr(error, "place", np.inf))

    def _first_checksums(self) -> list[int]:
        """Every task gets its shard's, and refuses one that was built again from other rows."""
        while True:
            homes, waiter = self.homes(), Waiter(self.client)
            with Work(self.client) as work:
                sums = [
                    work.submit(held.checksum_of, shard, worker=home, pinned=True, urgent=True)
                    for shard, home in zip(self.futures, homes, strict=True)
                ]
                answers = [work.fetched(each) for each in sums]
                while self.are_at(homes):
                    if not (left := wait(answers, SECONDS_BETWEEN_LOOKS).not_done):
                        return [answer.result() for answer in answers]
                    waiter.check(len(answers) - len(left))

    def close(self) -> None:
        self._closed = True
        self._work.release()

    def check_open(self) -> None:
        if self._closed:
            raise InputError("The index is closed. Build it again.")
        if self.client.status in ("closing", "closed"):
            raise InputError("The index's Dask client is closed. Build the index on a new one.")

    def homes(self) -> list[str]:
        """The worker of each shard. This waits for those that are being built again."""
        self.check_open()
        return homes_of(self.client, self.futures)

    def are_at(self, homes: Sequence[str]) -> bool:
        self.check_open()
        now = holders(self.client, self.futures)
        return all(home in workers for home, workers in zip(homes, now, strict=True))

    def holding(self, numbers: range | Integers) -> list[int]:
        """The shards that hold some of these rows."""
        runs: Any
        if isinstance(numbers, range):
            first, last = np.searchsorted(self._run_starts, [numbers[0], numbers[-1]], "right") - 1
            runs = slice(first, last + 1)
        else:
            runs = np.searchsorted(self._run_starts, numbers, "right") - 1
        return np.unique(self._run_shards[runs]).tolist()


def _capacities(client: Client, chunks: Chunks) -> dict[str, Capacity]:
    row_bytes, capacities = chunks.form.width * chunks.form.dtype.itemsize, {}
    waiter = Waiter(client)
    while not (workers := workers_of(client)):
        waiter.sleep()
    for address, worker in workers.items():
        room = min(_LARGEST_SHARD, (worker["memory_limit"] or np.inf) / _SHARDS_IN_MEMORY)
        capacities[address] = Capacity(worker["nthreads"], max(1, int(room // row_bytes)))
    return capacities
