"""Euclidean, Manhattan and cosine search on sparse rows, through an inverted index.

Columns that many rows have are written out in panels, and each of the others has a list of its
rows. Where the common columns matter, a kd-tree orders the rows, and boxes rule out whole panels.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from vicinal.base.arrays import Array, Floats, Integers, aligned, integers, is_sparse, round_up
from vicinal.base.errors import InputError
from vicinal.kernels import sparse
from vicinal.kernels.row_filter import RowFilter
from vicinal.kernels.sparse import BOXES, PANEL, Compressed, Found, Inverted, SparseQueries
from vicinal.kernels.topk import NO_ROW
from vicinal.search.metrics.pairwise import PairwiseSearch, Wanted
from vicinal.search.validation import Parameters, check_finite_entries, power_of

_TILE_PAIRS = 1 << 19
_GROUP, _GROUP_PAIRS = 32, 1 << 16  # a group's sums stay in the second-level cache
_LEAST_COMMON = 128  # a shorter list is quick as it is
# Between these, no square of a difference overflows or loses a bit to underflow.
_USUAL_RANGE = 2.0**-400, 2.0**400


class SparseSearch(PairwiseSearch):
    def __init__(
        self, matrix: Any, metric: str, parameters: Parameters, n_jobs: int | None, name: str
    ) -> None:
        (size, width), power = matrix.shape, power_of(metric, parameters)
        if power not in (1, 2) or "w" in parameters:
            raise InputError(
                f"Metric {metric!r} not valid for sparse input with weights, or with p other than "
                "1 or 2. Make X dense with .toarray(), or scale its columns yourself."
            )
        super().__init__(matrix, n_jobs)
        self._metric, self._norm = metric, sparse.SparseNorm(power == 2, width & -8, 0.0)
        self._index_type = np.int32 if max(size, width) < 2**31 else np.int64
        self._rows = self._canonical(matrix, name, copy=True)
        self._stored = self._with_factors(self._lists(self._rows, slice(0, size)))
        self._longest = int(np.diff(self._rows.indptr).max())
        self.is_indivisible = self._extreme = bool(self._extreme_rows(self._stored.lists).any())
        # Hashed features can have far more columns than values, and then only used ones are listed.
        self._used = np.unique(self._rows.indices) if width > 2**20 + self._rows.nnz else None
        self._index, self._splits = self._build()
        self.tile_queries, self.tile_rows = max(1, min(256, _TILE_PAIRS // size)), size
        self.pair_seconds = 1e-9 + 3e-11 * self._rows.nnz / size

    def encoded(self, queries: Any) -> Any:
        return self._canonical(queries, "Q")

    def _canonical(self, matrix: Any, name: str, copy: bool = False) -> Any:
        """Float64 rows with their columns in order, each once. The user's are left as they are."""
        if not is_sparse(matrix):
            matrix = csr_array(matrix.astype(np.float32) if matrix.itemsize == 2 else matrix)
        if copy or not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        check_finite_entries(matrix, name)
        if matrix.dtype == np.float64:
            return matrix
        parts = matrix.data.astype(np.float64), matrix.indices, matrix.indptr
        return type(matrix)(parts, shape=matrix.shape)

    def _lists(self, matrix: Any, span: slice) -> Compressed:
        starts = matrix.indptr[span.start : span.stop + 1].astype(np.int64)
        entries = slice(starts[0], starts[-1])
        places = np.ascontiguousarray(matrix.indices[entries], self._index_type)
        return Compressed(starts - starts[0], places, np.ascontiguousarray(matrix.data[entries]))

    def _with_factors(self, lists: Compressed) -> sparse.SparseRows:
        rows = sparse.SparseRows(lists, np.ones(len(lists.starts) - 1))
        if self._metric == "cosine":
            sparse.invert_lengths(lists, np.empty(8), rows.factors)
        return rows

    def _extreme_rows(self, lists: Compressed) -> Array:
        """Which rows have a value that is too large or too small for the screen."""
        extreme = np.zeros(len(lists.starts) - 1, bool)
        if self._metric != "cosine":
            sizes = np.abs(lists.values)
            if sizes.min(initial=1) >= _USUAL_RANGE[0] and sizes.max(initial=1) <= _USUAL_RANGE[1]:
                return extreme
            tiny = (sizes < _USUAL_RANGE[0]) & (sizes > 0) & self._norm.squared
            places = np.flatnonzero(tiny | (sizes > _USUAL_RANGE[1]))
            extreme[np.searchsorted(lists.starts, places, "right") - 1] = True
        return extreme

    def _slots(self, places: Array) -> Array:
        """Give each column's inverted list. The last is empty, for the columns that no row has."""
        if self._used is None:
            return places
        slots = np.searchsorted(self._used, places)
        listed = np.searchsorted(self._used, places, "right") > slots
        return np.where(listed, slots, len(self._used)).astype(self._index_type)

    def _build(self) -> tuple[Inverted, tuple[Integers, Floats]]:
        """The index, and the columns and values that lead a query to its panel."""
        slots = self._slots(self._stored.lists.places)
        width = self._rows.shape[1] if self._used is None else len(self._used) + 1
        counts = np.bincount(slots, minlength=width)
        common = np.flatnonzero(counts > max(_LEAST_COMMON, self.size // 8))
        index = self._inverted(slots, counts, common, np.arange(self.size))
        if self._extreme or not _boxes_may_pay(index, self._norm.squared):
            return index, (integers(0), np.empty(0))
        order, places, values = _partition(index.panels, self.size)
        del index
        columns = common if self._used is None else self._used[common].astype(np.int64)
        return _with_boxes(self._inverted(slots, counts, common, order)), (columns[places], values)

    def _inverted(
        self, slots: Array, counts: Integers, common: Integers, order: Integers
    ) -> Inverted:
        places, starts = np.full(len(counts), -1, np.int32), np.zeros(len(counts) + 2, np.int64)
        places[common], starts[2:] = np.arange(len(common)), counts
        starts[common + 2] = 0
        np.cumsum(starts, out=starts)
        lists = Compressed(starts, np.empty(starts[-1], self._index_type), np.empty(starts[-1]))
        padded = round_up(self.size, PANEL)
        panels = aligned((padded // PANEL, len(common), PANEL), np.float64)
        sizes = aligned((2, padded), np.float64)
        panels[:], sizes[:] = 0, np.inf
        index = Inverted(order, lists, places, panels, sizes, np.empty((0, 0, 0)))
        sparse.invert(self._stored, slots, self._norm.squared, index)
        return index

    def prepare(self, queries: Any, span: slice) -> SparseQueries:
        lists = self._lists(queries, span)
        extreme = self._extreme_rows(lists) | self._extreme
        return SparseQueries(self._with_factors(lists), self._slots(lists.places), extreme)

    def nearest(self, queries: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        """The kernel keeps each query's nearest itself, so no tile of all the pairs is needed."""
        self._check(queries, "Q")
        queries = self.encoded(queries)
        count = queries.shape[0]
        distances, ids, homes = np.empty((count, k)), integers(count, k), np.zeros(count, np.int64)
        order = np.arange(count)
        if len(self._index.boxes):
            rows = self._with_factors(self._lists(queries, slice(0, count)))
            sparse.find_homes(rows, *self._splits, homes)
            if count > _GROUP:  # nearby queries need the same panels
                order = np.argsort(homes)
                queries, homes = queries[order], homes[order]
                row_filter = row_filter.for_queries(order)

        def work(span: slice, stop: Array) -> None:
            batch, size = self.prepare(queries, span), span.stop - span.start
            keys, found = np.full((size, k), np.inf), np.full((size, k), NO_ROW)
            heaps = Found(keys, found, np.full(size, np.inf), row_filter.for_queries(span))
            self._search(batch, homes[span], heaps)
            distances[order[span]] = self.distances(batch, keys, np.arange(size)[:, None])
            ids[order[span]] = found

        most = self.tile_queries if self._extreme else round_up(4 * self.tile_queries, _GROUP)
        self._in_tasks(count, work, most)
        return distances, ids

    def measure(self, batch: SparseQueries, rows: slice, wanted: Wanted, keys: Floats) -> None:
        keys[:] = np.nan
        found = Found(keys, integers(0, 0), self.key_limits(batch, wanted.radii), wanted.row_filter)
        self._search(batch, np.zeros(len(keys), np.int64), found)

    def _search(self, batch: SparseQueries, homes: Integers, found: Found) -> None:
        terms, members = len(batch.slots), min(len(homes), _GROUP)
        norm = self._norm._replace(slack=(self._longest + terms + 16) * 2.0**-50)
        most = _GROUP_PAIRS // PANEL // max(members, 16)
        panels = round_up(min(len(self._index.panels), most), BOXES)
        lists = members + 2, 2 * found.ids.shape[1] + 2 * PANEL
        group = sparse.Group(
            aligned((members, (panels + 1) * PANEL), np.float64),
            np.empty((members, panels)),
            np.empty((members, 3)),
            integers(members, 3),
            np.empty(terms),
            integers(terms, 2),
            np.empty(lists),
            integers(*lists),
        )
        sparse.search(norm, self._stored, self._index, batch, homes, found, group)

    def distances(self, batch: SparseQueries, keys: Floats, owners: Integers) -> Floats:
        if self._metric == "cosine":
            return np.minimum(keys / 2, 2)
        if self._metric == "sqeuclidean":
            with np.errstate(over="ignore"):
                return np.where(batch.extreme[owners], keys * keys, keys)
        return np.where(batch.extreme[owners], keys, np.sqrt(keys)) if self._norm.squared else keys

    def key_limits(self, batch: SparseQueries, radii: Floats) -> Floats:
        with np.errstate(over="ignore"):
            radii = radii * (1 + 2.0**-20) + 2.0**-1000
            if self._metric == "cosine":
                return 2 * radii
            if self._metric == "sqeuclidean":
                return np.where(batch.extreme, np.sqrt(radii), radii)
            return np.where(batch.extreme, radii, radii * radii) if self._norm.squared else radii


def _boxes_may_pay(index: Inverted, squared: bool) -> bool:
    """Do the common columns make a fair part of the keys? In plain text they do not."""
    panels = index.panels[: -1 : max(1, len(index.panels) // 16)]
    if len(index.panels) < BOXES or not panels.size:
        return False
    gaps = np.abs(panels - np.roll(panels, 1, 0)) ** (1 + squared)
    return bool(4 * gaps.sum(1).mean() > index.sizes[1, : len(index.order)].mean())


def _partition(panels: Array, size: int) -> tuple[Integers, Integers, Floats]:
    """Order the rows as a kd-tree with a panel for a leaf does, and give its splits."""
    points = panels.transpose(1, 0, 2).reshape(panels.shape[1], -1)
    order, places, values = np.arange(size), np.zeros(len(panels), np.int64), np.zeros(len(panels))
    nodes = [(0, len(panels))]
    for low, high in nodes:
        middle, rows = (low + high) // 2, order[low * PANEL : high * PANEL]
        sample = points[:, rows[:: 2 * (high - low)]]
        places[middle] = np.square(sample - sample[:, ::-1]).sum(1).argmax()  # the widest spread
        column, cut = points[places[middle]], (middle - low) * PANEL
        rows[:] = rows[column[rows].argpartition(cut)]
        values[middle] = column[rows[cut]]
        nodes += [(a, b) for a, b in ((low, middle), (middle, high)) if b - a > 1]
    return order, places, values


def _with_boxes(index: Inverted) -> Inverted:
    count, width, _ = index.panels.shape
    corners = np.stack([index.panels.min(2), index.panels.max(2)], 2)
    corners = np.pad(corners, ((0, -count % BOXES), (0, 0), (0, 0)), "edge")
    boxes = corners.reshape(-1, BOXES, 2 * width).transpose(0, 2, 1)
    return index._replace(boxes=np.ascontiguousarray(boxes).reshape(-1, width, 2 * BOXES))
