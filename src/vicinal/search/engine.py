"""The exact search of dense rows by a Minkowski distance.

Queries go to a searcher in tasks, or at once if the search is short. Their keys come back in the
array of `distances`, and are turned into distances in place.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.progress import Advance, task
from vicinal.base.threads import spans
from vicinal.kernels.neighborhoods import Neighborhoods, in_query_order
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.kernels.topk import NO_ROW, set_search_radii
from vicinal.search.backend import Screening
from vicinal.search.exact.radius import RadiusSearch
from vicinal.search.exact.scaling import MinkowskiSpace, Scale
from vicinal.search.exact.searcher import NEVER_STOP, HostSearcher, Route, Searcher, fill_nearest
from vicinal.search.exact.stored import QueryBlock, StoredRows
from vicinal.search.plan import Plan, Planner
from vicinal.search.validation import is_readable

_BLOCK_VALUES = 1 << 23  # queries are converted this much at a time
_UNCONVERTED_AT_ONCE = 1 << 20  # queries. The more of them share a cell, the less is fetched.
_SHORT, _SHORT_ALONE = 4e-4, 2e-3  # in seconds, with threads to spare and without


class Engine(StoredRows, Screening):
    """The backend for a `MinkowskiSpace`. A shard gives the `scale` of all the rows."""

    space: MinkowskiSpace

    def __init__(
        self,
        matrix: Array,
        space: MinkowskiSpace,
        plan: Plan,
        copy: bool,
        name: str,
        scale: Scale | None = None,
    ) -> None:
        self.plan = plan
        super().__init__(matrix, space, copy, name, scale)
        self.planner = Planner(self.stored, self.norm, plan)
        self.is_indivisible = self.scale.rounds(space.power)

    @property
    def threads(self) -> int:
        return self.plan.threads

    @property
    def route(self) -> Route:
        return self.planner.route

    def warm(self, cache: Mapping[str, Array] | None = None) -> None:
        self.planner.warm(cache)

    def to_cache(self) -> dict[str, Array]:
        return self.planner.to_cache()

    def expect_more(self) -> None:
        self.planner.expect_more()

    def nbytes(self, given: Array) -> int:
        copied = not np.may_share_memory(self.stored.data, given)
        return self.stored.data.nbytes * copied + self.stored.factors.nbytes + self.planner.nbytes

    def gathering_pays(self, queries: int, k: int, permitted: int) -> bool:
        return self.planner.gathering_pays(queries, k, permitted)

    def nearest(
        self,
        queries: Array,
        k: int,
        row_filter: RowFilter,
        searcher: Searcher | None = None,
        radii: Floats | None = None,
        permitted: int | None = None,
    ) -> tuple[Floats, Integers]:
        count, size = len(queries), 0
        answers = distances, ids = np.empty((count, k)), np.empty((count, k), np.int64)
        if searcher:
            size = _UNCONVERTED_AT_ONCE * (self.takes_queries_as_given and is_readable(queries))
            seconds = searcher.seconds(count, k)
        else:
            searcher, seconds = self.planner.choose(count, k, permitted)
        is_short = seconds < _SHORT or (seconds < _SHORT_ALONE and self.threads == 1)
        if is_short and radii is None and count and isinstance(searcher, HostSearcher):
            rows = self.ordinary_rows(queries) if count <= searcher.task_size else None
            if rows and searcher.answer(
                rows, *searcher.arrange(rows, 1), row_filter, answers, NEVER_STOP
            ):
                self.to_distances(distances)
                return answers
        with task("Searching", count) as advance:
            for span in spans(count, max(size, self._block_size(k))):
                block = self.block(queries, span, row_filter)
                limits = None if radii is None else self.key_limits(radii[span])
                self._fill(block, searcher, limits, advance, (distances[span], ids[span]))
        return answers

    def nearest_within(
        self, queries: Array, k: int, row_filter: RowFilter, radii: Floats
    ) -> tuple[Floats, Integers]:
        return self.nearest(queries, k, row_filter, radii=radii)

    def within(
        self,
        queries: Array,
        radii: Floats,
        by_index: bool,
        row_filter: RowFilter,
        permitted: int | None = None,
    ) -> Neighborhoods:
        parts = []
        with task("Searching", len(queries)) as advance:
            searches = self._by_radius(queries, radii, row_filter, permitted, counting=False)
            for span, search in searches:
                parts += [(own + span.start, part) for own, part in search.lists(by_index, advance)]
        return in_query_order(len(queries), parts)

    def count(
        self, queries: Array, radii: Floats, row_filter: RowFilter, permitted: int | None = None
    ) -> Integers:
        """How many rows `within` would list for each query."""
        if len(row_filter.excluded) and row_filter.excludes_only_own_rows and not self.is_cosine:
            # Without a filter, the kernels can count whole leaves at once.
            return self.count(queries, radii, EVERY_ROW) - (row_filter.excluded >= 0)
        counts = integers(len(queries))
        with task("Searching", len(queries)) as advance:
            searches = self._by_radius(queries, radii, row_filter, permitted, counting=True)
            for span, search in searches:
                counts[span] = search.counts(advance)
        return counts

    def nearest_to_block(
        self, block: QueryBlock, k: int, searcher: Searcher
    ) -> tuple[Floats, Integers]:
        """Answer a sample of the queries, without reporting progress."""
        answers = np.empty((len(block.values), k)), integers(len(block.values), k)
        self._fill(block, searcher, None, lambda _done: None, answers)
        return answers

    def _block_size(self, k: int) -> int:
        return _BLOCK_VALUES // max(8, self.stored.width, 2 * k)

    def _by_radius(
        self,
        queries: Array,
        radii: Floats,
        row_filter: RowFilter,
        permitted: int | None,
        counting: bool,
    ) -> Iterator[tuple[slice, RadiusSearch]]:
        searcher, _ = self.planner.choose(len(queries), 1, permitted)
        reconsider = self.planner.for_radius
        for span in spans(len(queries), self._block_size(1)):
            block = self.block(queries, span, row_filter)
            yield span, RadiusSearch(self, block, radii[span], searcher, reconsider, counting)

    def _fill(
        self,
        block: QueryBlock,
        searcher: Searcher,
        limits: Floats | None,
        advance: Advance,
        answers: tuple[Floats, Integers],
    ) -> None:
        (distances, ids), radii = answers, None
        if limits is not None:
            set_search_radii(limits, self.norm, radii := np.empty(len(limits)))
        seconds = searcher.seconds(*ids.shape)
        ordinary = fill_nearest(searcher, block, answers, self.threads, seconds, advance, radii)
        if limits is not None:
            # Past its limit a list has gaps. The stand-in key is neither tiny nor infinite.
            past = ~(distances <= limits[:, None]) | (ids == NO_ROW)
            distances[past], ids[past] = 1, NO_ROW
            block.extreme[(distances == np.inf).any(axis=1)] = True
        self.finish(block, distances, ids, ordinary)
