"""Sparse queries against dense rows, expanded a few at a time."""

from typing import Any

import numpy as np

from vicinal.base.arrays import Floats, Integers, integers
from vicinal.base.threads import spans
from vicinal.search.backend import Backend, Neighborhoods
from vicinal.search.metrics.reading import check_finite_entries
from vicinal.search.ordering import in_query_order

_SLAB_VALUES = 1 << 22


class ExpandingQueries:
    def __init__(self, dense: Backend) -> None:
        self._dense = dense

    def rows(self) -> Any:
        return self._dense.rows()

    def nearest(self, queries: Any, k: int) -> tuple[Floats, Integers]:
        distances, ids = np.empty((queries.shape[0], k)), integers(queries.shape[0], k)
        for span in _slabs(queries):
            distances[span], ids[span] = self._dense.nearest(queries[span].toarray(), k)
        return distances, ids

    def within(self, queries: Any, radii: Floats, by_index: bool) -> Neighborhoods:
        parts = [
            (
                np.arange(span.start, span.stop),
                self._dense.within(queries[span].toarray(), radii[span], by_index),
            )
            for span in _slabs(queries)
        ]
        return in_query_order(len(radii), parts)


def _slabs(queries: Any) -> list[slice]:
    check_finite_entries(queries, "Q")
    return spans(queries.shape[0], _SLAB_VALUES // queries.shape[1])
