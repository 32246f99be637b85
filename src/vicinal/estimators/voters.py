"""Which training rows vote on each query, found in batches of bounded size.

In a search by count, there are k places. A row of sample weight w fills w of them, as w copies
would, and the last row takes what is left. A row lighter than 1 still fills one place, so that no
scale of weights can call the whole table to vote. A row of weight 0 is passed over.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers, Mask
from vicinal.base.errors import InputError
from vicinal.base.threads import spans
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.search.index import Index
from vicinal.search.validation import take_rows

# A search is large so that it repays its setup; a vote is small so that it stays in cache.
_CELLS_PER_SEARCH = 1 << 21
_CELLS_PER_VOTE = 1 << 16
_WIDENING = 4
_NO_ROW = -1


class Voters(NamedTuple):
    """The nearest training rows of some queries: one row of each table a query, nearest first."""

    positions: Integers
    distances: Floats
    indices: Integers
    # How many votes each neighbor has. Padding has 0 and comes last. None means 1 for all.
    counts: Floats | None = None

    def select(self, chosen: slice | Mask) -> "Voters":
        counts = None if self.counts is None else self.counts[chosen]
        return Voters(self.positions[chosen], self.distances[chosen], self.indices[chosen], counts)

    def blocks(self, cells_per_query: int = 1) -> Iterator["Voters"]:
        step = _CELLS_PER_VOTE // max(cells_per_query, self.distances.shape[1])
        return map(self.select, spans(len(self.positions), step))


class VoterSearch(NamedTuple):
    """The search for one call's voters. If `queries` is None, each training row is left out."""

    source: Index
    queries: Any
    k: int
    include_ties: bool
    sample_weight: Floats | None
    # The queries again, if they are a sparse graph whose stored entries are all the candidates.
    graph: Any

    def batches(self) -> Iterator[Voters]:
        """Yield each query once, in any order."""
        positions = np.arange((self.source if self.queries is None else self.queries).shape[0])
        if self.sample_weight is None and not self.include_ties:
            yield from self._nearest(positions, self.k)
        elif self.graph is not None:
            for found in self._graph_entries(positions):
                yield from (self._count_votes(block, True)[0] for block in found.blocks())
        elif self.queries is None and self.sample_weight is not None:
            # A row of weight 0 has one more possible voter than the others, as it is none itself.
            for some in (positions[self.sample_weight > 0], positions[self.sample_weight == 0]):
                yield from self._search_until_complete(some)
        else:
            yield from self._search_until_complete(positions)

    def _row_filter(self, positions: Integers) -> RowFilter:
        row_filter = RowFilter(excluded=positions) if self.queries is None else EVERY_ROW
        if self.sample_weight is None or self.sample_weight.all():
            return row_filter
        return row_filter._replace(allowed=self.sample_weight > 0)

    def _search_until_complete(self, positions: Integers) -> Iterator[Voters]:
        """Search again, more widely, for the queries whose voters may go on past the table."""
        available = self._row_filter(positions).fewest_rows(len(self.source))
        if len(positions) and not available:
            raise self._too_few_voters(0)
        width = self.k + self.include_ties  # one more shows whether a tie goes on
        while len(positions):
            unfinished = []
            for found in self._nearest(positions, min(width, available)):
                for block in found.blocks():
                    voters, finished = self._count_votes(block, width >= available)
                    unfinished.append(block.positions[~finished])
                    if finished.any():
                        yield voters.select(finished)
            positions, width = np.concatenate(unfinished), width * _WIDENING

    def _nearest(self, positions: Integers, width: int) -> Iterator[Voters]:
        step, own = max(1, _CELLS_PER_SEARCH // width), self.queries is None
        are_all = (self.source if own else self.queries).shape[0] == len(positions)
        if are_all and len(positions) <= step:
            found = self.source.nearest(self.queries, width, self._row_filter(positions))
            yield Voters(positions, *found)
            return
        rows = self.source.rows if own else self.queries
        if not are_all and isinstance(rows, np.ndarray):
            step = min(step, _CELLS_PER_SEARCH // rows.shape[1])  # these rows get copied
        for span in spans(len(positions), step):
            batch = positions[span]
            queries = take_rows(rows, span if are_all else batch)
            yield Voters(batch, *self.source.nearest(queries, width, self._row_filter(batch)))

    def _graph_entries(self, positions: Integers) -> Iterator[Voters]:
        """Yield all of each query's entries in the graph, padded to a rectangle."""
        width = max(1, int(np.diff(self.graph.indptr).max()))
        for span in spans(len(positions), _CELLS_PER_SEARCH // width):
            batch = positions[span]
            found = self.source.within(self.graph[span], np.inf, False, self._row_filter(batch))
            filled = np.arange(width) < np.diff(found.offsets)[:, None]
            distances, indices = np.full(filled.shape, np.inf), np.full(filled.shape, _NO_ROW)
            distances[filled], indices[filled] = found.distances, found.indices
            yield Voters(batch, distances, indices)

    def _count_votes(self, found: Voters, has_all_rows: bool) -> tuple[Voters, Mask]:
        """Count each neighbor's votes, and say which queries need no wider search."""
        farthest = found.distances[:, -1]
        weights = (found.indices != _NO_ROW).astype(np.float64)
        if self.sample_weight is not None:
            weights *= self.sample_weight[found.indices]
            if self.include_ties:  # The training order must not show even in the rounding of a sum.
                order = np.lexsort((weights, found.distances, weights == 0))
                cells = np.arange(len(order))[:, None], order
                found, weights = found._replace(indices=found.indices[cells]), weights[cells]
        places = np.where(weights > 0, np.clip(weights, 1, self.k), 0)
        filled = places.cumsum(axis=1)
        finished = filled[:, -1] >= self.k
        if has_all_rows and not finished.all():
            raise self._too_few_voters(filled[:, -1].min())
        if self.include_ties:
            last_voter = (filled >= self.k).argmax(axis=1)
            kth_distance = found.distances[np.arange(len(filled)), last_voter]
            counts = weights * (found.distances <= kth_distance[:, None])
            # A tie at infinity does not matter if some voter is nearer, as it gets no weight.
            is_moot = (kth_distance == np.inf) & (found.distances[:, 0] < np.inf)
            finished &= (farthest > kth_distance) | is_moot
        else:
            left = np.full(filled.shape, float(self.k))
            left[:, 1:] -= filled[:, :-1]
            counts = np.clip(left, 0, places) * np.minimum(weights, 1)
        return found._replace(counts=counts), finished | has_all_rows

    def _too_few_voters(self, places: float) -> InputError:
        return InputError(
            f"n_neighbors is {self.k}, but the rows that can vote on a query count for only "
            f"{places:g}. Lower n_neighbors. Rows of weight 0 cannot vote, nor can those that a "
            "precomputed graph leaves out."
        )


def voters_within(source: Index, queries: Any, radius: float) -> Iterator[Voters]:
    """Yield each query that has a voter once, in any order."""
    first = 0
    for found in source.neighborhood_batches(queries, radius):
        yield from _padded_lists(found, first)
        first += len(found.offsets) - 1


def _padded_lists(found: Neighborhoods, first: int) -> Iterator[Voters]:
    """Yield the lists that are not empty. `first` is the position of the first list's query.

    Lists of similar length come together, each padded with its last entry.
    """
    sizes = np.diff(found.offsets)
    longest_first, start, stop = np.argsort(-sizes), 0, np.count_nonzero(sizes)
    while start < stop:
        columns = np.arange(sizes[longest_first[start]])
        members = longest_first[start:stop][: max(1, _CELLS_PER_VOTE // len(columns))]
        starts, ends = found.offsets[members, None], found.offsets[members + 1, None]
        cells = np.minimum(starts + columns, ends - 1)
        counts = (columns < ends - starts).astype(np.float64)
        yield Voters(first + members, found.distances[cells], found.indices[cells], counts)
        start += len(members)
