"""Euclidean, Manhattan and cosine search on sparse rows, through an inverted index."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vicinal.base.arrays import Array, Floats, Integers, integers, is_sparse
from vicinal.base.errors import InputError
from vicinal.kernels import sparse
from vicinal.kernels.sparse import Compressed, Inverted, SparseBuffers, SparseNorm, SparseRows
from vicinal.search.backend import ExactBackend
from vicinal.search.metrics.pairwise import PairwiseSearch, Wanted
from vicinal.search.metrics.parameters import Parameters, power_of
from vicinal.search.validation import check_finite_entries

_TILE_PAIRS = 1 << 19
_LEAST_COMMON = 128  # a shorter list is quick as it is
# Between these, no square of a difference overflows or loses a bit to underflow.
_USUAL_RANGE = 2.0**-400, 2.0**400


def sparse_search(
    name: str, matrix: Any, parameters: Parameters, n_jobs: int | None
) -> ExactBackend:
    power = power_of(name, parameters)
    if power not in (1, 2) or "w" in parameters:
        raise InputError(
            f"Metric {name!r} not valid for sparse input with weights, or with p other than 1 or "
            "2. Make X dense with .toarray(), or scale its columns yourself."
        )
    return SparseSearch(matrix, name, power, n_jobs)


class _SparseQueries(NamedTuple):
    queries: SparseRows
    slots: Integers  # for each stored value, its column's list in the inverted index
    extreme: Array  # the queries that get distances for keys, from a scan at each pair's own scale


class SparseSearch(PairwiseSearch):
    def __init__(self, matrix: Any, name: str, power: float, n_jobs: int | None) -> None:
        size, width = matrix.shape
        super().__init__(matrix, n_jobs)
        self._name, self._norm = name, SparseNorm(power == 2, width & -8, 0.0)
        self._index_type = np.int32 if max(size, width) < 2**31 else np.int64
        self._matrix = self._canonical(matrix, "X", copy=True)
        self._rows = self._summarized(self._lists(self._matrix, slice(0, size)))
        self._longest = int(np.diff(self._matrix.indptr).max())
        self._extreme = bool(self._extreme_rows(self._rows.lists).any())
        # Hashed features can have far more columns than values, and then only used ones are listed.
        self._used = np.unique(self._matrix.indices) if width > 2**20 + self._matrix.nnz else None
        self._columns = self._inverted()
        self.tile_queries, self.tile_rows = max(1, min(256, _TILE_PAIRS // size)), size
        self.pair_seconds = 2e-9 + 1e-10 * self._matrix.nnz / size

    def rows(self) -> Any:
        return self._matrix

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

    def _summarized(self, lists: Compressed) -> SparseRows:
        rows = SparseRows(lists, *np.ones((2, len(lists.starts) - 1)))
        if self._name == "cosine":
            sparse.invert_lengths(lists, np.empty(8), rows.factors)
        sparse.measure_sizes(rows, self._norm.squared)
        rows.sizes[rows.factors == 0] = 1  # so that the estimate of its keys is 2, as they are
        return rows

    def _extreme_rows(self, lists: Compressed) -> Array:
        """Which rows have a value that is too large or too small for the screen."""
        extreme = np.zeros(len(lists.starts) - 1, bool)
        if self._name != "cosine":
            sizes = np.abs(lists.values)
            if sizes.min(initial=1) >= _USUAL_RANGE[0] and sizes.max(initial=1) <= _USUAL_RANGE[1]:
                return extreme
            tiny = (sizes < _USUAL_RANGE[0]) & (sizes > 0) & self._norm.squared
            places = np.flatnonzero(tiny | (sizes > _USUAL_RANGE[1]))
            extreme[np.searchsorted(lists.starts, places, "right") - 1] = True
        return extreme

    def _slots(self, places: Array) -> Array:
        """Each column's list. The last is empty, for the columns that no row has."""
        if self._used is None:
            return places
        slots = np.searchsorted(self._used, places)
        return np.where(
            np.searchsorted(self._used, places, "right") > slots, slots, len(self._used)
        )

    def _inverted(self) -> Inverted:
        starts, places, values = self._rows.lists
        if self._name == "cosine":
            values = values * np.repeat(self._rows.factors, np.diff(starts))
        width = self._matrix.shape[1] if self._used is None else len(self._used) + 1
        parts = values, self._slots(places), self._matrix.indptr
        lists = self._lists(csr_array(parts, shape=(self.size, width)).tocsc(), slice(0, width))
        chosen = np.flatnonzero(np.diff(lists.starts) > max(_LEAST_COMMON, self.size // 4))
        common, common_places = np.zeros((len(chosen), self.size)), np.full(width, -1, np.int32)
        for place, column in enumerate(chosen.tolist()):
            entries = slice(*lists.starts[column : column + 2])
            common[place, lists.places[entries]] = lists.values[entries]
            common_places[column] = place
        return Inverted(lists, common, common_places)

    def prepare(self, queries: Any, span: slice) -> _SparseQueries:
        lists = self._lists(queries, span)
        slots = self._slots(lists.places).astype(np.int64)
        return _SparseQueries(
            self._summarized(lists), slots, self._extreme_rows(lists) | self._extreme
        )

    def measure(self, batch: _SparseQueries, rows: slice, wanted: Wanted, keys: Floats) -> None:
        queries, slots, extreme = batch
        terms = self._longest + len(slots)
        norm = self._norm._replace(slack=(terms + 16) * 2.0**-50)
        buffers = SparseBuffers(
            np.empty(sparse.LANES), np.empty(wanted.k), integers(wanted.k), wanted.row_filter
        )
        limits = np.where(
            extreme, -1.0, wanted.radii if wanted.k else self.key_limits(batch, wanted.radii)
        )
        sparse.screened_keys(norm, self._rows, self._columns, queries, slots, limits, buffers, keys)
        for query in np.flatnonzero(extreme).tolist():
            sparse.careful_distances(norm, self._rows, queries, query, buffers, keys[query])

    def distances(self, batch: _SparseQueries, keys: Floats, owners: Integers) -> Floats:
        if self._name == "cosine":
            return np.minimum(keys / 2, 2)
        if self._name == "sqeuclidean":
            with np.errstate(over="ignore"):
                return np.where(batch.extreme[owners], keys * keys, keys)
        return np.where(batch.extreme[owners], keys, np.sqrt(keys)) if self._norm.squared else keys

    def key_limits(self, batch: _SparseQueries, radii: Floats) -> Floats:
        with np.errstate(over="ignore"):
            radii = radii * (1 + 2.0**-20) + 2.0**-1000
            if self._name == "cosine":
                return 2 * radii
            if self._name == "sqeuclidean":
                return np.where(batch.extreme, np.sqrt(radii), radii)
            return np.where(batch.extreme, radii, radii * radii) if self._norm.squared else radii
