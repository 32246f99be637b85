"""Answering queries on a cluster: batches go out, and answers come back in order.

The workers form rings, and a batch has one group of queries for each position in a ring. Each group
starts at its own position and goes round, so every worker is always busy. A group carries its k-th
distances along, as thresholds that let later shards skip rows. A ring is short however many workers
there are. Several rings search side by side, and their answers merge in a tree.

Every task that reads a shard is pinned to its worker. Dask would otherwise move it to an idle one,
which would copy the shard and index it again.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from typing import Any

import numpy as np
from distributed import Future

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.errors import InputError
from vicinal.base.progress import Advance, task
from vicinal.base.threads import spans
from vicinal.distributed.queries import QueryLoader, RemoteRows, ShardRows, local_loader
from vicinal.distributed.shards import Shards
from vicinal.distributed.tasks import POLL_SECONDS, TaskGroup, Watchdog, explain_lost_workers
from vicinal.distributed.worker import Request, merge_results, search_shard
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.kernels.row_filter import RowFilter

Queries = Array | RemoteRows
Collect = Callable[..., None]  # receives a group's slice of the queries, and its answer

_LONGEST_RING = 8
_LEAST_GROUP = 1024  # queries. For fewer, thresholds save less than the added tasks cost.
_LARGEST_GROUP, _GROUP_VALUES = 1 << 18, 1 << 23
_BATCHES_AHEAD = 2
_MOST_ATTEMPTS = 4
_MERGED_AT_ONCE = 8


class ClusterSearch:
    """The backend of a distributed index."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards

    def rows(self) -> ShardRows:
        return ShardRows(self._shards)

    def nearest(self, queries: Queries, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        distances, ids = np.empty((len(queries), k)), integers(len(queries), k)

        def collect(group: slice, table: tuple[Floats, Integers]) -> None:
            distances[group], ids[group] = table

        self._search(queries, Request(row_filter, k), collect)
        return distances, ids

    def within(
        self, queries: Queries, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        offsets, distances, ids = np.zeros(len(queries) + 1, np.int64), [np.empty(0)], [integers(0)]

        def collect(group: slice, lists: Neighborhoods) -> None:
            offsets[group.start : group.stop + 1] = offsets[group.start] + lists.offsets
            distances.append(lists.distances)
            ids.append(lists.indices)

        self._search(queries, Request(row_filter, radii=radii, by_index=by_index), collect)
        return Neighborhoods(offsets, np.concatenate(distances), np.concatenate(ids))

    def _search(self, source: Queries, request: Request, collect: Collect) -> None:
        """Cut the queries into batches of groups, and pass each group's answer on, in order."""
        shards, count = self._shards, len(source)
        locations = shards.locations()
        if not count:
            return
        # Radii need no thresholds, and a metric that measures every pair cannot use them.
        uses_rings = request.k is not None and shards.shard_spec.space is not None
        longest = min(_LONGEST_RING, len(set(locations))) if uses_rings else 1
        ring_size = max(1, min(longest, count // _LEAST_GROUP))
        most = min(_LARGEST_GROUP, _GROUP_VALUES // max(shards.shape[1], 4 * (request.k or 8)))
        batches = [_split(batch, ring_size) for batch in spans(count, ring_size * max(1, most))]
        visits = count * len(locations)
        with TaskGroup(shards.client) as tasks, task("Searching", visits) as advance:
            if isinstance(source, RemoteRows):
                loader = source.loader(tasks)
            else:
                loader = local_loader(source, shards.shard_spec)
            with explain_lost_workers():
                _Pipeline(shards, loader, request, advance).answer(batches, locations, collect)


class _Pipeline:
    """Keeps a few batches running on the workers, and reports their progress.

    If a shard moves, as when its worker dies, the running batches are submitted again.
    """

    def __init__(
        self, shards: Shards, loader: QueryLoader, request: Request, advance: Advance
    ) -> None:
        self._shards, self._loader, self._request = shards, loader, request
        self._advance, self._reported, self._answered = advance, 0, 0

    def answer(self, batches: list[list[slice]], locations: list[str], collect: Collect) -> None:
        left, attempts = deque(batches), 1
        while left:
            before = len(left)
            if not self._attempt(left, locations, collect):
                attempts = 1 + (attempts if len(left) == before else 1)
                if attempts > _MOST_ATTEMPTS:
                    raise InputError(
                        f"Workers were lost {_MOST_ATTEMPTS} times during the same queries, "
                        "perhaps for lack of memory. Look at their logs, and give them more "
                        "memory, or lower k or the radius."
                    )
                locations = self._shards.locations()

    def _attempt(self, left: deque[list[slice]], locations: list[str], collect: Collect) -> bool:
        """Answer batches and remove them, until none is left or a shard has moved."""
        shards, task_groups, running = self._shards, deque[TaskGroup](), deque[_Batch]()
        try:
            while left:
                while len(running) < min(_BATCHES_AHEAD, len(left)):
                    task_groups.append(TaskGroup(shards.client))
                    asked = self._loader, left[len(running)], self._request
                    running.append(_Batch(task_groups[-1], shards, locations, *asked))
                watchdog = Watchdog(shards.client)
                while not running[0].is_answered(POLL_SECONDS):
                    if not shards.are_at(locations):
                        return False
                    self._report_progress(sum(batch.searched() for batch in running))
                    watchdog.check(self._reported)
                for group, answer in running.popleft().answers():
                    collect(group, answer)
                    self._answered += (group.stop - group.start) * len(locations)
                task_groups.popleft().release()
                left.popleft()
                self._report_progress(0)
        finally:
            for tasks in task_groups:
                tasks.release()
        return True

    def _report_progress(self, under_way: int) -> None:
        done = max(self._reported, self._answered + under_way)
        self._advance(done - self._reported)
        self._reported = done


class _Batch:
    """The tasks that answer one batch. Each group's answer is fetched as soon as it is ready."""

    def __init__(
        self,
        tasks: TaskGroup,
        shards: Shards,
        locations: Sequence[str],
        loader: QueryLoader,
        groups: list[slice],
        request: Request,
    ) -> None:
        self._tasks, self._groups, self._request = tasks, groups, request
        self._steps: list[tuple[Future, int]] = []
        self._searched = 0
        ends = self._submit_searches(shards, locations, loader)
        self._ends = list(map(self._submit_merges, ends))
        self._answers = [tasks.fetch(end) for end in self._ends]

    def _submit_searches(
        self, shards: Shards, locations: Sequence[str], loader: QueryLoader
    ) -> list[list[tuple[Future, str]]]:
        """Submit the searches. Return each group's last task in each ring, with its worker."""
        tasks, groups, request = self._tasks, self._groups, self._request
        by_worker: dict[str, list[tuple[Future, int]]] = {}
        for i, worker in enumerate(locations):
            by_worker.setdefault(worker, []).append((shards.futures[i], shards.checksums[i]))
        workers = list(by_worker)
        rings = [workers[span] for span in spans(len(workers), len(groups))]
        first = rings[0]
        queries = [
            loader(tasks, locations, each, first[i % len(first)]) for i, each in enumerate(groups)
        ]
        requests = [tasks.send(request.for_queries(group)) for group in groups]
        ends: list[dict[int, tuple[Future, str]]] = [{} for _ in groups]
        left = [len(locations)] * len(groups)
        for ring, number, worker in _visits(rings, len(groups)):
            group, end = groups[number], ends[number]
            for shard in by_worker[worker]:
                left[number] -= 1
                is_last = len(rings) == 1 and not left[number]
                given = queries[number], requests[number], end[ring][0] if ring in end else None
                step = tasks.submit(
                    search_shard, *shard, *given, is_last, worker=worker, pinned=True
                )
                end[ring] = step, worker
                self._steps.append((step, group.stop - group.start))
        return [list(end.values()) for end in ends]

    def _submit_merges(self, parts: list[tuple[Future, str]]) -> Future:
        """Merge the rings' answers for one group, in a tree."""
        while len(parts) > 1:
            is_last = len(parts) <= _MERGED_AT_ONCE
            sets = [parts[span] for span in spans(len(parts), _MERGED_AT_ONCE)]
            parts = [self._submit_merge(each, is_last) for each in sets]
        return parts[0][0]

    def _submit_merge(self, parts: list[tuple[Future, str]], is_last: bool) -> tuple[Future, str]:
        futures, worker = [future for future, _ in parts], parts[0][1]
        arguments = futures, self._request.k, self._request.by_index, is_last
        return self._tasks.submit(merge_results, *arguments, worker=worker, urgent=True), worker

    def searched(self) -> int:
        """Count the pairs of a query and a shard that are done, and forget their tasks."""
        steps, self._steps = self._steps, []
        for step, size in steps:
            if step.done():
                self._searched += size
            else:
                self._steps.append((step, size))
        return self._searched

    def is_answered(self, seconds: float) -> bool:
        return not wait(self._answers, seconds).not_done

    def answers(self) -> list[tuple[slice, Any]]:
        """Return each group with its answer, or raise the error of the first that failed."""
        return [(g, answer.result()) for g, answer in zip(self._groups, self._answers, strict=True)]


def _split(batch: slice, ring_size: int) -> list[slice]:
    size = batch.stop - batch.start
    groups = spans(size, -(-size // ring_size))
    return [slice(batch.start + group.start, batch.start + group.stop) for group in groups]


def _visits(rings: list[list[str]], ring_size: int) -> Iterator[tuple[int, int, str]]:
    """Yield a ring's number, a group's number and the worker it visits, in order of time.

    In a ring with fewer workers than there are groups, some groups sit out each step.
    """
    for step in range(ring_size):
        for number, ring in enumerate(rings):
            for position, worker in enumerate(ring):
                yield number, (position - step) % ring_size, worker
