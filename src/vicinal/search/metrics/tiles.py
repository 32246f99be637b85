"""The scan that the remaining metrics share: measure a tile of pairs, then keep the nearest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.progress import task
from vicinal.base.threads import gather, spans, thread_count
from vicinal.kernels.compiler import kernel
from vicinal.kernels.simd import bits, load
from vicinal.search.allowance import current_allowance
from vicinal.search.backend import Neighborhoods
from vicinal.search.collect import NO_ROW
from vicinal.search.heaps import comes_after, replace_greatest, sort_heap
from vicinal.search.ordering import in_query_order, sort_lists

Result = TypeVar("Result")

_STRIDE = 16


class Goal(NamedTuple):
    """What some queries need: their k nearest rows, or else all rows within their radii."""

    k: int
    radii: Floats


class TileScan(ABC):
    """A backend that needs only `measure`. A key of NaN marks a pair that is no candidate."""

    tile_queries, tile_rows = 32, 2048  # a tile stays in the second-level cache
    pair_seconds = 1e-9  # a rough cost

    def __init__(self, size: int, n_jobs: int | None) -> None:
        self.size, self.threads = size, thread_count(n_jobs)

    @abstractmethod
    def rows(self) -> Any: ...

    @abstractmethod
    def prepare(self, queries: Any | None, span: slice) -> Any:
        """Check some of the queries, or take some of the rows, in the form that `measure` reads."""

    @abstractmethod
    def measure(self, batch: Any, rows: slice, goal: Goal, keys: Floats) -> None:
        """Fill in a key for each query in the batch and each of these rows."""

    def distances(self, batch: Any, keys: Floats, owners: Integers) -> Floats:
        """The distance of each key, whose query in the batch is `owners`."""
        return keys

    def key_limits(self, batch: Any, radii: Floats) -> Floats:
        """No row within a query's radius has a larger key."""
        return radii

    def nearest(self, queries: Any | None, k: int) -> tuple[Floats, Integers]:
        count = self.size if queries is None else queries.shape[0]
        distances, ids = np.full((count, k), np.inf), np.full((count, k), NO_ROW)

        def work(span: slice, stop: Array) -> None:
            batch, heaps = self.prepare(queries, span), (distances[span], ids[span])
            goal = Goal(k + (queries is None), np.full(len(heaps[0]), np.inf))
            for first, keys in self._tiles(batch, span, queries is None, goal, stop):
                _keep_nearest(keys, first, *heaps)
            _sort_heaps(*heaps)
            distances[span] = self.distances(batch, heaps[0], np.arange(len(heaps[0]))[:, None])

        self._in_tasks(count, work)
        return distances, ids

    def within(self, queries: Any | None, radii: Floats, by_index: bool) -> Neighborhoods:
        allowance = current_allowance()

        def work(span: slice, stop: Array) -> tuple[Integers, Neighborhoods]:
            batch, goal = self.prepare(queries, span), Goal(0, radii[span])
            limits, members = self.key_limits(batch, goal.radii), np.arange(len(goal.radii))
            parts = []
            for first, keys in self._tiles(batch, span, queries is None, goal, stop):
                parts.append(_keys_within(keys, first, limits))
                allowance.spend(len(parts[-1][0]))
            found = _joined(parts, members)
            del parts
            sort_lists(found, by_index)
            owners = found.owners()
            found = found._replace(distances=self.distances(batch, found.distances, owners))
            return members + span.start, found.keeping(found.distances <= goal.radii[owners])

        return in_query_order(len(radii), self._in_tasks(len(radii), work))

    def _tiles(
        self, batch: Any, span: slice, own: bool, goal: Goal, stop: Array
    ) -> Iterator[tuple[int, Floats]]:
        """Each tile's first row and keys. The next tile overwrites them."""
        count = span.stop - span.start
        step = min(self.size, self.tile_rows * max(1, self.tile_queries // count))
        room = np.empty(count * step)
        for first in range(0, self.size, step):
            rows = slice(first, min(first + step, self.size))
            keys = room[: count * (rows.stop - first)].reshape(count, -1)
            self.measure(batch, rows, goal, keys)
            if own and first < span.stop and span.start < rows.stop:
                selves = np.arange(max(first, span.start), min(rows.stop, span.stop))
                keys[selves - span.start, selves - first] = np.nan
            yield first, keys
            if stop[0]:
                return

    def _in_tasks(self, count: int, work: Callable[[slice, Array], Result]) -> list[Result]:
        seconds = count * self.size * self.pair_seconds
        share = -(-count // self.threads) if seconds > 5e-4 else count
        # With few rows, more queries make a tile that is worth the calls.
        most = self.tile_queries * max(1, min(16, self.tile_rows // self.size))
        with task("Searching", count) as advance:
            return gather(work, spans(count, min(most, share)), self.threads, seconds, advance)


def _keys_within(keys: Floats, first: int, limits: Floats) -> tuple[Integers, Floats, Integers]:
    places = np.flatnonzero(keys <= limits[:, None])
    owners, rows = np.divmod(places, keys.shape[1])
    return owners, keys.reshape(-1)[places], rows + first


def _joined(parts: list[tuple[Integers, Floats, Integers]], members: Integers) -> Neighborhoods:
    owners, keys, ids = map(np.concatenate, zip(*parts, strict=True))
    order, offsets = np.argsort(owners, kind="stable"), integers(len(members) + 1)
    offsets[0], offsets[1:] = 0, np.bincount(owners, minlength=len(members)).cumsum()
    return Neighborhoods(offsets, keys[order], ids[order])


@kernel
def _keep_nearest(tile: Floats, first: int, keys: Floats, ids: Integers) -> None:
    width = tile.shape[1]
    for query in range(len(tile)):
        heap_keys, heap_ids = keys[query], ids[query]
        for start in range(0, width, _STRIDE):
            stop = min(start + _STRIDE, width)
            if stop - start == _STRIDE:
                near = load(tile, query * width + start, _STRIDE) <= heap_keys[0]
                if not bits(near):
                    continue
            for at in range(start, stop):
                if comes_after(heap_keys[0], heap_ids[0], tile[query, at], first + at):
                    replace_greatest(heap_keys, heap_ids, tile[query, at], first + at)


@kernel
def _sort_heaps(keys: Floats, ids: Integers) -> None:
    for query in range(len(keys)):
        sort_heap(keys[query], ids[query])
