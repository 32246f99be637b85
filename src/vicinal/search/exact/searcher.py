"""The searchers of dense rows: their interface, the scan, and the sharing of work by threads."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers, round_up
from vicinal.base.progress import Advance
from vicinal.base.threads import gather, in_threads, spans, threads_worth_using
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.kernels.rows import Norm, Rows, some_rows
from vicinal.kernels.scan.block import LANES
from vicinal.kernels.scan.scan import new_scan_workspace, scan_rows
from vicinal.kernels.topk import NO_ANSWERS, Collector, merge_shares, new_heaps, write_heaps
from vicinal.search.exact.costs import scan_seconds, worst_seconds
from vicinal.search.exact.stored import QueryBlock

Result = TypeVar("Result")
Route = Literal["scan", "screen", "projected", "device", "pairwise", "streamed", "ivf", "quantized"]

UNSORTED = 16  # so few queries are not worth sorting by their leaves
NEVER_STOP = np.zeros(1, bool)
_AS_THEY_COME = [(np.arange(count), np.full(count, -1)) for count in range(UNSORTED + 1)]
_TASK_NEIGHBORS = 1 << 18
_MOST_KEPT = 4
_SECONDS_WORTH_A_PILOT = 0.03
_PILOT_ROWS, _PILOT_QUERIES, _USUALLY_VERIFIED = 128, 16, 4


class Searcher(ABC):
    """A way to search, which offers a collector at least the rows that belong in each answer."""

    route: Route
    task_size: int  # the most queries in one call of `search`
    least_task = 1  # and the fewest that are worth a call
    rows_per_neighbor = 1  # the rows that a query holds for each of its k, while it is searched
    lists_by_index = False  # whether a search by radius offers the rows in their order
    nbytes = 0  # the host's memory that it holds

    def seconds(self, queries: int, k: int) -> float:
        """A rough guess at the time of a search on one core."""
        return 1e-4 * queries

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        """Return a good order for the queries, and in that order each one's home leaf or -1."""
        if queries.size <= UNSORTED:
            return _AS_THEY_COME[queries.size]
        return np.arange(queries.size), np.full(queries.size, -1)

    @abstractmethod
    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Collector, stop: Array
    ) -> None:
        """Search for the queries `members`, until done or until `stop[0]` is set."""


def pilot_rows(count: int, size: int) -> Integers:
    """Sample rows by steps of the golden ratio, which match no period in the data."""
    return (np.arange(count) * 0.6180339887 % 1 * size).astype(np.int64)


def in_tasks(
    searcher: Searcher,
    block: QueryBlock,
    work: Callable[[Integers, Integers, Array], Result],
    neighbors: int,
    threads: int,
    seconds: float,
    advance: Advance,
) -> list[Result]:
    """Share out the queries that are not extreme. `work` gets members, homes and stop."""
    order, homes = searcher.arrange(block.scaled, threads)
    if np.count_nonzero(block.extreme):
        order, homes = order[~block.extreme[order]], homes[~block.extreme[order]]
    size = max(1, min(searcher.task_size, _TASK_NEIGHBORS // neighbors))
    # As many tasks for each thread, so that none is left to finish alone.
    fewest = -(-len(order) // size)
    count = round_up(fewest, threads_worth_using(threads, seconds))
    count = max(fewest, min(count, len(order) // searcher.least_task))
    tasks = spans(len(order), -(-len(order) // max(1, count)))
    return gather(
        lambda span, stop: work(order[span], homes[span], stop), tasks, threads, seconds, advance
    )


class Scratch(threading.local):
    """Each thread's latest working memory. Allocating it can take longer than a short search."""

    def __init__(self, most_bytes: float = math.inf) -> None:
        self.kept: dict[Hashable, tuple[Any, Collector]] = {}
        self._most_bytes = most_bytes

    def keep(self, key: Hashable, memory: tuple[Any, Collector]) -> bool:
        """Keep this memory if it fits, and say whether it does. The oldest is dropped for it."""
        if bytes_in(memory) > self._most_bytes:
            return False
        self.kept[key] = memory
        while len(self.kept) > _MOST_KEPT or bytes_in(tuple(self.kept.values())) > self._most_bytes:
            del self.kept[next(iter(self.kept))]
        return True


def bytes_in(parts: tuple[Any, ...]) -> int:
    return sum(
        bytes_in(part) if isinstance(part, tuple) else getattr(part, "nbytes", 0) for part in parts
    )


_LASTING, NOTHING_KEPT = Scratch(2e6), Scratch(0)


class HostSearcher(Searcher):
    """A searcher that is a single kernel on the CPU. It can search just a `share` of the rows."""

    lasting = _LASTING  # the working memory that outlasts a search
    layout: Hashable  # searchers with the same one can use the same working memory

    @abstractmethod
    def new_work(self, queries: int, k: int) -> Any: ...

    @abstractmethod
    def run(self, work: Any, queries: Rows, members: Integers, *rest: Any) -> bool: ...

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Collector, stop: Array
    ) -> None:
        work, _ = self._memory(len(members), found.k, NOTHING_KEPT)
        self.run(work, queries, members, homes, found, NO_ANSWERS, stop)

    def answer(
        self,
        queries: Rows,
        members: Integers,
        homes: Integers,
        row_filter: RowFilter,
        answers: tuple[Floats, Integers],
        stop: Array,
        scratch: Scratch = NOTHING_KEPT,
    ) -> bool:
        """Write the members' nearest keys and ids. Say whether no query or key is extreme.

        `scratch` takes the working memory that is too large to outlast the search.
        """
        work, found = self._memory(len(members), answers[1].shape[1], scratch)
        if row_filter is not EVERY_ROW:
            found = found._replace(row_filter=row_filter.for_queries(members))
        return self.run(work, queries, members, homes, found, answers, stop)

    def _memory(self, queries: int, k: int, scratch: Scratch) -> tuple[Any, Collector]:
        key = _, room, _ = self.layout, queries if queries < LANES else round_up(queries, LANES), k
        if not (memory := self.lasting.kept.get(key) or scratch.kept.get(key)):
            memory = self.new_work(room, k), new_heaps(room, k, EVERY_ROW)
            if not self.lasting.keep(key, memory):
                scratch.keep(key, memory)
        return memory


class Scan(HostSearcher):
    """The searcher that needs no build."""

    route = "scan"
    lists_by_index = True

    def __init__(self, rows: Rows, norm: Norm) -> None:
        self.rows, self.norm = rows, norm
        self.task_size = 256 if rows.width > 64 else 1024
        self.least_task = 4 * LANES if rows.size > 10_000 else LANES // 2
        self.layout = rows.size, rows.width, norm

    def seconds(self, queries: int, k: int) -> float:
        worst = worst_seconds(self.rows, self.norm, queries)
        excess = worst * self._share_verified if worst > _SECONDS_WORTH_A_PILOT else 0
        return scan_seconds(self.rows, self.norm, queries, k) + excess

    @cached_property
    def _share_verified(self) -> float:
        """The share of pairs verified in vain, which ties, far clusters and loose bounds raise."""
        sample = some_rows(self.rows, pilot_rows(min(_PILOT_ROWS, self.rows.size), self.rows.size))
        places = np.arange(sample.size)
        members = places[:_PILOT_QUERIES]
        work = new_scan_workspace(sample.size, sample.width, self.norm, len(members), 1)
        found = new_heaps(len(members), 1, RowFilter(groups=places, excluded=members))
        scan_rows(sample, self.norm, work, sample, members, members, found, NO_ANSWERS, NEVER_STOP)
        return max(0.0, work.block.verified[0] / len(members) - _USUALLY_VERIFIED) / sample.size

    def new_work(self, queries: int, k: int) -> Any:
        return new_scan_workspace(self.rows.size, self.rows.width, self.norm, queries, k)

    def run(self, work: Any, queries: Rows, members: Integers, *rest: Any) -> bool:
        return scan_rows(self.rows, self.norm, work, queries, members, *rest)


def fill_nearest(
    searcher: Searcher,
    block: QueryBlock,
    answers: tuple[Floats, Integers],
    threads: int,
    seconds: float,
    advance: Advance,
    radii: Floats | None = None,
) -> bool:
    """Write the nearest keys and ids within any search `radii`. Say if surely no key is extreme."""
    count, k = answers[1].shape
    tasks, scratch = max(1, count // searcher.least_task), Scratch()
    # Threads that would have no queries of their own take shares of the rows.
    on_host = searcher if isinstance(searcher, HostSearcher) else None
    shares = max(1, threads_worth_using(threads, seconds) // tasks) if on_host else 1

    def work(members: Integers, homes: Integers, stop: Array) -> bool:
        if on_host and shares == 1 and radii is None:
            return on_host.answer(
                block.scaled, members, homes, block.row_filter, answers, stop, scratch
            )
        shape, everyone = (shares, len(members), k), np.arange(len(members))
        own_keys, own_ids = np.empty(shape), integers(*shape)

        def search(share: int) -> None:
            found = new_heaps(len(members), k, block.row_filter.for_queries(members))
            found = found._replace(share=share, shares=shares)
            if radii is not None:
                found.radii[: len(members)] = radii[members]
            searcher.search(block.scaled, members, homes, found, stop)
            write_heaps(found, everyone, own_keys[share], own_ids[share])

        list(in_threads(search, range(shares), shares, seconds / tasks, stop))
        merge_shares(own_keys, own_ids, integers(shares), members, *answers)
        return False

    held = k * searcher.rows_per_neighbor
    return all(in_tasks(searcher, block, work, held, threads, seconds, advance))
