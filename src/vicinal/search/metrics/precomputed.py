"""Distances that the user has measured: a full matrix, or a sparse graph of some pairs."""

from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.errors import InputError
from vicinal.search.backend import Backend, Neighborhoods
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.reading import check_finite_entries, is_sparse
from vicinal.search.metrics.tiles import Goal, TileScan
from vicinal.search.ordering import sort_lists
from vicinal.search.values import check_finite, stored_copy


def build(name: str, matrix: Any, parameters: Parameters, n_jobs: int | None) -> Backend:
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"Precomputed matrix must be square. Input is a {matrix.shape[0]}x{matrix.shape[1]} "
            "matrix. Give the distance between each pair of training rows."
        )
    return PrecomputedSearch(matrix, n_jobs)


class PrecomputedSearch(TileScan):
    """A query is a row of distances to the training rows. In a graph, only stored entries count."""

    def __init__(self, matrix: Any, n_jobs: int | None) -> None:
        super().__init__(matrix.shape[0], n_jobs)
        if is_sparse(matrix):
            _check_graph(matrix, "X")
            self._rows = matrix.copy()
        else:
            self._rows = stored_copy(matrix, "X", self.threads)
            _check_signs(self._rows, "X")

    def rows(self) -> Any:
        return self._rows

    def prepare(self, queries: Array | None, span: slice) -> Array:
        if queries is None:
            return self._rows[span]
        check_finite(queries[span], "Q", span.start)
        _check_signs(queries[span], "Q")
        return queries[span]

    def measure(self, batch: Array, rows: slice, goal: Goal, keys: Floats) -> None:
        keys[:] = batch[:, rows]

    def nearest(self, queries: Any | None, k: int) -> tuple[Floats, Integers]:
        graph = self._rows if queries is None else queries
        if not is_sparse(graph):
            return super().nearest(queries, k)
        # As in scikit-learn, a training row's own entry is one of those that it needs.
        needed, fewest = k + (queries is None), np.diff(graph.indptr).min(initial=self.size + 1)
        if fewest < needed:
            raise InputError(
                f"{needed} neighbors per samples are required, but some samples have only "
                f"{fewest} neighbors in precomputed graph matrix. Decrease number of neighbors "
                "used or recompute the graph with more neighbors."
            )
        found = _edges(graph, queries is None, by_index=False)
        places = found.offsets[:-1, None] + np.arange(k)
        return found.distances[places], found.indices[places]

    def within(self, queries: Any | None, radii: Floats, by_index: bool) -> Neighborhoods:
        graph = self._rows if queries is None else queries
        if not is_sparse(graph):
            return super().within(queries, radii, by_index)
        found = _edges(graph, queries is None, by_index)
        return found.keeping(found.distances <= radii[found.owners()])


def _edges(graph: Any, own: bool, by_index: bool) -> Neighborhoods:
    if not own:
        _check_graph(graph, "Q")
    found = Neighborhoods(
        graph.indptr.astype(np.int64), graph.data.astype(np.float64), graph.indices.astype(np.int64)
    )
    sort_lists(found, by_index)
    return found.without_own(0) if own else found


def _check_graph(graph: Any, name: str) -> None:
    check_finite_entries(graph, name)
    _check_signs(graph.data, name)


def _check_signs(distances: Array, name: str) -> None:
    if distances.size and distances.min() < 0:
        raise InputError(
            f"Negative values in data passed to precomputed distance matrix {name}. "
            "Give distances, not similarities."
        )
