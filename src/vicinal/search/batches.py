"""Answers a batch at a time, for more queries or more neighbors than memory holds."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.base.mapping import file_behind
from vicinal.base.progress import task
from vicinal.base.threads import spans
from vicinal.search.allowance import TooManyPairsError, allowing
from vicinal.search.backend import Backend, Neighborhoods, without_own_rows
from vicinal.search.metrics.catalog import NAN_METRICS
from vicinal.search.metrics.reading import check_finite_entries, is_frame, is_sparse
from vicinal.search.shards.streamed import batch_size, budget_of, most_pairs
from vicinal.search.shards.watched import Watched
from vicinal.search.values import check_finite

_GROWTH = 64  # of one batch over the last, which shows how many rows a radius holds
_RETREAT = 8  # from a batch that had too many neighbors


class Batches:
    """The queries None are the backend's rows, which have this `shape`."""

    def __init__(
        self,
        backend: Backend,
        shape: tuple[int, int],
        metric: str,
        queries: Any,
        memory: int | None,
    ) -> None:
        self._backend, self._metric, self._budget = backend, metric, budget_of(memory)
        self._size, self._own = shape[0], queries is None
        self._source = backend.rows() if self._own else queries
        self._count, self._width = self._source.shape
        if file := file_behind(self._source):
            self._backend = Watched(backend, file.watch())
        self._file = file
        if is_sparse(self._source):
            self._width = self._source.nnz // max(1, self._count)
            if not self._own:
                check_finite_entries(queries, "Q")

    def nearest(self, k: int) -> Iterator[tuple[Floats, Integers]]:
        pieces = spans(self._count, batch_size(self._budget, self._width, k + self._own))
        if len(pieces) <= 1:
            yield self._backend.nearest(None if self._own else self._source, k)
            return
        with task("Answering in batches", self._count) as advance:
            for span in pieces:
                found = self._backend.nearest(self._take(span), k + self._own)
                advance(span.stop - span.start)
                own = np.arange(span.start, span.stop)
                yield without_own_rows(*found, own) if self._own else found

    def within(self, radii: Floats) -> Iterator[Neighborhoods]:
        """The first batch fits even if every row is in reach. Later ones go by those before,
        and one that turns out to have too many neighbors is cut short and tried again."""
        size, start, most = batch_size(self._budget, self._width, self._size), 0, 1
        if size >= self._count:
            yield self._backend.within(None if self._own else self._source, radii.copy(), False)
            return
        allowed = most_pairs(self._budget)
        with task("Answering in batches", self._count) as advance:
            while start < self._count:
                span = slice(start, min(start + size, self._count))
                count = span.stop - start
                try:
                    with allowing(allowed) if count > 1 else nullcontext():
                        found = self._backend.within(self._take(span), radii[span].copy(), False)
                except TooManyPairsError:
                    most = _RETREAT * allowed // count
                    size = batch_size(self._budget, self._width, most)
                    continue
                advance(count)
                most = max(1, most // 2, 2 * len(found.indices) // count)
                size = min(_GROWTH * size, batch_size(self._budget, self._width, most))
                yield found.without_own(start) if self._own else found
                start = span.stop

    def _take(self, span: slice) -> Any:
        if self._file:
            self._file.check_unchanged()
            self._file.release()
        batch = self._source.iloc[span] if is_frame(self._source) else self._source[span]
        if self._metric not in NAN_METRICS and isinstance(batch, np.ndarray):
            check_finite(batch, "X" if self._own else "Q", span.start)
        return batch
