"""Answers in batches, for more queries or neighbors than memory holds, and for sparse queries."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers, is_sparse
from vicinal.base.mapping import MappedFile, file_behind
from vicinal.base.progress import task
from vicinal.base.threads import spans
from vicinal.kernels.neighborhoods import Neighborhoods, in_query_order
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.search.backend import Backend
from vicinal.search.exact.radius import TooManyPairsError, limiting_pairs
from vicinal.search.metrics.catalog import NAN_METRICS
from vicinal.search.plan import Budget
from vicinal.search.validation import check_finite, check_finite_entries, take_rows

_GROWTH = 64  # the most by which a batch may exceed the one before it
_SHRINKAGE = 8  # the factor by which a batch shrinks if it had too many neighbors
_DENSIFIED_VALUES = 1 << 22

Own = Integers | range | None


def leaving_out(own: Own) -> RowFilter:
    if own is None:
        return EVERY_ROW
    return RowFilter(excluded=np.arange(own.start, own.stop) if isinstance(own, range) else own)


class Batches:
    """Queries to a backend with `size` rows. If they are some of those rows, `own` says which."""

    def __init__(
        self, backend: Backend, size: int, metric: str, queries: Any, own: Own, budget: Budget
    ) -> None:
        self._size, self._metric, self._budget = size, metric, budget
        self._source, self._own, self._file = queries, own, file_behind(queries)
        self._backend = FileChecking(backend, self._file.watch()) if self._file else backend
        self._count, self._width = queries.shape
        if is_sparse(queries):
            self._width = queries.nnz // max(1, self._count)
            check_finite_entries(queries, "Q")

    def nearest(self, k: int) -> Iterator[tuple[Floats, Integers]]:
        pieces = spans(self._count, self._budget.batch_size(self._width, k))
        if len(pieces) <= 1:
            yield self._backend.nearest(self._source, k, self._filter(slice(0, self._count)))
            return
        with task("Answering in batches", self._count) as advance:
            for span in pieces:
                found = self._backend.nearest(self._take(span), k, self._filter(span))
                advance(span.stop - span.start)
                yield found

    def within(self, radii: Floats) -> Iterator[Neighborhoods]:
        """The first batch fits even if every row is in range. Later ones are sized by the answers
        so far, and one that turns out to have too many neighbors is shrunk and tried again."""

        def search(queries: Any, span: slice) -> Neighborhoods:
            return self._backend.within(queries, radii[span].copy(), False, self._filter(span))

        size, start, most = self._budget.batch_size(self._width, self._size), 0, 1
        if size >= self._count:
            yield search(self._source, slice(0, self._count))
            return
        allowed = self._budget.most_pairs()
        with task("Answering in batches", self._count) as advance:
            while start < self._count:
                span = slice(start, min(start + size, self._count))
                count = span.stop - start
                try:
                    with limiting_pairs(allowed) if count > 1 else nullcontext():
                        found = search(self._take(span), span)
                except TooManyPairsError:
                    most = _SHRINKAGE * allowed // count
                    size = self._budget.batch_size(self._width, most)
                    continue
                advance(count)
                most = max(1, most // 2, 2 * len(found.indices) // count)
                size = min(_GROWTH * size, self._budget.batch_size(self._width, most))
                yield found
                start = span.stop

    def _filter(self, span: slice) -> RowFilter:
        return leaving_out(None if self._own is None else self._own[span])

    def _take(self, span: slice) -> Any:
        if self._file:
            self._file.check_unchanged()
            self._file.release()
        batch = take_rows(self._source, span)
        if self._metric not in NAN_METRICS and isinstance(batch, np.ndarray):
            check_finite(batch, "Q" if self._own is None else "X", span.start)
        return batch


class FileChecking(Backend):
    """A search that reads a file, and answers only while that file stays as it was."""

    def __init__(self, backend: Backend, file: MappedFile) -> None:
        self._backend, self._file = backend, file

    def nearest(self, *arguments: Any) -> tuple[Floats, Integers]:
        return self._file.reading(self._backend.nearest, *arguments)

    def within(self, *arguments: Any) -> Neighborhoods:
        return self._file.reading(self._backend.within, *arguments)


class Densifying(Backend):
    """Sparse queries to dense rows, made dense a few at a time."""

    def __init__(self, dense: Backend) -> None:
        self.dense = dense

    def nearest(self, queries: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        distances, ids = np.empty((queries.shape[0], k)), integers(queries.shape[0], k)
        for span, some in _densified(queries):
            distances[span], ids[span] = self.dense.nearest(some, k, row_filter.for_queries(span))
        return distances, ids

    def within(
        self, queries: Any, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        parts = []
        for span, some in _densified(queries):
            found = self.dense.within(some, radii[span], by_index, row_filter.for_queries(span))
            parts.append((np.arange(span.start, span.stop), found))
        return in_query_order(len(radii), parts)


def _densified(queries: Any) -> Iterator[tuple[slice, Array]]:
    check_finite_entries(queries, "Q")
    for span in spans(queries.shape[0], _DENSIFIED_VALUES // queries.shape[1]):
        yield span, queries[span].toarray()
