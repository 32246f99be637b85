"""The training rows that vote on each query, including ties at the k-th distance."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.estimators.votes import Floats, Integers
from vicinal.search.index import Index

# Bounds the memory of a repeated search, however many rows tie.
_CELLS_PER_SEARCH = 1 << 19
_WIDENING = 4


class Neighborhoods(NamedTuple):
    """The nearest training rows of some queries, one row of each table a query."""

    positions: Integers
    distances: Floats
    indices: Integers

    def select(self, chosen: slice | NDArray[np.bool_]) -> "Neighborhoods":
        return Neighborhoods(self.positions[chosen], self.distances[chosen], self.indices[chosen])


def nearest(index: Index, queries: NDArray[Any] | None, k: int) -> Neighborhoods:
    """Return exactly k neighbors of every query."""
    distances, indices = index.query(queries, k)
    return Neighborhoods(np.arange(len(distances)), distances, indices)


def nearest_with_ties(
    index: Index, n_rows: int, queries: NDArray[Any], k: int, *, leave_out: bool
) -> Iterator[Neighborhoods]:
    """Yield each query once, with all training rows up to and including its k-th distance.

    Farther rows pad the tables to a rectangle. With `leave_out`, the queries are the training rows
    and each omits itself.
    """
    available = n_rows - leave_out
    # One neighbor more than k shows whether the tie goes on.
    width = min(k + 1, available)
    searches = iter([nearest(index, None if leave_out else queries, width)])
    while True:
        unfinished = []
        for found in searches:
            tie_goes_on = found.distances[:, -1] == found.distances[:, k - 1]
            tie_goes_on &= width < available
            unfinished.append(found.positions[tie_goes_on])
            if not tie_goes_on.all():
                yield found.select(~tie_goes_on)
        positions = np.concatenate(unfinished)
        if len(positions) == 0:
            return
        width = min(width * _WIDENING, available)
        searches = _search_again(index, queries, positions, width, leave_out)


def _search_again(
    index: Index, queries: NDArray[Any], positions: Integers, width: int, leave_out: bool
) -> Iterator[Neighborhoods]:
    step = max(1, _CELLS_PER_SEARCH // max(width, queries.shape[1]))
    for start in range(0, len(positions), step):
        batch = positions[start : start + step]
        distances, indices = index.query(queries[batch], width + leave_out)
        if leave_out:
            others = indices != batch[:, None]
            # Earlier twins can crowd a row out of its own list; the last of them goes instead.
            others[others.all(axis=1), -1] = False
            distances = distances[others].reshape(-1, width)
            indices = indices[others].reshape(-1, width)
        yield Neighborhoods(batch, distances, indices)
