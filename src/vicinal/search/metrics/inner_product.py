"""The exact search by inner product: a scan, until the queries would repay the rows' codes."""

from collections.abc import Mapping
from math import log
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, column_medians, integers, round_up
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.threads import ForkSafeLock, run, spans
from vicinal.kernels.inner_product import LARGEST_VALUE, NO_NORM, scan_products
from vicinal.kernels.neighborhoods import Neighborhoods, collected, in_query_order, sort_lists
from vicinal.kernels.row_filter import RowFilter
from vicinal.kernels.rows import MAX_WIDTH, Rows, as_array, as_rows, read_rows
from vicinal.kernels.screen import inner_product as screen
from vicinal.kernels.screen.tile import QUERIES
from vicinal.kernels.target import chosen_target
from vicinal.kernels.topk import Collector, new_list
from vicinal.search.backend import Screening
from vicinal.search.exact.radius import current_pair_limit, list_with_enough_room
from vicinal.search.exact.searcher import (
    NEVER_STOP,
    HostSearcher,
    Route,
    fill_nearest,
    in_tasks,
    pilot_rows,
)
from vicinal.search.exact.stored import QueryBlock
from vicinal.search.plan import Plan
from vicinal.search.validation import as_stored

_CENTER_ROWS = 63
_PIECE_VALUES = 1 << 20
_TASK_VALUES = 1 << 19
_SHORT = 3e-4  # seconds, too few to share among threads


class _Searcher(HostSearcher):
    """Screens the rows by their codes, or measures every pair if there are none."""

    least_task = 16  # threads share the rows of fewer queries, and so read them only once
    rows_per_neighbor = 3  # including the rows that wait to be measured

    def __init__(self, rows: Rows, codes: screen.ProductCodes | None = None) -> None:
        self.rows, self.codes = rows, codes
        self.route = "screen" if codes else "pairwise"
        self.task_size = max(self.least_task, min(1024, _TASK_VALUES // rows.width))
        self.layout = "inner_product", rows.width, codes and codes.block_size

    def seconds(self, queries: int, k: int) -> float:
        return _seconds(self.rows, queries, k, self.codes is not None)

    def new_work(self, queries: int, k: int) -> Any:
        return screen.new_product_work(self.rows.width, queries, k if self.codes else 0)

    def run(self, work: Any, queries: Rows, members: Integers, *rest: Any) -> bool:
        _homes, *outputs = rest
        if self.codes:
            screen.screen_products(self.rows, self.codes, work, queries, members, *outputs)
        else:
            scan_products(self.rows, work.points, work.pairs, queries, members, *outputs)
        return True


class InnerProductSearch(Screening):
    """The backend whose distance is the negative product."""

    def __init__(self, matrix: Array, plan: Plan, copy: bool = True, name: str = "X") -> None:
        self._rows, self._plan = _checked(matrix, name, plan.threads, copy), plan
        self._searcher = self._scan = plan.within_budget(_Searcher(self._rows))
        self._forgone = np.inf if plan.forced == "screen" else 0.0  # seconds that codes would save
        self._lock = ForkSafeLock()

    @property
    def route(self) -> Route:
        return self._searcher.route

    def rows(self) -> Array:
        return as_array(self._rows)

    def nbytes(self, given: Array) -> int:
        return self._rows.data.nbytes + given.size + 16 * len(given)  # a code is a byte

    def warm(self, cache: Mapping[str, Array] | None = None) -> None:
        if self._rows.width <= MAX_WIDTH and self._plan.forced not in ("scan", "pairwise"):
            with self._lock.for_this_process():
                if not self._searcher.codes:
                    with task("Indexing", None):
                        codes = _built_codes(self._rows, self._plan.threads)
                    self._searcher = self._plan.within_budget(_Searcher(self._rows, codes))

    def gathering_pays(self, queries: int, k: int, permitted: int) -> bool:
        some = self._rows._replace(size=permitted)
        built = _build_seconds(some) + _seconds(some, queries, k, True)
        gathered = 5e-5 + 2e-10 * permitted * some.width * some.itemsize
        gathered += min(built, _seconds(some, queries, k, False))
        return gathered < min(self._seconds(queries, k, permitted))

    def nearest(
        self, queries: Array, k: int, row_filter: RowFilter, permitted: int | None = None
    ) -> tuple[Floats, Integers]:
        points, searcher, seconds = self._prepared(queries, k, permitted)
        answers = np.empty((points.size, k)), integers(points.size, k)
        if seconds < _SHORT and 0 < points.size <= searcher.task_size:
            searcher.answer(points, *searcher.arrange(points, 1), row_filter, answers, NEVER_STOP)
            return answers
        with task("Searching", points.size) as advance:
            block = _as_block(points, row_filter)
            fill_nearest(searcher, block, answers, self._plan.threads, seconds, advance)
        return answers

    def within(
        self,
        queries: Array,
        radii: Floats,
        by_index: bool,
        row_filter: RowFilter,
        permitted: int | None = None,
    ) -> Neighborhoods:
        points, searcher, seconds = self._prepared(queries, 1, permitted)
        size, threads, pair_limit = self._rows.size, self._plan.threads, current_pair_limit()

        def work(members: Integers, homes: Integers, stop: Array) -> tuple[Integers, Neighborhoods]:
            def search(room: int) -> Collector:
                found = new_list(radii[members], NO_NORM, row_filter.for_queries(members), room)
                searcher.search(points, members, homes, found, stop)
                return found

            part = collected(list_with_enough_room(search, len(members), size, pair_limit, threads))
            sort_lists(part, by_index)
            return members, part

        with task("Searching", points.size) as advance:
            block = _as_block(points, row_filter)
            parts = in_tasks(searcher, block, work, 1, threads, seconds, advance)
        return in_query_order(points.size, parts)

    def _prepared(
        self, queries: Array, k: int, permitted: int | None
    ) -> tuple[Rows, _Searcher, float]:
        """The checked queries, their searcher, and about how long it will take."""
        points = _checked(queries, "Q", 1, False)
        scanning, screening = self._seconds(points.size, k, permitted or self._rows.size)
        if points.size and not self._searcher.codes:
            self._forgone += max(0.0, scanning - screening)
            if self._forgone > _build_seconds(self._rows):
                self.warm()
        if self._searcher.codes and (screening < scanning or self._plan.forced):
            return points, self._searcher, screening
        return points, self._scan, scanning

    def _seconds(self, queries: int, k: int, permitted: int) -> tuple[float, float]:
        """Estimate the times of the scan, which tests each row against a mask, and the screen."""
        rows = self._rows
        masking = 5e-10 * queries * (rows.size - permitted)
        scanning = _seconds(rows._replace(size=permitted), queries, k, False) + masking
        return scanning, _seconds(rows, queries, k, True)


def _as_block(points: Rows, row_filter: RowFilter) -> QueryBlock:
    return QueryBlock(as_array(points), points, np.zeros(points.size, bool), row_filter)


def _checked(matrix: Array, name: str, threads: int, copy: bool) -> Rows:
    array = as_stored(matrix, name, threads, copy)
    if array.itemsize == 8 and max(array.max(initial=0), -array.min(initial=0)) > LARGEST_VALUE:
        raise InputError(
            f"{name} has values above {LARGEST_VALUE:g} in size, whose inner products could "
            "overflow. Scale them down."
        )
    return as_rows(array)


def _seconds(rows: Rows, queries: int, k: int, screened: bool) -> float:
    """A rough time on one core. A call reads the rows or their codes from memory once."""
    a_pair, taken = 1.5 + 0.07 * rows.width, k * (1 + log(1 + rows.size / k))
    if not screened:
        return 1e-9 * ((queries + 1) * rows.size * a_pair + queries * taken * 20)
    a_row = 0.02 + 0.16 * rows.width / chosen_target().register
    screening = (round_up(queries, QUERIES) + QUERIES) * rows.size * a_row
    return 1e-9 * (screening + queries * (20 * min(2 * taken, rows.size) + 2 * k * a_pair))


def _build_seconds(rows: Rows) -> float:
    return 2e-4 + 1e-9 * rows.size * (30 + 0.6 * rows.width)


def _built_codes(rows: Rows, threads: int) -> screen.ProductCodes:
    # Any center gives the same answers. A median is not led astray by outliers.
    center = column_medians(read_rows(rows, pilot_rows(min(_CENTER_ROWS, rows.size), rows.size)))
    (lengths, peaks), seconds = np.empty((2, rows.size)), _build_seconds(rows) / 2

    def measure(span: slice) -> None:
        screen.measure_rows(
            rows, span.start, center, np.empty(len(center)), lengths[span], peaks[span]
        )

    def pack(span: slice) -> None:
        blocks, work = np.arange(span.start, span.stop), screen.new_product_work(rows.width, 1, 0)
        screen.pack_blocks(rows, lengths, peaks, codes, blocks, work)

    run(measure, spans(rows.size, _PIECE_VALUES // rows.width), threads, seconds)
    codes = screen.new_codes(center, _longest_first(lengths), rows.width)
    pieces = spans(len(codes.blocks), _PIECE_VALUES // (codes.block_size * rows.width))
    run(pack, pieces, threads, seconds)
    codes.blocks[::-1, screen.LENGTH] = np.maximum.accumulate(codes.blocks[::-1, screen.LENGTH])
    return codes


def _longest_first(lengths: Floats) -> Integers:
    """Order the rows roughly by falling length. Keys of 16 bits are sorted in linear time."""
    ranks = lengths.max().view(np.int64) - lengths.view(np.int64)
    ranks >>= max(0, int(ranks.max()).bit_length() - 16)
    return np.argsort(ranks.astype(np.uint16), kind="stable")
