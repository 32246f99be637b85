"""The client's view of an index's shards: which rows make up each, and on which worker."""

from collections.abc import Sequence
from concurrent.futures import wait
from itertools import repeat
from typing import NamedTuple

import numpy as np
from distributed import Client

from vicinal.base.arrays import Integers
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.threads import spans
from vicinal.distributed.inputs import Chunks
from vicinal.distributed.tasks import (
    POLL_SECONDS,
    TaskGroup,
    Watchdog,
    explain_lost_workers,
    locate,
    wait_for,
    who_has,
    workers_of,
)
from vicinal.distributed.worker import build_shard, checksum_of
from vicinal.search.segments.shard import ShardSpec

# A shard's rows are held twice while it is joined, and Dask spills it as a whole.
_LARGEST_SHARD, _SHARDS_IN_MEMORY = 1 << 31, 8
# Every query waits for the fullest worker, so even a small surplus is worth moving once.
_TOLERATED_SHARE, _TOLERATED_ROWS = 0.03, 1024


class Capacity(NamedTuple):
    threads: int
    shard_rows: int  # the most in one shard


class ShardPlan(NamedTuple):
    worker: str
    runs: list[slice]  # in ascending order, so that a shard breaks ties as the whole would


class Shards:
    """Each shard is a future, which Dask computes again from the array if its worker dies."""

    def __init__(self, loading: TaskGroup, chunks: Chunks, shard_spec: ShardSpec) -> None:
        """Build the shards. This releases `loading`, so a chunk is freed once it is in a shard."""
        self.client, self.shard_spec = loading.client, shard_spec
        self.shape = chunks.size, chunks.width
        self._tasks, self._closed = TaskGroup(self.client), False
        plan = plan_shards(chunks.spans, chunks.locations, _capacities(self.client, chunks))
        runs = sorted((run.start, number) for number, each in enumerate(plan) for run in each.runs)
        self._run_starts, self._run_shards = np.array(runs).T
        try:
            sent, submit = loading.send_pickled(shard_spec), self._tasks.submit
            self.futures = [
                submit(build_shard, sent, *chunks.parts(loading, *runs), runs, worker=worker)
                for worker, runs in plan
            ]
            loading.release()
            with explain_lost_workers():
                self._await_building()
                self.checksums = self._first_checksums()
        except BaseException:
            self.close()
            raise

    def _await_building(self) -> None:
        with task("Indexing", len(self.futures)) as advance:
            wait_for(self.client, self.futures, advance)
        if errors := [each.exception() for each in self.futures if each.status == "error"]:
            # Of several values that are not finite, the first is named.
            raise min(errors, key=lambda error: getattr(error, "row", np.inf))

    def _first_checksums(self) -> list[int]:
        """Fetch each shard's checksum, by which later tasks notice that its rows have changed."""
        while True:
            locations, watchdog = self.locations(), Watchdog(self.client)
            with TaskGroup(self.client) as tasks:
                sums = map(tasks.pin, locations, repeat(checksum_of), self.futures)
                answers = list(map(tasks.fetch, sums))
                while self.are_at(locations):
                    if not (left := wait(answers, POLL_SECONDS).not_done):
                        return [answer.result() for answer in answers]
                    watchdog.check(len(answers) - len(left))

    def close(self) -> None:
        self._closed = True
        self._tasks.release()

    def check_open(self) -> None:
        if self._closed:
            raise InputError("The index is closed. Build it again.")
        if self.client.status in ("closing", "closed"):
            raise InputError("The index's Dask client is closed. Build the index on a new one.")

    def locations(self) -> list[str]:
        """The worker of each shard. This waits for those that are being built again."""
        self.check_open()
        return locate(self.client, self.futures)

    def are_at(self, locations: Sequence[str]) -> bool:
        self.check_open()
        now = who_has(self.client, self.futures)
        return all(location in workers for location, workers in zip(locations, now, strict=True))

    def containing(self, numbers: range | Integers) -> list[int]:
        """The shards that hold some of these rows."""
        ends = [numbers[0], numbers[-1]] if isinstance(numbers, range) else numbers
        runs = np.searchsorted(self._run_starts, ends, "right") - 1
        runs = np.arange(runs[0], runs[1] + 1) if isinstance(numbers, range) else runs
        return np.unique(self._run_shards[runs]).tolist()


def plan_shards(
    chunks: Sequence[slice], locations: Sequence[str], workers: dict[str, Capacity]
) -> list[ShardPlan]:
    """Plan the shards: few for each worker, with rows in proportion to its threads.

    A chunk stays on the worker that holds it, unless that one has more than its share.
    """
    assigned: dict[str, list[slice]] = {worker: [] for worker in workers}
    spare: list[slice] = []
    for chunk, location in zip(chunks, locations, strict=True):
        assigned.get(location, spare).append(chunk)
    total, threads = _row_count(chunks), sum(each.threads for each in workers.values())
    shares = {worker: -(-total * each.threads // threads) for worker, each in workers.items()}
    for worker, share in shares.items():
        surplus = _row_count(assigned[worker]) - share
        if surplus > _TOLERATED_SHARE * share + _TOLERATED_ROWS:
            spare += _take_last(assigned[worker], surplus)
    for worker in sorted(workers, key=lambda worker: _row_count(assigned[worker]) - shares[worker]):
        assigned[worker] += _take_last(spare, shares[worker] - _row_count(assigned[worker]))
    for runs in assigned.values():
        runs.sort(key=lambda run: run.start)
    return [
        ShardPlan(worker, _coalesced(_take_last(runs, span.stop - span.start)))
        for worker, runs in assigned.items()
        for span in spans(_row_count(runs), workers[worker].shard_rows)
    ]


def _capacities(client: Client, chunks: Chunks) -> dict[str, Capacity]:
    row_bytes, capacities = chunks.width * chunks.dtype.itemsize, {}
    watchdog = Watchdog(client)
    while not (workers := workers_of(client)):
        watchdog.sleep()
    for address, worker in workers.items():
        room = min(_LARGEST_SHARD, (worker["memory_limit"] or np.inf) / _SHARDS_IN_MEMORY)
        capacities[address] = Capacity(worker["nthreads"], max(1, int(room // row_bytes)))
    return capacities


def _row_count(runs: Sequence[slice]) -> int:
    return sum(run.stop - run.start for run in runs)


def _take_last(runs: list[slice], count: int) -> list[slice]:
    """Remove and return the last `count` rows, or all of them if there are fewer."""
    taken = []
    while runs and count > 0:
        run = runs.pop()
        if run.stop - run.start > count:
            runs.append(slice(run.start, run.stop - count))
            run = slice(run.stop - count, run.stop)
        taken.append(run)
        count -= run.stop - run.start
    return taken[::-1]


def _coalesced(runs: list[slice]) -> list[slice]:
    joined = runs[:1]
    for run in runs[1:]:
        joined.append(slice(joined.pop().start, run.stop) if joined[-1].stop == run.start else run)
    return joined
