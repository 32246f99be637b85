"""Answering under a recall: calibrating how many cells to probe, and then probing them.

The result follows from the rows, the batch, k and the seed. No timing and no earlier batch enters
it, so the answer can be repeated.
"""

from functools import partial
from typing import Literal, NamedTuple, cast

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.progress import task
from vicinal.base.threads import ForkSafeLock
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.kernels.row_filter import RowFilter, own_rows
from vicinal.kernels.screen.sketches import sketch_width
from vicinal.search.approximate import quantized
from vicinal.search.approximate.groups import find_groups
from vicinal.search.approximate.ivf import IvfIndex, IvfSearcher, cell_count
from vicinal.search.approximate.ranking import Centroids, find_centroids, kmeans_sample
from vicinal.search.approximate.recall import (
    CONFIDENCE,
    RecallBound,
    check_probes,
    plan_probes,
    sample_sizes,
)
from vicinal.search.backend import Backend, ExactBackend
from vicinal.search.engine import Engine
from vicinal.search.exact.stored import QueryBlock
from vicinal.search.plan import AS_FAST
from vicinal.search.validation import check_finite

_MOST_SHARE_HELD_OUT = 0.6
_SHARE_WORTH_LEAVING_OUT = 0.05
_QUERIES_THAT_SHOW_WORK = 48
_SPARE_NEIGHBORS = 2  # for a query's own row, and for one that shows whether a tie goes on
_NO_CELLS = "there is no approximate search for this metric or for sparse rows"
_NO_ROOM = "an approximate search needs its rows to fit in memory"
_FEW_GROUPS = "the rows come in too few groups to calibrate this recall for new ones"
FILTERED = "a filter leaves out some of the rows"


class Frozen(NamedTuple):
    """A number of probes that no batch changes. Without centroids, the search is exact.

    Released pickles of an index name this class, and `Centroids`, by their modules.
    """

    recall: RecallBound
    centroids: Centroids | None


class _Calibration(NamedTuple):
    """What samples showed, with their exact answers. `cells` is None if none were drawn."""

    recall: RecallBound
    cells: IvfIndex | None = None
    sample: Integers = np.empty(0, np.int64)
    answers: tuple[Floats, Integers] | None = None


class ApproximateSearch(Backend):
    """Meets the recall by probing cells if that is faster, and reports it in `latest`."""

    def __init__(self, exact: ExactBackend, recall: float, seed: int) -> None:
        self._exact, self._recall, self._seed = exact, recall, seed
        self._why_no_cells = _NO_ROOM if exact.route == "streamed" else _NO_CELLS
        if isinstance(exact, Engine) and exact.space.form != "angle":  # which has too few columns
            self._why_no_cells = ""
        self._engine = cast(Engine, exact)  # wherever there can be cells
        self.frozen: Frozen | None = None
        self.latest: RecallBound | None = None
        self._built: tuple[Centroids | int, IvfIndex] | None = None
        self._lock = ForkSafeLock()

    @property
    def calibrates(self) -> bool:
        """Does the number of probes depend on the batch?"""
        return not (self.frozen or self._why_no_cells)

    def exactly(self, reason: str) -> Backend:
        self.latest = RecallBound.exact(self._recall, reason)
        return self._exact

    def within(
        self, queries: Array, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        return self._exact.within(queries, radii, by_index, row_filter)

    def nearest(self, queries: Array, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        if self._why_no_cells or not row_filter.excludes_only_own_rows:
            return self.exactly(self._why_no_cells or FILTERED).nearest(queries, k, row_filter)
        if frozen := self.frozen:
            recall, cells = frozen.recall, frozen.centroids and self.cells(frozen.centroids, False)
            if cells and k > recall.k + _SPARE_NEIGHBORS:
                recall = RecallBound.exact(self._recall, f"it was frozen for k = {recall.k}")
            self.latest = recall
            return self.search(cells, recall.probes, queries, k, row_filter)
        found = self._calibrate(queries, k, row_filter, "queries")
        search = partial(self.search, found.cells, found.recall.probes, k=k)
        many_answered = len(found.sample) > _SHARE_WORTH_LEAVING_OUT * len(queries)
        if many_answered and not len(row_filter.excluded):
            check_finite(queries, "Q")  # while the rows have their numbers in the batch
            others = np.delete(np.arange(len(queries)), found.sample)
            distances, ids = np.empty((len(queries), k)), integers(len(queries), k)
            distances[others], ids[others] = search(queries[others], row_filter=row_filter)
        else:
            distances, ids = search(queries, row_filter=row_filter)
        if found.answers:  # so that the bound covers the queries that calibrated, too
            distances[found.sample], ids[found.sample] = found.answers
        self.latest = found.recall
        return distances, ids

    def search(
        self, cells: IvfIndex | None, probes: int, queries: Array, k: int, row_filter: RowFilter
    ) -> tuple[Floats, Integers]:
        """Search this many cells for each query, or all rows exactly if it is 0."""
        engine = self._engine
        if not (cells and probes):
            # Quantized cells lack the sketches that make a whole search quick.
            whole = None if cells is None or cells.quantized else cells
            return engine.nearest(queries, k, row_filter, whole)
        if self._is_mutual(cells, k, row_filter):
            return engine.finish_own_graph(*quantized.mutual_graph(cells, probes, k))
        kind = quantized.QuantizedSearcher if cells.quantized else IvfSearcher
        fewest_rows = k + (len(row_filter.excluded) > 0)
        return engine.nearest(queries, k, row_filter, kind(cells, probes, fewest_rows))

    def freeze(self, k: int) -> RecallBound:
        recall, cells = RecallBound.exact(self._recall, self._why_no_cells), None
        if not self._why_no_cells:
            own = own_rows(slice(0, self._engine.stored.size))
            recall, cells, *_ = self._calibrate(self._exact.rows(), k, own, "training rows")
        centroids = cells.quantizer.centroids if cells and recall.probes else None
        if centroids is None:
            self._built = None
        self.restore(Frozen(recall, centroids))
        return recall

    def restore(self, frozen: Frozen) -> None:
        latest = frozen.recall
        if frozen.centroids and self._why_no_cells == _NO_ROOM:
            latest = RecallBound.exact(self._recall, _NO_ROOM)  # but a saved copy may have room
        elif frozen.centroids and (
            self._why_no_cells
            or len(frozen.centroids.center) != sketch_width(self._engine.stored.width)
        ):
            raise ValueError("the centroids do not fit the rows")
        self.frozen, self.latest = frozen, latest

    def cells(self, source: Centroids | int, is_quantized: bool) -> IvfIndex:
        """Build the cells of these centroids, or of this many new ones. The latest are cached."""
        rows, norm, plan = self._engine.stored, self._engine.norm, self._engine.plan
        with self._lock.for_this_process():
            if self._built and self._built[1].quantized == is_quantized:
                known, own = self._built[0], self._built[1].quantizer.centroids
                if source == known if isinstance(source, int) else source is known or source is own:
                    return self._built[1]
            self._built = None  # free the old ones first
            with task("Indexing"):
                centroids = source
                if isinstance(centroids, int):
                    centroids = find_centroids(rows, centroids, self._seed, plan.threads)
                cells = IvfIndex(rows, norm, plan.n_jobs, centroids, is_quantized)
            self._built = source, cells
            return cells

    def _calibrate(
        self,
        queries: Array,
        k: int,
        row_filter: RowFilter,
        basis: Literal["queries", "training rows"],
    ) -> _Calibration:
        engine, recall, count = self._engine, self._recall, len(queries)
        if recall == 1:
            return _Calibration(RecallBound.exact(recall, "a recall of 1 was requested"))
        rows, wanted = engine.stored, cell_count(engine.stored, count)
        planning, checking = sample_sizes(recall, count)
        if reason := engine.plan.why_exact(rows, count, k, wanted, planning + checking):
            return _Calibration(RecallBound.exact(recall, reason))
        source: Centroids | int = wanted
        pool: Integers | int = count
        if basis == "training rows":  # Those that drew the centroids to them are unlike new rows.
            pool = np.delete(np.arange(count), kmeans_sample(rows, wanted, self._seed))
        drawn = np.random.default_rng([self._seed, 1]).choice(pool, planning + checking, False)
        outside = integers(len(drawn), 0)
        if basis == "training rows" and (groups := find_groups(engine, drawn, k, self._seed)):
            # As for a query from a new group, no group mate may place a centroid or be sampled.
            checking = int(groups.first[planning:].sum())
            if groups.members.mean() > _MOST_SHARE_HELD_OUT or not checking:
                return _Calibration(RecallBound.exact(recall, _FEW_GROUPS))
            planning = int(groups.first[:planning].sum())
            drawn, outside = drawn[groups.first], groups.outside[groups.first]
            source = find_centroids(rows, wanted, self._seed, engine.threads, groups.members)
        # What is frozen is stored, so it searches its cells exactly, which any machine can repeat.
        cells = self.cells(source, basis == "queries" and engine.plan.quantizes(rows, engine.norm))
        size, mutual = len(cells.sizes), self._is_mutual(cells, k, row_filter)

        def sampled(part: slice) -> tuple[Integers, tuple[Floats, Integers]]:
            block = engine.block(queries, drawn[part], row_filter)
            answers = engine.nearest_to_block(block, k, cells)
            return _ranks(cells, block, answers[1], outside[part], mutual), answers

        with task("Calibrating the recall"):
            ranks, first = sampled(slice(planning))
            probes, stake = plan_probes(ranks, recall, checking, size)
            some = engine.block(queries, drawn[: min(planning, _QUERIES_THAT_SHOW_WORK)]).scaled
            last = (outside if outside.size else first[1])[: some.size, -1].copy()
            probed = IvfSearcher(cells, probes, k).probed(some)
            whole, part = cells.rows_screened(some, last, probed)
            if not engine.plan.probing_pays(part + 2 * size, whole):
                return _Calibration(RecallBound.exact(recall, AS_FAST), cells)
            ranks, second = sampled(slice(planning, None))
        probes, bound, estimate = check_probes(ranks, recall, probes, stake, size)
        if probes == size:
            return _Calibration(RecallBound.exact(recall, AS_FAST), cells)
        found = RecallBound(recall, bound, estimate, CONFIDENCE, basis, checking, k, probes, size)
        answers = np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])
        return _Calibration(found, cells, drawn, answers)

    def _is_mutual(self, cells: IvfIndex, k: int, row_filter: RowFilter) -> bool:
        """Is it the rows' own graph, where each measured pair is offered to both of its rows?"""
        suits = cells.quantized and k <= quantized.MOST_MUTUAL_K
        return suits and row_filter.is_own_graph(cells.rows.size)


def _ranks(
    cells: IvfIndex, sample: QueryBlock, neighbors: Integers, outside: Integers, mutual: bool
) -> Integers:
    """For each true neighbor of the sample, the number of cells past which it is found.

    Given its neighbors `outside` its group too, a row has the lesser recall of the two sets.
    """
    queries = sample.scaled
    if cells.quantized:
        own = sample.row_filter.excluded if mutual else None
        return quantized.guaranteed_ranks(cells, queries, neighbors, own)
    homes = cells.cell_of_row[np.c_[neighbors, outside]]
    ranks = cells.ranks(queries, np.arange(queries.size), homes)
    return np.sort(ranks.reshape(queries.size, -1, neighbors.shape[1])).max(axis=1)
