"""The tuned search on dense numbers: Minkowski distances, and cosine by way of unit rows."""

from collections.abc import Iterator

import numpy as np

from vicinal.base.progress import task
from vicinal.search.arrays import Array, Floats, Integers, integers
from vicinal.search.backend import Neighborhoods
from vicinal.search.engine import Engine, Form, Slab
from vicinal.search.ordering import in_query_order
from vicinal.search.threads import spans, thread_count
from vicinal.search.values import integer_offsets, stored_copy

_SLAB_VALUES = 1 << 23  # queries are converted this much at a time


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
        self._engine = Engine(
            stored_copy(matrix, "X", threads, self._offsets), power, form, threads
        )

    def rows(self) -> Array:
        """The values as given: integers above 2**53, or else uint8, float32 or float64."""
        return self._engine.values(slice(None)) if self._integers is None else self._integers

    def _slabs(self, queries: Array | None, count: int, k: int) -> Iterator[tuple[slice, Slab]]:
        engine = self._engine
        searcher = engine.planner.searcher(count, k)
        with task("Searching", count) as advance:
            for span in spans(count, _SLAB_VALUES // max(8, engine.rows.width, 2 * k)):
                if queries is None:
                    yield span, Slab(engine.values(span), span.start, searcher, advance)
                else:
                    values = stored_copy(
                        queries[span], "Q", engine.threads, self._offsets, span.start
                    )
                    yield span, Slab(values, -1, searcher, advance)

    def nearest(self, queries: Array | None, k: int) -> tuple[Floats, Integers]:
        count = self._engine.rows.size if queries is None else len(queries)
        distances, ids = np.empty((count, k)), integers(count, k)
        for span, slab in self._slabs(queries, count, k):
            self._engine.nearest(slab, distances[span], ids[span])
        return distances, ids

    def within(self, queries: Array | None, radii: Floats, by_index: bool) -> Neighborhoods:
        parts = [
            (members + span.start, part)
            for span, slab in self._slabs(queries, len(radii), 1)
            for members, part in self._engine.within(slab, radii[span], by_index)
        ]
        return in_query_order(len(radii), parts)
