"""A recall on top of any backend. Metrics that have no cells are answered exactly."""

from typing import Any

from vicinal.search.approximate.policy import ApproximateSearch, Frozen
from vicinal.search.approximate.recall import RecallBound
from vicinal.search.arrays import Floats, Integers
from vicinal.search.backend import Backend, Neighborhoods
from vicinal.search.metrics.mapped import MappedSearch
from vicinal.search.minkowski import MinkowskiSearch

_NO_CELLS = "these rows or this metric have no approximate search"


class WithRecall:
    """A backend whose `nearest` may be approximate. `latest` describes its latest answer."""

    def __init__(self, exact: Backend, recall: float, seed: int) -> None:
        self._exact, self._recall = exact, recall
        # Not subclasses, which also map the distances, and have too few columns to gain.
        self._mapped = exact if type(exact) is MappedSearch else None
        inner = self._mapped.search if self._mapped else exact
        self._search = None
        if isinstance(inner, MinkowskiSearch):
            self._search = ApproximateSearch(inner, recall, seed)
        self.frozen: Frozen | None = None
        self.latest: RecallBound | None = None

    def rows(self) -> Any:
        return self._exact.rows()

    def nearest(self, queries: Any | None, k: int) -> tuple[Floats, Integers]:
        if self._search is None:
            return self.exactly(_NO_CELLS).nearest(queries, k)
        points = self._mapped.mapped_queries(queries) if self._mapped else queries
        distances, ids, self.latest = self._search.nearest(points, k, self.frozen)
        return distances, ids

    def within(self, queries: Any | None, radii: Floats, by_index: bool) -> Neighborhoods:
        return self._exact.within(queries, radii, by_index)

    def exactly(self, reason: str) -> Backend:
        self.latest = RecallBound.exact(self._recall, reason)
        return self._exact

    def freeze(self, k: int) -> RecallBound:
        exact = Frozen(RecallBound.exact(self._recall, _NO_CELLS), None)
        self.restore(frozen := self._search.freeze(k) if self._search else exact)
        return frozen.recall

    def restore(self, frozen: Frozen) -> None:
        """Raise ValueError if the effort does not fit these rows."""
        if frozen.centroids and not (self._search and self._search.fits(frozen.centroids)):
            raise ValueError("the centroids do not fit the rows")
        self.frozen, self.latest = frozen, frozen.recall
