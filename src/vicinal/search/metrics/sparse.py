"""Euclidean, Manhattan and cosine search on sparse rows, through an inverted index."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.errors import InputError
from vicinal.search.backend import Backend, Neighborhoods
from vicinal.search.metrics import sparse_keys
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.parameters import power_of
from vicinal.search.metrics.reading import check_finite_entries, is_sparse
from vicinal.search.metrics.sparse_keys import Inverted, Lists, Room, Shape, SparseRows
from vicinal.search.metrics.tiles import Goal, TileScan

_TILE_PAIRS = 1 << 19
_LEAST_COMMON = 128  # a shorter list is quick as it is
# Between these, no square of a difference overflows or loses a bit to underflow.
_TAME = 2.0**-400, 2.0**400


def build(name: str, matrix: Any, parameters: Parameters, n_jobs: int | None) -> Backend:
    power = power_of(name, parameters)
    if power not in (1, 2) or "w" in parameters:
        raise InputError(
            f"Metric {name!r} not valid for sparse input with weights, or with p other than 1 or "
            "2. Make X dense with .toarray(), or scale its columns yourself."
        )
    return SparseSearch(matrix, name, power, n_jobs)


class _Batch(NamedTuple):
    queries: SparseRows
    slots: Integers  # for each stored value, its column's list in the inverted index
    wild: Array  # the queries that get distances for keys, from a scan at each pair's own scale


class SparseSearch(TileScan):
    def __init__(self, matrix: Any, name: str, power: float, n_jobs: int | None) -> None:
        size, width = matrix.shape
        super().__init__(size, n_jobs)
        self._name, self._shape = name, Shape(power == 2, width & -8, 0.0)
        self._index_type = np.int32 if max(size, width) < 2**31 else np.int64
        self._matrix = self._canonical(matrix, "X", copy=True)
        self._rows = self._summarized(self._lists(self._matrix, slice(0, size)))
        self._longest = int(np.diff(self._matrix.indptr).max())
        self._wild = bool(self._untamed(self._rows.lists).any())
        # Hashed features can have far more columns than values, and then only used ones are listed.
        self._used = np.unique(self._matrix.indices) if width > 2**20 + self._matrix.nnz else None
        self._columns = self._inverted()
        self.tile_queries, self.tile_rows = max(1, min(256, _TILE_PAIRS // size)), size
        self.pair_seconds = 2e-9 + 1e-10 * self._matrix.nnz / size

    def rows(self) -> Any:
        return self._matrix

    def nearest(self, queries: Any | None, k: int) -> tuple[Floats, Integers]:
        return super().nearest(None if queries is None else self._canonical(queries, "Q"), k)

    def within(self, queries: Any | None, radii: Floats, by_index: bool) -> Neighborhoods:
        return super().within(
            None if queries is None else self._canonical(queries, "Q"), radii, by_index
        )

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

    def _lists(self, matrix: Any, span: slice) -> Lists:
        starts = matrix.indptr[span.start : span.stop + 1].astype(np.int64)
        entries = slice(starts[0], starts[-1])
        places = np.require(matrix.indices[entries], self._index_type, ["C", "W"])
        return Lists(starts - starts[0], places, np.require(matrix.data[entries], None, ["C", "W"]))

    def _summarized(self, lists: Lists) -> SparseRows:
        rows = SparseRows(lists, *np.ones((2, len(lists.starts) - 1)))
        if self._name == "cosine":
            sparse_keys.invert_lengths(lists, np.empty(8), rows.factors)
        sparse_keys.measure_sizes(rows, self._shape.squared)
        rows.sizes[rows.factors == 0] = 1  # so that the estimate of its keys is 2, as they are
        return rows

    def _untamed(self, lists: Lists) -> Array:
        """Which rows have a value that is too large or too small for the screen."""
        wild = np.zeros(len(lists.starts) - 1, bool)
        if self._name != "cosine":
            sizes = np.abs(lists.values)
            if sizes.min(initial=1) >= _TAME[0] and sizes.max(initial=1) <= _TAME[1]:
                return wild
            tiny = (sizes < _TAME[0]) & (sizes > 0) & self._shape.squared
            places = np.flatnonzero(tiny | (sizes > _TAME[1]))
            wild[np.searchsorted(lists.starts, places, "right") - 1] = True
        return wild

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

    def prepare(self, queries: Any | None, span: slice) -> _Batch:
        lists = self._lists(self._matrix if queries is None else queries, span)
        slots = self._slots(lists.places).astype(np.int64)
        return _Batch(self._summarized(lists), slots, self._untamed(lists) | self._wild)

    def measure(self, batch: _Batch, rows: slice, goal: Goal, keys: Floats) -> None:
        queries, slots, wild = batch
        terms = self._longest + len(slots)
        shape = self._shape._replace(slack=(terms + 16) * 2.0**-50)
        room = Room(np.empty(sparse_keys.LANES), np.empty(goal.k), integers(goal.k))
        limits = np.where(wild, -1.0, goal.radii if goal.k else self.key_limits(batch, goal.radii))
        sparse_keys.screened_keys(
            shape, self._rows, self._columns, queries, slots, limits, room, keys
        )
        for query in np.flatnonzero(wild).tolist():
            sparse_keys.careful_distances(shape, self._rows, queries, query, room, keys[query])

    def distances(self, batch: _Batch, keys: Floats, owners: Integers) -> Floats:
        if self._name == "cosine":
            return np.minimum(keys / 2, 2)
        if self._name == "sqeuclidean":
            with np.errstate(over="ignore"):
                return np.where(batch.wild[owners], keys * keys, keys)
        return np.where(batch.wild[owners], keys, np.sqrt(keys)) if self._shape.squared else keys

    def key_limits(self, batch: _Batch, radii: Floats) -> Floats:
        with np.errstate(over="ignore"):
            radii = radii * (1 + 2.0**-20) + 2.0**-1000
            if self._name == "cosine":
                return 2 * radii
            if self._name == "sqeuclidean":
                return np.where(batch.wild, np.sqrt(radii), radii)
            return np.where(batch.wild, radii, radii * radii) if self._shape.squared else radii
