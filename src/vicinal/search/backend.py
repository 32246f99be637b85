"""What an index asks of the search behind each metric."""

from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers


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

    def without_own(self, first: int) -> "Neighborhoods":
        """Less each query's own row, where the queries are the rows from `first` on."""
        return self.keeping(self.indices != self.owners() + first)


def flattened(distances: Floats, indices: Integers) -> Neighborhoods:
    """Lists from a table with k neighbors in each row."""
    count, k = indices.shape
    return Neighborhoods(k * np.arange(count + 1), distances.ravel(), indices.ravel())


def without_own_rows(
    distances: Floats, indices: Integers, own: Integers
) -> tuple[Floats, Integers]:
    """A table less each query's own row, or less its last if earlier copies crowded that out."""
    others = indices != own[:, None]
    others[others.all(axis=1), -1] = False
    shape = len(others), others.shape[1] - 1
    return distances[others].reshape(shape), indices[others].reshape(shape)


def one_array_each(values: Array, offsets: Integers) -> Array:
    """An object array with each query's part of the values."""
    pieces = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(pieces, object, len(offsets) - 1)


class Backend(Protocol):
    """Answers are ordered by (distance, index). The queries None are the rows, each left out of
    its own answer. The caller has checked the queries' shape, k and the radii."""

    def rows(self) -> Any:
        """The training rows, which the caller must not change."""

    def nearest(self, queries: Any | None, k: int) -> tuple[Floats, Integers]: ...

    def within(self, queries: Any | None, radii: Floats, by_index: bool) -> Neighborhoods:
        """The rows whose distance is at most each query's radius, in index order if asked."""
