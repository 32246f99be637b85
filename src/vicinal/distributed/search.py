"""Answering queries on a cluster: batches go out, and answers come back in order.

The workers form rings, and a batch has one group of queries for each position in a ring. Each group
starts at its own position and goes round, so every worker is always busy. A group carries its k-th
distances along, as thresholds that let later shards skip rows. A ring is short however many workers
there are. Several rings search side by side, and their answers merge in a tree.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from itertools import cycle

from distributed import Future

from vicinal.base.arrays import Array
from vicinal.base.errors import InputError
from vicinal.base.progress import Advance, task
from vicinal.base.threads import spans
from vicinal.distributed.queries import QueryLoader, RemoteRows, ShardRows, local_loader
from vicinal.distributed.shards import Shards
from vicinal.distributed.tasks import POLL_SECONDS, TaskGroup, Watchdog, explain_lost_workers
from vicinal.distributed.worker import merge_results, search_shard
from vicinal.search.segments.shard import Collect, Request, ShardedSearch

_LONGEST_RING = 8
_LEAST_GROUP = 1024  # queries. For fewer, thresholds save less than the added tasks cost.
_LARGEST_GROUP, _GROUP_VALUES = 1 << 18, 1 << 23
_BATCHES_AHEAD = 2
_MOST_ATTEMPTS = 4
_MERGED_AT_ONCE = 8


class ClusterSearch(ShardedSearch):
    """The backend of a distributed index."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards

    def rows(self) -> ShardRows:
        return ShardRows(self._shards)

    def _search(self, source: Array | RemoteRows, request: Request, collect: Collect) -> None:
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


@dataclass
class _Pipeline:
    """Keeps a few batches running on the workers, and submits them again if a shard moves."""

    shards: Shards
    loader: QueryLoader
    request: Request
    advance: Advance
    answered: int = 0  # progress counts pairs of a query and a shard
    reported: int = 0

    def answer(self, batches: list[list[slice]], locations: list[str], collect: Collect) -> None:
        left, attempts = deque(batches), 1
        while True:
            before = len(left)
            if self._attempt(left, locations, collect):
                return
            attempts = 1 + (attempts if len(left) == before else 1)
            if attempts > _MOST_ATTEMPTS:
                raise InputError(
                    f"Workers were lost {_MOST_ATTEMPTS} times during the same queries, perhaps "
                    "for lack of memory. Look at their logs, and give them more memory, or lower "
                    "k or the radius."
                )
            locations = self.shards.locations()

    def _attempt(self, left: deque[list[slice]], locations: list[str], collect: Collect) -> bool:
        """Answer batches and remove them, until none is left or a shard has moved."""
        running = deque[_Batch]()
        try:
            while left:
                while len(running) < min(_BATCHES_AHEAD, len(left)):
                    running.append(_Batch(self.shards.client))
                    running[-1].start(self, left[len(running) - 1], locations)
                watchdog = Watchdog(self.shards.client)
                while wait(running[0].answers, POLL_SECONDS).not_done:
                    if not self.shards.are_at(locations):
                        return False
                    self._report_progress(sum(batch.searched() for batch in running))
                    watchdog.check(self.reported)
                for group, answer in zip(left.popleft(), running[0].answers, strict=True):
                    collect(group, answer.result())
                    self.answered += (group.stop - group.start) * len(locations)
                running.popleft().release()
                self._report_progress(0)
        finally:
            for batch in running:
                batch.release()
        return True

    def _report_progress(self, under_way: int) -> None:
        done = max(self.reported, self.answered + under_way)
        self.advance(done - self.reported)
        self.reported = done


class _Batch(TaskGroup):
    """The tasks that answer one batch. Each group's answer is fetched as soon as it is ready."""

    def start(self, pipeline: _Pipeline, groups: list[slice], locations: Sequence[str]) -> None:
        self._steps: dict[Future, int] = {}  # each search that is not done, and its queries
        self._searched = 0
        ends = self._submit_searches(pipeline, groups, locations)
        self._ends = [self._submit_merges(parts, pipeline.request) for parts in ends]
        self.answers = list(map(self.fetch, self._ends))

    def _submit_searches(
        self, pipeline: _Pipeline, groups: list[slice], locations: Sequence[str]
    ) -> list[list[tuple[Future, str]]]:
        """Return each group's last task in each ring, with its worker."""
        shards, by_worker = pipeline.shards, defaultdict(list)
        for i, worker in enumerate(locations):
            by_worker[worker].append((shards.futures[i], shards.checksums[i]))
        workers = list(by_worker)
        rings = [workers[span] for span in spans(len(workers), len(groups))]
        starts = zip(groups, cycle(rings[0]))
        queries = [pipeline.loader(self, locations, group, worker) for group, worker in starts]
        requests = [self.send(pipeline.request.for_queries(group)) for group in groups]
        ends: list[dict[int, tuple[Future, str]]] = [{} for _ in groups]
        left = [len(locations)] * len(groups)
        for ring, number, worker in _visits(rings, len(groups)):
            group, end = groups[number], ends[number]
            for shard in by_worker[worker]:
                left[number] -= 1
                is_last = len(rings) == 1 and not left[number]
                given = queries[number], requests[number], end[ring][0] if ring in end else None
                step = self.pin(worker, search_shard, *shard, *given, is_last, priority=0)
                end[ring], self._steps[step] = (step, worker), group.stop - group.start
        return [list(end.values()) for end in ends]

    def _submit_merges(self, parts: list[tuple[Future, str]], request: Request) -> Future:
        """Merge the rings' answers for one group, in a tree."""
        while len(parts) > 1:
            options = request.k, request.by_index, len(parts) <= _MERGED_AT_ONCE
            sets = [zip(*parts[span], strict=True) for span in spans(len(parts), _MERGED_AT_ONCE)]
            parts = [
                (self.relay(workers[0], merge_results, list(futures), *options), workers[0])
                for futures, workers in sets
            ]
        return parts[0][0]

    def searched(self) -> int:
        """Count the pairs of a query and a shard that are done, and forget their tasks."""
        self._searched += sum(self._steps.pop(step) for step in list(self._steps) if step.done())
        return self._searched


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
