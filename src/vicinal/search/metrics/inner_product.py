"""The exact search by inner product: a scan, until the queries would repay the rows' codes."""

from collections.abc import Hashable
from math import log
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers, round_up
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.threads import ForkSafeLock, gather, in_threads, run, spans, threads_worth_using
from vicinal.kernels.inner_product import LARGEST_VALUE, NO_NORM, scan_products
from vicinal.kernels.neighborhoods import Neighborhoods, in_query_order, sort_lists
from vicinal.kernels.row_filter import RowFilter
from vicinal.kernels.rows import MAX_WIDTH, Rows, as_array, as_rows, read_rows
from vicinal.kernels.screen.inner_product import (
    LENGTH,
    ProductCodes,
    measure_rows,
    new_codes,
    new_product_work,
    pack_blocks,
    screen_products,
)
from vicinal.kernels.screen.tile import QUERIES
from vicinal.kernels.target import chosen_target
from vicinal.kernels.topk import grouped_list, merge_shares, new_heaps, new_list, write_heaps
from vicinal.search.backend import Route, current_pair_limit
from vicinal.search.exact.searcher import NEVER_STOP, HostSearcher, Scratch, pilot_rows
from vicinal.search.plan import Plan
from vicinal.search.validation import readable, stored_copy

_CENTER_ROWS = 63
_PIECE_VALUES = 1 << 20
_TASK_NEIGHBORS = 1 << 18
_LEAST_TASK = 16  # threads share the rows of fewer queries, and so read them only once
_FIRST_GUESS = 1024  # of the rows within a radius
_SHORT = 3e-4  # seconds


class _Searcher(HostSearcher):
    """With no codes, it measures every pair."""

    task_size = 256

    def __init__(self, rows: Rows, codes: ProductCodes | None = None) -> None:
        self.rows, self.codes = rows, codes
        self.route = "screen" if codes else "pairwise"

    @property
    def layout(self) -> Hashable:
        return "inner_product", self.rows.width

    def seconds(self, queries: int, k: int) -> float:
        return _seconds(self.rows, queries, k, self.codes is not None)

    def new_work(self, queries: int, k: int) -> Any:
        return new_product_work(self.rows.width, queries)

    def run(self, work: Any, queries: Rows, members: Integers, *rest: Any) -> bool:
        if self.codes:
            screen_products(self.rows, self.codes, work, queries, members, *rest[1:])
        else:
            scan_products(self.rows, work.points, work.hits, queries, members, *rest[1:])
        return True


class InnerProductSearch:
    """The backend whose distance is the negative product.

    Without `copy` it reads the matrix in place if it can.
    """

    def __init__(self, matrix: Array, plan: Plan, copy: bool = True) -> None:
        store = stored_copy if copy else readable
        self._rows = _moderate_rows(store(matrix, "X", plan.threads, None, 0), "X")
        self._plan, self._searcher = plan, _Searcher(self._rows)
        self._forgone = np.inf if plan.forced == "screen" else 0.0  # seconds that codes would save
        self._lock = ForkSafeLock()

    @property
    def route(self) -> Route:
        return self._searcher.route

    def rows(self) -> Array:
        return as_array(self._rows)

    def warm(self) -> None:
        """Build the codes now, if the rows can have any."""
        if self._rows.width <= MAX_WIDTH and self._plan.forced not in ("scan", "pairwise"):
            with self._lock.for_this_process():
                if not self._searcher.codes:
                    with task("Indexing", None):
                        codes = _built_codes(self._rows, self._plan.threads)
                    self._searcher = _Searcher(self._rows, codes)

    def nearest(self, queries: Array, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        """Places that no permitted row fills get NO_ROW."""
        points, searcher, seconds = self._prepared(queries, k)
        members, homes = searcher.arrange(points, 1)
        answers = np.empty((points.size, k)), integers(points.size, k)
        if seconds < _SHORT and 0 < points.size <= searcher.task_size:
            searcher.answer(points, members, homes, row_filter, answers, NEVER_STOP)
            return answers
        threads, scratch = threads_worth_using(self._plan.threads, seconds), Scratch()
        tasks = _tasks(points.size, k, threads)
        shares = max(1, threads // max(1, len(tasks)))

        def work(span: slice, stop: Array) -> None:
            own = members[span]
            if shares == 1:
                searcher.answer(points, own, homes, row_filter, answers, stop, scratch)
                return
            keys, ids = np.empty((shares, len(own), k)), integers(shares, len(own), k)

            def search(share: int) -> None:
                found = new_heaps(len(own), k, row_filter.for_queries(span))
                searcher.search(
                    points, own, homes, found._replace(share=share, shares=shares), stop
                )
                write_heaps(found, members[: len(own)], keys[share], ids[share])

            list(in_threads(search, range(shares), shares, seconds / len(tasks), stop))
            merge_shares(keys, ids, integers(shares), own, *answers)

        with task("Searching", points.size) as advance:
            gather(work, tasks, threads, seconds, advance)
        return answers

    def within(
        self, queries: Array, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        points, searcher, seconds = self._prepared(queries, 1)
        members, homes = searcher.arrange(points, 1)
        threads, pair_limit = threads_worth_using(self._plan.threads, seconds), current_pair_limit()

        def work(span: slice, stop: Array) -> tuple[Integers, Neighborhoods]:
            own, limits = members[span], np.array(radii[span])

            def search(room: int) -> Any:
                found = new_list(limits, NO_NORM, row_filter.for_queries(span), max(1, room))
                searcher.search(points, own, homes, found, stop)
                return found

            room = len(own) * min(self._rows.size, _FIRST_GUESS)
            found = search(min(room, pair_limit.left // threads))
            pair_limit.spend(listed := int(found.counts[0]))
            part = Neighborhoods(
                *grouped_list(search(listed) if listed > len(found.pairs.ids) else found)
            )
            sort_lists(part, by_index)
            return own, part

        with task("Searching", points.size) as advance:
            parts = gather(work, _tasks(points.size, 1, threads), threads, seconds, advance)
        return in_query_order(points.size, parts)

    def _prepared(self, queries: Array, k: int) -> tuple[Rows, _Searcher, float]:
        """The checked queries, their searcher, and about how long it will take."""
        rows, points = self._rows, _moderate_rows(readable(queries, "Q", 1, None, 0), "Q")
        if not self._searcher.codes:
            scanning, screening = (_seconds(rows, points.size, k, each) for each in (False, True))
            self._forgone += max(0.0, scanning - screening)
            if self._forgone > _build_seconds(rows):
                self.warm()
        searcher = self._searcher
        return points, searcher, searcher.seconds(points.size, k)


def _moderate_rows(array: Array, name: str) -> Rows:
    if array.itemsize == 8 and max(array.max(initial=0), -array.min(initial=0)) > LARGEST_VALUE:
        raise InputError(
            f"{name} has values above {LARGEST_VALUE:g} in size, whose inner products could "
            "overflow. Scale them down."
        )
    return as_rows(array)


def _tasks(queries: int, k: int, threads: int) -> list[slice]:
    """As many for each thread, so that none is left to finish alone."""
    fewest = -(-queries // max(1, min(_Searcher.task_size, _TASK_NEIGHBORS // k)))
    count = max(1, fewest, min(round_up(fewest, threads), queries // _LEAST_TASK))
    return spans(queries, -(-queries // count))


def _seconds(rows: Rows, queries: int, k: int, screened: bool) -> float:
    """A rough time on one core. A call reads the rows or their codes from memory once."""
    a_pair, taken = 2 + 0.05 * rows.width, k * (1 + log(1 + rows.size / k))
    if not screened:
        return 1e-9 * ((queries + 1) * rows.size * a_pair + queries * taken * 20)
    a_row = 0.02 + 0.16 * rows.width / chosen_target().register
    screening = (round_up(queries, QUERIES) + QUERIES) * rows.size * a_row
    return 1e-9 * (screening + queries * min(2 * taken, rows.size) * (20 + a_pair))


def _build_seconds(rows: Rows) -> float:
    return 2e-4 + 1e-9 * rows.size * (30 + 0.6 * rows.width)


def _built_codes(rows: Rows, threads: int) -> ProductCodes:
    # Any center gives the same answers. A median is not led astray by outliers.
    sample = read_rows(rows, pilot_rows(min(_CENTER_ROWS, rows.size), rows.size))
    center = np.sort(sample, axis=0)[len(sample) // 2].copy()
    (lengths, peaks), seconds = np.empty((2, rows.size)), _build_seconds(rows) / 2

    def measure(span: slice) -> None:
        measure_rows(rows, span.start, center, np.empty(len(center)), lengths[span], peaks[span])

    def pack(span: slice) -> None:
        blocks, work = np.arange(span.start, span.stop), new_product_work(rows.width, 1)
        pack_blocks(rows, lengths, peaks, codes, blocks, work)

    run(measure, spans(rows.size, _PIECE_VALUES // rows.width), threads, seconds)
    codes = new_codes(center, _longest_first(lengths), rows.width)
    pieces = spans(len(codes.blocks), _PIECE_VALUES // (codes.block_size * rows.width))
    run(pack, pieces, threads, seconds)
    codes.blocks[::-1, LENGTH] = np.maximum.accumulate(codes.blocks[::-1, LENGTH])
    return codes


def _longest_first(lengths: Floats) -> Integers:
    """Only roughly so, since keys of 16 bits are sorted in linear time."""
    ranks = lengths.max().view(np.int64) - lengths.view(np.int64)
    ranks >>= max(0, int(ranks.max()).bit_length() - 16)
    return np.argsort(ranks.astype(np.uint16), kind="stable")
