"""Distances that the user gives: a full matrix, a sparse graph of some pairs, or a function."""

from functools import partial
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, is_sparse
from vicinal.base.errors import InputError
from vicinal.kernels.neighborhoods import Neighborhoods, sort_lists
from vicinal.kernels.row_filter import RowFilter
from vicinal.search.metrics.pairwise import PairwiseSearch, Wanted
from vicinal.search.validation import Parameters, as_stored, check_finite_entries

_BATCH_PAIRS = 1 << 20


class PrecomputedSearch(PairwiseSearch):
    """A query is a row of distances to the training rows. In a graph, only stored entries count."""

    def __init__(self, matrix: Any, n_jobs: int | None) -> None:
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                f"Precomputed matrix must be square. Input is a {matrix.shape[0]}x{matrix.shape[1]}"
                " matrix. Give the distance between each pair of training rows."
            )
        super().__init__(matrix, n_jobs)
        if is_sparse(matrix):
            _check_graph(matrix, "X")
            self._rows = matrix.copy()
        else:
            self._rows = as_stored(matrix, "X", self.threads, copy=True)
            _check_signs(self._rows, "X")

    def prepare(self, queries: Array, span: slice) -> Array:
        _check_signs(queries[span], "Q")
        return queries[span]

    def measure(self, batch: Array, rows: slice, wanted: Wanted, keys: Floats) -> None:
        keys[:] = batch[:, rows]

    def nearest(self, queries: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        if not is_sparse(queries):
            return super().nearest(queries, k, row_filter)
        found = _edges(queries, by_index=False).filtered(row_filter)
        # As in scikit-learn, a training row's own entry is one of those that it needs.
        own = len(row_filter.excluded) > 0
        counts = np.minimum(np.diff(queries.indptr), np.diff(found.offsets) + own)
        if (fewest := counts.min(initial=k + own)) < k + own:
            raise InputError(
                f"{k + own} neighbors per samples are required, but some samples have only "
                f"{fewest} neighbors in precomputed graph matrix. Decrease number of neighbors "
                "used or recompute the graph with more neighbors."
            )
        places = found.offsets[:-1, None] + np.arange(k)
        return found.distances[places], found.indices[places]

    def within(
        self, queries: Any, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        if not is_sparse(queries):
            return super().within(queries, radii, by_index, row_filter)
        found = _edges(queries, by_index).filtered(row_filter)
        return found.keeping(found.distances <= radii[found.owners()])


def _edges(graph: Any, by_index: bool) -> Neighborhoods:
    _check_graph(graph, "Q")
    found = Neighborhoods(
        graph.indptr.astype(np.int64), graph.data.astype(np.float64), graph.indices.astype(np.int64)
    )
    sort_lists(found, by_index)
    return found


def _check_graph(graph: Any, name: str) -> None:
    check_finite_entries(graph, name)
    _check_signs(graph.data, name)


def _check_signs(distances: Array, name: str) -> None:
    if distances.size and distances.min() < 0:
        raise InputError(
            f"Negative values in data passed to precomputed distance matrix {name}. "
            "Give distances, not similarities."
        )


class FunctionSearch(PairwiseSearch):
    """Nothing is assumed of a user's function, so it meets every pair."""

    tile_rows, checks_values = 1024, True
    pair_seconds = 0  # This keeps the calls in the caller's thread, which the function may need.
    queries_per_build = 0

    def __init__(self, matrix: Any, function: Any, keywords: Parameters) -> None:
        if not callable(function):
            raise InputError("The metric 'pyfunc' needs a function. Give that as the metric.")
        super().__init__(matrix, n_jobs=1)
        self._rows = matrix.copy()
        self._function = partial(function, **keywords) if keywords else function
        self.tile_queries = max(1, _BATCH_PAIRS // max(self.size, self.tile_rows))

    def prepare(self, queries: Any, span: slice) -> list[Any]:
        points = queries[span]
        if is_sparse(self._rows) and not is_sparse(points):
            points = type(self._rows)(points)
        return self._one_by_one(points)

    def measure(self, batch: list[Any], rows: slice, wanted: Wanted, keys: Floats) -> None:
        others = self._one_by_one(self._rows[rows])
        for point, distances in zip(batch, keys, strict=True):
            distances[:] = _as_numbers([self._function(point, row) for row in others])
        keys[np.isnan(keys)] = np.inf

    def _one_by_one(self, rows: Any) -> list[Any]:
        """Copy each row, since the function may change it. As floats, differences cannot wrap."""
        rows = rows.astype(np.float64 if rows.dtype.kind in "iuf" else rows.dtype)
        return [rows[i : i + 1] for i in range(rows.shape[0])] if is_sparse(rows) else list(rows)


def _as_numbers(results: list[Any]) -> Floats:
    try:
        if any(result is None for result in results):
            raise TypeError("it returned None")
        return np.array(results, np.float64).reshape(len(results))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The metric must return one number for two rows, not {results[0]!r}."
        ) from error
