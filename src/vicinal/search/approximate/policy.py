"""How a batch is answered under a recall: by how many cells, or exactly.

The choice follows from the rows, the batch, k and the seed. No timing and no earlier batch enters
it, so the answer can be repeated.
"""

import os
from threading import Lock
from typing import Literal, NamedTuple

import numpy as np

from vicinal.base.progress import task
from vicinal.search.approximate.cells import Cells, cell_count
from vicinal.search.approximate.centroids import Centroids, find_centroids, teachers
from vicinal.search.approximate.probing import Probing
from vicinal.search.approximate.recall import (
    CONFIDENCE,
    RecallBound,
    check_effort,
    plan_effort,
    sample_sizes,
)
from vicinal.search.arrays import Array, Floats, Integers
from vicinal.search.minkowski import MinkowskiSearch
from vicinal.search.rounding import MAX_WIDTH
from vicinal.search.sketches import sketch_width

_LEAST_PRODUCTS = 3e10  # of a plain scan. The exact search does so many in about 0.1 s.
_FEWEST_COLUMNS = 12
_QUERIES_THAT_REPAY_A_CELL = 6
_MOST_SHARE_SAMPLED = 0.4
_MOST_SHARE_OF_WORK = 0.7
_QUERIES_THAT_SHOW_WORK = 48
_SPARE_NEIGHBORS = 2  # for a query's own row, and for one that shows whether a tie goes on
_AS_FAST = "that is as fast here"


class Frozen(NamedTuple):
    """An effort that no batch changes. Without centroids, the search is exact."""

    recall: RecallBound
    centroids: Centroids | None


class _Calibration(NamedTuple):
    """What samples showed, with their exact answers. `cells` is None if none were drawn."""

    recall: RecallBound
    cells: Cells | None = None
    sample: Integers = np.empty(0, np.int64)
    answers: tuple[Floats, Integers] | None = None


class ApproximateSearch:
    """Answers for a `MinkowskiSearch`, whose queries it takes."""

    def __init__(self, exact: MinkowskiSearch, recall: float, seed: int) -> None:
        self._exact, self._recall, self._seed = exact, recall, seed
        self._built: tuple[Centroids | int, Cells] | None = None
        self._locks: dict[int, Lock] = {}  # by process: a fork may copy a lock that is held

    def nearest(
        self, queries: Array | None, k: int, frozen: Frozen | None
    ) -> tuple[Floats, Integers, RecallBound]:
        if frozen:
            found = _Calibration(frozen.recall, frozen.centroids and self._cells(frozen.centroids))
            if frozen.centroids and k > frozen.recall.k + _SPARE_NEIGHBORS:
                reason = f"its effort was frozen for k = {frozen.recall.k}"
                found = found._replace(recall=RecallBound.exact(self._recall, reason))
        else:
            found = self._calibrate(queries, k, "queries")
        cells, probes = found.cells, found.recall.probes
        searcher = Probing(cells, probes, k + (queries is None)) if cells and probes else cells
        distances, ids = self._exact.nearest(queries, k, searcher)
        if found.answers:  # so that the bound covers the queries that calibrated, too
            distances[found.sample], ids[found.sample] = found.answers
        return distances, ids, found.recall

    def freeze(self, k: int) -> Frozen:
        recall, cells, _, _ = self._calibrate(None, k, "training rows")
        if cells and recall.probes:
            return Frozen(recall, cells.ranking.centroids)
        self._built = None
        return Frozen(recall, None)

    def fits(self, centroids: Centroids) -> bool:
        return len(centroids.center) == sketch_width(self._exact.engine.rows.width)

    def _calibrate(
        self, queries: Array | None, k: int, basis: Literal["queries", "training rows"]
    ) -> _Calibration:
        recall, rows = self._recall, self._exact.engine.rows
        count = rows.size if queries is None else len(queries)
        if reason := self._why_exact(count, k):
            return _Calibration(RecallBound.exact(recall, reason))
        cells = self._cells(cell_count(rows, count))
        planning, checking = sample_sizes(recall, count)
        pool: Integers | int = count
        if basis == "training rows":  # Those that drew the centroids to them are unlike new rows.
            pool = np.delete(np.arange(count), teachers(rows, cell_count(rows, count), self._seed))
        drawn = np.random.default_rng([self._seed, 1]).choice(pool, planning + checking, False)
        with task("Calibrating the recall"):
            ranks, first = self._ranks(cells, queries, drawn[:planning], k)
            probes, stake = plan_effort(ranks, recall, checking, len(cells.sizes))
            few = drawn[:_QUERIES_THAT_SHOW_WORK]
            last = first[1][: len(few), -1].copy()
            some = self._exact.as_queries(queries, few)
            whole, part = cells.rows_screened(some, last, Probing(cells, probes, k).probed(some))
            if part + 2 * len(cells.sizes) > _MOST_SHARE_OF_WORK * whole:
                return _Calibration(RecallBound.exact(recall, _AS_FAST), cells)
            ranks, second = self._ranks(cells, queries, drawn[planning:], k)
        probes, bound, estimate = check_effort(ranks, recall, probes, stake, len(cells.sizes))
        found = RecallBound(
            recall, bound, estimate, CONFIDENCE, basis, checking, k, probes, len(cells.sizes)
        )
        answers = np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])
        return _Calibration(found, cells, drawn, answers)

    def _why_exact(self, count: int, k: int) -> str:
        rows = self._exact.engine.rows
        if self._recall == 1:
            return "a recall of 1 was asked for"
        cells = cell_count(rows, count)
        suits = _FEWEST_COLUMNS <= rows.width <= MAX_WIDTH and 16 * k <= rows.size
        if suits and sum(sample_sizes(self._recall, count)) > _MOST_SHARE_SAMPLED * count:
            return "there are too few queries to calibrate this recall"
        repaid = count >= _QUERIES_THAT_REPAY_A_CELL * cells
        is_long = count * rows.size * rows.width >= _LEAST_PRODUCTS
        return "" if suits and repaid and is_long else _AS_FAST

    def _ranks(
        self, cells: Cells, queries: Array | None, sample: Integers, k: int
    ) -> tuple[Integers, tuple[Floats, Integers]]:
        distances, ids = self._exact.nearest_to_some(queries, sample, k, cells)
        return cells.ranks(self._exact.as_queries(queries, sample), ids), (distances, ids)

    def _cells(self, source: Centroids | int) -> Cells:
        """The cells of these centroids, or of as many as the seed leads to. The latest are kept."""
        engine = self._exact.engine
        with self._locks.setdefault(os.getpid(), Lock()):
            if self._built:
                known, own = self._built[0], self._built[1].ranking.centroids
                if source == known if isinstance(source, int) else source is known or source is own:
                    return self._built[1]
            self._built = None  # free the old ones first
            with task("Indexing"):
                centroids = source
                if isinstance(centroids, int):
                    centroids = find_centroids(engine.rows, centroids, self._seed, engine.threads)
                self._built = source, Cells(engine.rows, engine.norm, engine.threads, centroids)
            return self._built[1]
