"""The search for metrics that measure every pair: a tile of pairs at a time."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.cores import thread_count
from vicinal.base.progress import task
from vicinal.base.threads import gather, spans
from vicinal.kernels.neighborhoods import Neighborhoods, by_query, in_query_order, sort_lists
from vicinal.kernels.pairwise import keep_nearest, sort_heaps
from vicinal.kernels.row_filter import RowFilter, permitted
from vicinal.kernels.sorting import Pairs
from vicinal.kernels.topk import NO_ROW
from vicinal.search.backend import ExactBackend
from vicinal.search.exact.radius import current_pair_limit
from vicinal.search.exact.searcher import Route
from vicinal.search.validation import check_in_pieces

Result = TypeVar("Result")


class Wanted(NamedTuple):
    """What some queries need: their k nearest rows, or else all rows within their radii."""

    k: int
    radii: Floats
    row_filter: RowFilter


class PairwiseSearch(ExactBackend):
    """The backend of a metric that has no bounds. A subclass gives `_rows` and `measure`.

    Dense rows and queries are checked to be finite here, unless the metric `checks_values` itself.
    """

    route: Route = "pairwise"
    tile_queries, tile_rows = 32, 2048  # a tile stays in the second-level cache
    pair_seconds = 1e-9  # a rough time for one pair
    queries_per_build = 30  # the queries that take about as long as building the search
    checks_values = False
    _rows: Any

    def __init__(self, matrix: Any, n_jobs: int | None, name: str = "X") -> None:
        self.size, self._n_jobs = matrix.shape[0], n_jobs
        self._check(matrix, name)

    @property
    def threads(self) -> int:
        return thread_count(self._n_jobs)

    def rows(self) -> Any:
        return self._rows

    def gathering_pays(self, queries: int, k: int, permitted: int) -> bool:
        return permitted * (queries + self.queries_per_build) < self.size * queries

    def encoded(self, queries: Any) -> Any:
        """Convert the queries in any way that must be done to all of them at once."""
        return queries

    def prepare(self, queries: Any, span: slice) -> Any:
        """Some of the queries, in the form that `measure` reads."""
        return queries[span]

    @abstractmethod
    def measure(self, batch: Any, rows: slice, wanted: Wanted, keys: Floats) -> None:
        """Fill in a key for each query in the batch and each of these rows.

        A key orders the rows as the distance does, and NaN marks a pair that is no candidate.
        """

    def distances(self, batch: Any, keys: Floats, owners: Integers) -> Floats:
        """The distance of each key, whose query in the batch is `owners`."""
        return keys

    def key_limits(self, batch: Any, radii: Floats) -> Floats:
        """No row within a query's radius has a larger key."""
        return radii

    def nearest(self, queries: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        self._check(queries, "Q")
        queries = self.encoded(queries)
        count = queries.shape[0]
        distances, ids = np.full((count, k), np.inf), np.full((count, k), NO_ROW)

        def work(span: slice, stop: Array) -> None:
            batch, heaps = self.prepare(queries, span), (distances[span], ids[span])
            wanted = Wanted(k, np.full(len(heaps[0]), np.inf), row_filter.for_queries(span))
            for first, keys in self._tiles(batch, wanted, stop):
                keep_nearest(keys, first, wanted.row_filter, *heaps)
            sort_heaps(*heaps)
            distances[span] = self.distances(batch, heaps[0], np.arange(len(heaps[0]))[:, None])

        self._in_tasks(count, work)
        return distances, ids

    def within(
        self, queries: Any, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        self._check(queries, "Q")
        queries, pair_limit = self.encoded(queries), current_pair_limit()

        def work(span: slice, stop: Array) -> tuple[Integers, Neighborhoods]:
            batch = self.prepare(queries, span)
            wanted = Wanted(0, radii[span], row_filter.for_queries(span))
            limits, members = self.key_limits(batch, wanted.radii), np.arange(len(wanted.radii))
            parts = []
            for first, keys in self._tiles(batch, wanted, stop):
                parts.append(_keys_within(keys, first, limits, wanted.row_filter))
                pair_limit.spend(len(parts[-1].ids))
            pairs = Pairs(*map(np.concatenate, zip(*parts, strict=True)))
            found = by_query(pairs, len(pairs.ids), len(members))
            del parts, pairs
            sort_lists(found, by_index)
            owners = found.owners()
            found = found._replace(distances=self.distances(batch, found.distances, owners))
            return members + span.start, found.keeping(found.distances <= wanted.radii[owners])

        return in_query_order(len(radii), self._in_tasks(len(radii), work))

    def _check(self, matrix: Any, name: str) -> None:
        if not self.checks_values and isinstance(matrix, np.ndarray):
            check_in_pieces(matrix, name, self.threads)

    def _tiles(self, batch: Any, wanted: Wanted, stop: Array) -> Iterator[tuple[int, Floats]]:
        """Each tile's first row and keys. The next tile overwrites them."""
        count = len(wanted.radii)
        step = min(self.size, self.tile_rows * max(1, self.tile_queries // count))
        room = np.empty(count * step)
        for first in range(0, self.size, step):
            rows = slice(first, min(first + step, self.size))
            keys = room[: count * (rows.stop - first)].reshape(count, -1)
            self.measure(batch, rows, wanted, keys)
            yield first, keys
            if stop[0]:
                return

    def _in_tasks(
        self, count: int, work: Callable[[slice, Array], Result], most: int = 0
    ) -> list[Result]:
        seconds = count * self.size * self.pair_seconds
        share = -(-count // self.threads) if seconds > 5e-4 else count
        # With few rows, more queries make a tile that is worth the calls.
        most = most or self.tile_queries * max(1, min(16, self.tile_rows // self.size))
        with task("Searching", count) as advance:
            return gather(work, spans(count, min(most, share)), self.threads, seconds, advance)


def _keys_within(keys: Floats, first: int, limits: Floats, row_filter: RowFilter) -> Pairs:
    places = np.flatnonzero(keys <= limits[:, None])
    owners, rows = np.divmod(places, keys.shape[1])
    kept = permitted(row_filter, owners, rows + first)
    return Pairs(owners[kept], rows[kept] + first, keys.reshape(-1)[places[kept]])
