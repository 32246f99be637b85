"""How a batch is answered under a recall: by how many cells, or exactly.

The choice follows from the rows, the batch, k and the seed. No timing and no earlier batch enters
it, so the answer can be repeated.
"""

import os
from functools import partial
from threading import Lock
from typing import Literal, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.progress import task
from vicinal.search.approximate.cells import Cells, cell_count
from vicinal.search.approximate.centroids import find_centroids, teachers
from vicinal.search.approximate.groups import find_groups
from vicinal.search.approximate.probing import Probing
from vicinal.search.approximate.ranking import Centroids
from vicinal.search.approximate.recall import (
    CONFIDENCE,
    RecallBound,
    check_effort,
    plan_effort,
    sample_sizes,
)
from vicinal.search.approximate.skimming import MOST_MUTUAL_K, Skimming, mutual_graph
from vicinal.search.approximate.sure_ranks import sure_ranks
from vicinal.search.axes import few_axes_suffice
from vicinal.search.minkowski import MinkowskiSearch
from vicinal.search.rounding import MAX_WIDTH
from vicinal.search.sketches import sketch_width
from vicinal.search.values import check_finite

_LEAST_PRODUCTS = 3e10  # of a plain scan. The exact search does so many in about 0.1 s.
_FEWEST_COLUMNS = 12
_QUERIES_THAT_REPAY_A_CELL = 6
_MOST_SHARE_SAMPLED = 0.4
_MOST_SHARE_HELD_OUT = 0.6
_SHARE_WORTH_LEAVING_OUT = 0.05
_MOST_SHARE_OF_WORK = 0.7
_QUERIES_THAT_SHOW_WORK = 48
_SPARE_NEIGHBORS = 2  # for a query's own row, and for one that shows whether a tie goes on
_AS_FAST = "that is as fast here"
_FEW_GROUPS = "the rows come in too few groups to calibrate this recall for new ones"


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
            return self._as_frozen(queries, k, frozen)
        found = self._calibrate(queries, k, "queries")
        search = partial(self.search, found.cells, found.recall.probes, k=k)
        if queries is not None and len(found.sample) > _SHARE_WORTH_LEAVING_OUT * len(queries):
            check_finite(queries, "Q")  # while the rows have their numbers in the batch
            others = np.delete(np.arange(len(queries)), found.sample)
            distances, ids = np.empty((len(queries), k)), integers(len(queries), k)
            distances[others], ids[others] = search(queries[others])
        else:
            distances, ids = search(queries)
        if found.answers:  # so that the bound covers the queries that calibrated, too
            distances[found.sample], ids[found.sample] = found.answers
        return distances, ids, found.recall

    def search(
        self, cells: Cells | None, probes: int, queries: Array | None, k: int
    ) -> tuple[Floats, Integers]:
        """Search this many cells for each query, or all rows exactly if it is 0."""
        exact, taken = self._exact, k + (queries is None)
        if not (cells and probes):
            # Plain cells lack the sketches that make a whole search quick.
            return exact.nearest(queries, k, None if cells is None or cells.plain else cells)
        if cells.plain and _is_mutual(queries, k):
            return exact.graph_by(partial(mutual_graph, cells, probes), k)
        return exact.nearest(
            queries, k, (Skimming if cells.plain else Probing)(cells, probes, taken)
        )

    def _as_frozen(
        self, queries: Array | None, k: int, frozen: Frozen
    ) -> tuple[Floats, Integers, RecallBound]:
        recall, cells = frozen.recall, frozen.centroids and self._cells(frozen.centroids, False)
        if cells and k > recall.k + _SPARE_NEIGHBORS:
            recall = RecallBound.exact(self._recall, f"its effort was frozen for k = {recall.k}")
        return *self.search(cells, recall.probes, queries, k), recall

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
        # A frozen effort is stored, so it searches its cells exactly, which any machine can repeat.
        skimmed = basis == "queries" and self._exact.engine.norm.power == 2
        skimmed = skimmed and not few_axes_suffice(rows)
        source: Centroids | int = (wanted := cell_count(rows, count))
        planning, checking = sample_sizes(recall, count)
        pool: Integers | int = count
        if basis == "training rows":  # Those that drew the centroids to them are unlike new rows.
            pool = np.delete(np.arange(count), teachers(rows, wanted, self._seed))
        drawn = np.random.default_rng([self._seed, 1]).choice(pool, planning + checking, False)
        outside = integers(len(drawn), 0)
        if basis == "training rows" and (groups := find_groups(self._exact, drawn, k, self._seed)):
            # As for a query from a new group, no group mate may place a centroid or be sampled.
            checking = int(groups.first[planning:].sum())
            if groups.members.mean() > _MOST_SHARE_HELD_OUT or not checking:
                return _Calibration(RecallBound.exact(recall, _FEW_GROUPS))
            planning = int(groups.first[:planning].sum())
            drawn, outside = drawn[groups.first], groups.outside[groups.first]
            source = find_centroids(
                rows, wanted, self._seed, self._exact.engine.threads, groups.members
            )
        cells = self._cells(source, skimmed)
        with task("Calibrating the recall"):
            ranks, first = self._ranks(cells, queries, drawn[:planning], k, outside[:planning])
            probes, stake = plan_effort(ranks, recall, checking, len(cells.sizes))
            few = drawn[: min(planning, _QUERIES_THAT_SHOW_WORK)]
            last = (outside if outside.size else first[1])[: len(few), -1].copy()
            some = self._exact.as_queries(queries, few)
            whole, part = cells.rows_screened(some, last, Probing(cells, probes, k).probed(some))
            if part + 2 * len(cells.sizes) > _MOST_SHARE_OF_WORK * whole:
                return _Calibration(RecallBound.exact(recall, _AS_FAST), cells)
            ranks, second = self._ranks(cells, queries, drawn[planning:], k, outside[planning:])
        probes, bound, estimate = check_effort(ranks, recall, probes, stake, len(cells.sizes))
        if probes == len(cells.sizes):
            return _Calibration(RecallBound.exact(recall, _AS_FAST), cells)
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
        self, cells: Cells, queries: Array | None, sample: Integers, k: int, outside: Integers
    ) -> tuple[Integers, tuple[Floats, Integers]]:
        """For each true neighbor of the sample, the number of cells past which it is found.

        Given its neighbors `outside` its group too, a row has the lesser recall at every effort.
        """
        answers = self._exact.nearest_to_some(queries, sample, k, cells)
        some, ids = self._exact.as_queries(queries, sample), answers[1]
        if cells.plain:
            return sure_ranks(cells, some, ids, sample if _is_mutual(queries, k) else None), answers
        ranks = cells.ranks(some, np.arange(some.size), cells.cell_of_row[np.c_[ids, outside]])
        return np.sort(ranks.reshape(some.size, -1, k)).max(axis=1), answers

    def _cells(self, source: Centroids | int, plain: bool) -> Cells:
        """The cells of these centroids, or of as many as the seed leads to. The latest are kept."""
        engine = self._exact.engine
        with self._locks.setdefault(os.getpid(), Lock()):
            if self._built and self._built[1].plain == plain:
                known, own = self._built[0], self._built[1].ranking.centroids
                if source == known if isinstance(source, int) else source is known or source is own:
                    return self._built[1]
            self._built = None  # free the old ones first
            with task("Indexing"):
                centroids = source
                if isinstance(centroids, int):
                    centroids = find_centroids(engine.rows, centroids, self._seed, engine.threads)
                cells = Cells(engine.rows, engine.norm, engine.threads, centroids, plain)
            self._built = source, cells
            return cells


def _is_mutual(queries: Array | None, k: int) -> bool:
    return queries is None and k <= MOST_MUTUAL_K
