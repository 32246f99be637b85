"""The tuned search on dense numbers: Minkowski distances, and cosine by way of unit rows."""

from collections.abc import Callable, Iterator

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.progress import task
from vicinal.base.threads import run, spans, thread_count
from vicinal.search.backend import Neighborhoods, without_own_rows
from vicinal.search.engine import Engine, Form, Searcher, Slab
from vicinal.search.ordering import in_query_order
from vicinal.search.rows import Rows
from vicinal.search.scale import Scale, scale_of
from vicinal.search.survey import LocalSurvey
from vicinal.search.values import check_finite, stored_copy

_SLAB_VALUES = 1 << 23  # queries are converted this much at a time
_RANKED_VALUES = 1 << 17
_OWN_ROWS_AT_ONCE = 1 << 20  # They need no copy, and the more share a cell, the less is fetched.


class MinkowskiSearch:
    """A backend for any power above 0, infinity included.

    With power 2, the form "squared" leaves out the root, and "cosine" is half the squared distance
    between rows of unit length. A row of zeros has cosine distance 1 from every row.

    Without `copy` it reads the matrix in place if it can. A part of some rows gives the `scale` of
    them all, and its `first_row` for messages.
    """

    def __init__(
        self,
        matrix: Array,
        power: float,
        n_jobs: int | None,
        form: Form = "root",
        *,
        device: str | None = None,
        copy: bool = True,
        scale: Scale | None = None,
        first_row: int = 0,
    ) -> None:
        scale = scale or (Scale() if form == "cosine" else scale_of(LocalSurvey(matrix)))
        self._offsets, threads = scale.offsets, thread_count(n_jobs)
        # Offsets can round a column of very wide range, so only then are the rows kept twice.
        self._integers = None if self._offsets is None else np.array(matrix, copy=copy or None)
        stored = scale.stored(matrix, threads, copy, first_row)
        self.engine = Engine(stored, scale.exponent, power, form, threads, device)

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
        self,
        queries: Array | None,
        k: int,
        searcher: Searcher | None = None,
        radii: Floats | None = None,
    ) -> tuple[Floats, Integers]:
        """Rows past a query's radius may give way to NO_ROW."""
        count = self.engine.rows.size if queries is None else len(queries)
        distances, ids = np.empty((count, k)), integers(count, k)
        for span, slab in self._slabs(queries, count, k, searcher):
            self.engine.nearest(
                slab, distances[span], ids[span], radii if radii is None else radii[span]
            )
        return distances, ids

    def ranks(self, queries: Array, found: Neighborhoods) -> Floats:
        """For each neighbor found, two numbers that order it as its key does."""
        engine, counts = self.engine, np.diff(found.offsets)
        answered, ranks = np.flatnonzero(counts), np.empty((len(found.indices), 2))

        def rank(span: slice) -> None:
            some = answered[span]
            entries = slice(found.offsets[some[0]], found.offsets[some[-1] + 1])
            values = stored_copy(queries[some], "Q", 1, self._offsets)
            owners = np.repeat(np.arange(len(some)), counts[some])
            ranks[entries] = engine.ranks(values, owners, found.indices[entries])

        pieces = spans(len(answered), _RANKED_VALUES // max(32, engine.rows.width))
        run(rank, pieces, engine.threads, 1e-9 * len(ranks) * engine.rows.width)
        return ranks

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
        return without_own_rows(distances, ids, some) if queries is None else (distances, ids)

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
