"""Exact search under a Minkowski distance: queries go out in tasks, and answers come back."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from vicinal.search.arrays import Array, Floats, Integers
from vicinal.search.collect import new_heaps, write_heaps
from vicinal.search.extremes import TINY_KEY, doubtful_pairs, rank_all, rescale, scaled
from vicinal.search.keys import distances_from, norm_for
from vicinal.search.plan import Planner, scan_seconds
from vicinal.search.rows import Rows, as_array, as_rows
from vicinal.search.scan import Scan
from vicinal.search.screen import Screen
from vicinal.search.threads import in_threads, spans

Result = TypeVar("Result")
Advance = Callable[[int], None]

_TASK_NEIGHBORS = 1 << 18


class Engine:
    """Takes over `array`, which `values.stored_copy` made."""

    def __init__(self, array: Array, power: float, threads: int) -> None:
        self.exponent = rescale(array)
        self.rows, self.norm, self.threads = (
            as_rows(array),
            norm_for(power, array.shape[1]),
            threads,
        )
        self.planner = Planner(self.rows, self.norm, threads)

    def values(self, span: slice) -> Array:
        """Some of the rows as they were given."""
        stored = as_array(self.rows)[span]
        return scaled(stored, -self.exponent)[0] if self.exponent else stored

    def _scaled(self, queries: Array) -> tuple[Rows, Array]:
        """The queries at the rows' scale, and which of them do not fit it."""
        if not self.exponent:
            return as_rows(queries), np.zeros(len(queries), bool)
        fitted, unfit = scaled(queries, self.exponent)
        fitted[unfit] = 0
        return as_rows(fitted), unfit

    def _in_tasks(
        self,
        searcher: Scan | Screen,
        queries: Rows,
        k: int,
        work: Callable[[Integers, Integers, Array], Result],
        advance: Advance,
    ) -> Iterator[Result]:
        order, homes = searcher.arrange(queries, self.threads)
        seconds = scan_seconds(self.rows, self.norm, queries.size)
        shared = -(-queries.size // self.threads) if seconds > 5e-4 else queries.size
        tasks = spans(queries.size, min(searcher.task_size, _TASK_NEIGHBORS // k, shared))
        stop = np.zeros(1, bool)
        results = in_threads(
            lambda span: work(order[span], homes[span], stop), tasks, self.threads, seconds, stop
        )
        for span, result in zip(tasks, results, strict=True):
            advance(span.stop - span.start)
            yield result

    def _may_underflow(self, queries: Rows) -> bool:
        narrow = max(self.rows.itemsize, queries.itemsize) < 8
        return self.norm.power not in (1, np.inf) and not (narrow and self.norm.power <= 2)

    def _distances(self, keys: Floats) -> Floats:
        distances = distances_from(keys, self.norm.power)
        if self.exponent:
            with np.errstate(over="ignore"):
                np.ldexp(distances, -self.exponent, out=distances)
        return distances

    def _rank_all(self, query: Array, own: int) -> tuple[Floats, Integers]:
        distances, ids = rank_all(as_array(self.rows), self.exponent, query, self.norm.power)
        return distances[ids != own], ids[ids != own]

    def nearest(
        self,
        searcher: Scan | Screen,
        queries: Array,
        first_own: int,
        distances: Floats,
        ids: Integers,
        advance: Advance,
    ) -> None:
        """Fill in the answers. Unless `first_own` is -1, the queries are the rows from there on."""
        fitted, extreme = self._scaled(queries)
        k = ids.shape[1]

        def work(members: Integers, homes: Integers, stop: Array) -> None:
            found = new_heaps(len(members), k + (first_own >= 0))
            searcher.search(fitted, members, homes, found, stop)
            write_heaps(found, members, first_own, distances, ids)

        for _ in self._in_tasks(searcher, fitted, k, work, advance):
            pass
        extreme |= distances[:, -1] == np.inf
        if self._may_underflow(fitted):
            owners, ranks = np.nonzero(distances < TINY_KEY)
            rows = as_array(self.rows)
            extreme[owners[doubtful_pairs(rows, as_array(fitted), owners, ids[owners, ranks])]] = (
                True
            )
        self._distances(distances)
        for query in np.flatnonzero(extreme).tolist():
            ranked = self._rank_all(queries[query], first_own + query if first_own >= 0 else -1)
            distances[query], ids[query] = ranked[0][:k], ranked[1][:k]
