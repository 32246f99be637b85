"""What an index asks of the search behind each metric."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from vicinal.search.arrays import Array, Floats, Integers, integers


class Neighborhoods(NamedTuple):
    """Lists of neighbors, end to end. Query i's are at offsets[i]:offsets[i + 1]."""

    offsets: Integers
    distances: Floats
    indices: Integers

    def owners(self) -> Integers:
        """The query of each entry."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def keeping(self, wanted: Array) -> "Neighborhoods":
        dropped = np.flatnonzero(~wanted)
        if not len(dropped):
            return self
        offsets = self.offsets - np.searchsorted(dropped, self.offsets)
        return Neighborhoods(offsets, self.distances[wanted], self.indices[wanted])


def in_query_order(count: int, parts: list[tuple[Integers, Neighborhoods]]) -> Neighborhoods:
    """Join the answers to sets of queries, emptying `parts` so that memory is not doubled."""
    offsets = np.zeros(count + 1, np.int64)
    for members, part in parts:
        offsets[members + 1] += np.diff(part.offsets)
    np.cumsum(offsets, out=offsets)
    whole = Neighborhoods(offsets, np.empty(offsets[-1]), integers(offsets[-1]))
    while parts:
        members, part = parts.pop()
        places = np.repeat(offsets[members] - part.offsets[:-1], np.diff(part.offsets))
        places += np.arange(len(places))
        whole.distances[places], whole.indices[places] = part.distances, part.indices
    return whole


class Backend(Protocol):
    """Answers are ordered by (distance, index). The queries None are the rows, each left out of
    its own answer. The caller has checked the queries' shape, k and the radii."""

    def rows(self) -> Any:
        """The training rows, which the caller must not change."""

    def nearest(self, queries: Any | None, k: int) -> tuple[Floats, Integers]: ...

    def within(self, queries: Any | None, radii: Floats) -> Neighborhoods:
        """The rows whose distance is at most each query's radius."""
