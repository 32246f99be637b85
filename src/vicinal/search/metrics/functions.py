"""A user's own function. Nothing is assumed of it, so it meets every pair."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vicinal.base.arrays import Floats, Integers, integers
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.threads import spans
from vicinal.search.allowance import current_allowance
from vicinal.search.backend import Backend, Neighborhoods
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.reading import is_sparse
from vicinal.search.ordering import in_query_order, sort_lists

_BATCH_PAIRS = 1 << 20
_BLOCK_ROWS = 1024


def build(name: str, matrix: Any, parameters: Parameters, n_jobs: int | None) -> Backend:
    keywords = dict(parameters)
    if not callable(function := keywords.pop("func", None)):
        raise InputError("The metric 'pyfunc' needs a function. Give the function as the metric.")
    return FunctionSearch(matrix, function, keywords)


class FunctionSearch:
    """Calls come from the caller's thread alone, since the function may not be safe in others."""

    def __init__(self, matrix: Any, function: Callable[..., Any], keywords: Parameters) -> None:
        self._rows = matrix.copy()
        self._function = partial(function, **keywords) if keywords else function

    def rows(self) -> Any:
        return self._rows

    def nearest(self, queries: Any | None, k: int) -> tuple[Floats, Integers]:
        count = (self._rows if queries is None else queries).shape[0]
        distances, ids = np.empty((count, k)), integers(count, k)

        def keep(query: int, ranked: Floats, order: Integers) -> None:
            distances[query], ids[query] = ranked[:k], order[:k]

        self._rank(queries, count, keep)
        return distances, ids

    def within(self, queries: Any | None, radii: Floats, by_index: bool) -> Neighborhoods:
        parts, allowance = [], current_allowance()

        def keep(query: int, ranked: Floats, order: Integers) -> None:
            near = ranked <= radii[query]
            found = Neighborhoods(np.array([0, near.sum()]), ranked[near], order[near])
            allowance.spend(len(found.indices))
            if by_index:
                sort_lists(found, by_index)
            parts.append((np.array([query]), found))

        self._rank(queries, len(radii), keep)
        return in_query_order(len(radii), parts)

    def _rank(
        self, queries: Any | None, count: int, keep: Callable[[int, Floats, Integers], None]
    ) -> None:
        with task("Searching", count) as advance:
            for span in spans(count, _BATCH_PAIRS // self._rows.shape[0]):
                tile = self._measure((self._rows if queries is None else queries)[span])
                for query, distances in enumerate(tile, span.start):
                    order = np.argsort(distances, kind="stable")
                    if queries is None:
                        order = order[order != query]
                    keep(query, distances[order], order)
                advance(len(tile))

    def _measure(self, queries: Any) -> Floats:
        if is_sparse(self._rows) and not is_sparse(queries):
            queries = type(self._rows)(queries)
        function, points = self._function, self._one_by_one(queries)
        tile = np.empty((len(points), self._rows.shape[0]))
        for block in spans(tile.shape[1], _BLOCK_ROWS):
            rows = self._one_by_one(self._rows[block])
            for point, distances in zip(points, tile, strict=True):
                distances[block] = _as_numbers([function(point, row) for row in rows])
        tile[np.isnan(tile)] = np.inf
        return tile

    def _one_by_one(self, rows: Any) -> list[Any]:
        """Copies, which the function may change. Numbers are floats, so differences cannot wrap."""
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
