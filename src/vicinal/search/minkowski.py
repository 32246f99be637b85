"""The tuned search on dense numbers: Minkowski distances, and cosine by way of unit rows."""

from collections.abc import Callable, Iterator

import numpy as np

from vicinal.base.progress import task
from vicinal.search.arrays import Array, Floats, Integers, integers
from vicinal.search.backend import Neighborhoods
from vicinal.search.engine import Engine, Form, Searcher, Slab
from vicinal.search.ordering import in_query_order
from vicinal.search.rows import Rows
from vicinal.search.threads import spans, thread_count
from vicinal.search.values import check_finite, integer_offsets, stored_copy

_SLAB_VALUES = 1 << 23  # queries are converted this much at a time
_OWN_ROWS_AT_ONCE = 1 << 20  # They need no copy, and the more share a cell, the less is fetched.


class MinkowskiSearch:
    """A backend for any power above 0, infinity included. It copies the matrix that it is given.

    With power 2, the form "squared" leaves out the root, and "cosine" is half the squared distance
    between rows of unit length. A row of zeros has cosine distance 1 from every row.
    """

    def __init__(self, matrix: Array, power: float, n_jobs: int | None, form: Form = "root"):
        self._offsets = None if form == "cosine" else integer_offsets(matrix)
        # Offsets can round a column of very wide range, so only then are the rows kept twice.
        self._integers = None if self._offsets is None else matrix.copy()
        threads = thread_count(n_jobs)
        self.engine = Engine(stored_copy(matrix, "X", threads, self._offsets), power, form, threads)

    def rows(self) -> Array:
        """The values as given: integers above 2**53, or else uint8, float32 or float64."""
        return self.engine.values(slice(None)) if self._integers is None else self._integers

    def _slabs(
        self, queries: Array | None, count: int, k: int, searcher: Searcher | None = None
    ) -> Iterator[tuple[slice, Slab]]:
        engine = self.engine
        size = _SLAB_VALUES // max(8, engine.rows.width, 2 * k)
        if searcher and queries is None and not engine.exponent:
            size = max(size, _OWN_ROWS_AT_ONCE)
        searcher = searcher or engine.planner.searcher(count, k)
        with task("Searching", count) as advance:
            for span in spans(count, size):
                if queries is None:
                    yield span, Slab(engine.values(span), span.start, searcher, advance)
                else:
                    values = stored_copy(
                        queries[span], "Q", engine.threads, self._offsets, span.start
                    )
                    yield span, Slab(values, -1, searcher, advance)

    def nearest(
        self, queries: Array | None, k: int, searcher: Searcher | None = None
    ) -> tuple[Floats, Integers]:
        count = self.engine.rows.size if queries is None else len(queries)
        distances, ids = np.empty((count, k)), integers(count, k)
        for span, slab in self._slabs(queries, count, k, searcher):
            self.engine.nearest(slab, distances[span], ids[span])
        return distances, ids

    def graph_by(
        self, write: Callable[[Floats, Integers], None], k: int
    ) -> tuple[Floats, Integers]:
        """The rows' own graph, from a function that writes all its keys and indices at once."""
        engine = self.engine
        distances, ids = np.empty((engine.rows.size, k)), integers(engine.rows.size, k)
        write(distances, ids)
        slab = Slab(engine.values(slice(None)), 0, engine.planner.scan, lambda _done: None)
        undirected = (
            engine.rows.factors == 0 if engine.form == "cosine" else np.zeros(len(ids), bool)
        )
        engine.finish(slab, engine.rows, undirected, distances, ids)
        return distances, ids

    def nearest_to_some(
        self, queries: Array | None, some: Integers, k: int, searcher: Searcher
    ) -> tuple[Floats, Integers]:
        """The rows `some` of what `nearest` would give."""
        shape = len(some), k + (queries is None)
        distances, ids = np.empty(shape), integers(*shape)
        slab = Slab(self._some(queries, some), -1, searcher, lambda _done: None)
        self.engine.nearest(slab, distances, ids)
        if queries is not None:
            return distances, ids
        others = np.argsort(ids == some[:, None], axis=1, kind="stable")[:, :k]
        return np.take_along_axis(distances, others, 1), np.take_along_axis(ids, others, 1)

    def as_queries(self, queries: Array | None, some: Integers) -> Rows:
        """Some of the queries, as a searcher gets them."""
        return self.engine.fitted(self._some(queries, some))[0]

    def _some(self, queries: Array | None, some: Integers) -> Array:
        if queries is None:
            return self.engine.values(some)
        if not np.isfinite(queries[some]).all():
            check_finite(queries, "Q", 0)  # names the first such row, by its number in the batch
        return stored_copy(queries[some], "Q", self.engine.threads, self._offsets)

    def within(self, queries: Array | None, radii: Floats, by_index: bool) -> Neighborhoods:
        parts = [
            (members + span.start, part)
            for span, slab in self._slabs(queries, len(radii), 1)
            for members, part in self.engine.within(slab, radii[span], by_index)
        ]
        return in_query_order(len(radii), parts)
