"""A recall on top of any backend. Metrics that have no cells are answered exactly."""

from typing import Any

from vicinal.base.arrays import Floats, Integers
from vicinal.search.approximate.policy import ApproximateSearch, Frozen
from vicinal.search.approximate.recall import RecallBound
from vicinal.search.backend import Backend, Neighborhoods
from vicinal.search.metrics.mapped import MappedSearch
from vicinal.search.minkowski import MinkowskiSearch
from vicinal.search.shards.streamed import StreamedSearch

_NO_CELLS = "these rows or this metric have no approximate search"
_NO_ROOM = "an approximate search needs its rows to fit in memory"


class WithRecall:
    """A backend whose `nearest` may be approximate. `latest` describes its latest answer."""

    def __init__(self, exact: Backend, recall: float, seed: int) -> None:
        self._exact, self._recall = exact, recall
        # A metric that also bends the distances has too few columns to gain.
        self._mapped = exact if isinstance(exact, MappedSearch) and not exact.space.bend else None
        self._no_cells = _NO_ROOM if isinstance(exact, StreamedSearch) else _NO_CELLS
        inner = self._mapped.search if self._mapped else exact
        self._search = None
        if isinstance(inner, MinkowskiSearch):
            self._search = ApproximateSearch(inner, recall, seed)
        self.frozen: Frozen | None = None
        self.latest: RecallBound | None = None

    @property
    def calibrates(self) -> bool:
        """Does its effort depend on the batch?"""
        return self._search is not None and self.frozen is None

    def rows(self) -> Any:
        return self._exact.rows()

    def nearest(self, queries: Any | None, k: int) -> tuple[Floats, Integers]:
        if self._search is None:
            return self.exactly(self._no_cells).nearest(queries, k)
        points = self._mapped.mapped_queries(queries) if self._mapped else queries
        distances, ids, self.latest = self._search.nearest(points, k, self.frozen)
        return distances, ids

    def within(self, queries: Any | None, radii: Floats, by_index: bool) -> Neighborhoods:
        return self._exact.within(queries, radii, by_index)

    def exactly(self, reason: str) -> Backend:
        self.latest = RecallBound.exact(self._recall, reason)
        return self._exact

    def freeze(self, k: int) -> RecallBound:
        exact = Frozen(RecallBound.exact(self._recall, self._no_cells), None)
        self.restore(frozen := self._search.freeze(k) if self._search else exact)
        return frozen.recall

    def restore(self, frozen: Frozen) -> None:
        """Raise ValueError if the effort does not fit these rows."""
        if frozen.centroids and not (self._search and self._search.fits(frozen.centroids)):
            raise ValueError("the centroids do not fit the rows")
        self.frozen, self.latest = frozen, frozen.recall
