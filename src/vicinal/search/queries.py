"""The questions that any index answers, wherever its rows are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.errors import InputError
from vicinal.search.backend import Backend, Neighborhoods, one_array_each
from vicinal.search.batches import Batches
from vicinal.search.metrics.catalog import Metric, main_name
from vicinal.search.metrics.reading import read_rows


class Searchable(ABC):
    """Checks the arguments of a query, and hands it to a backend."""

    shape: tuple[int, int]
    metric: Metric
    _memory: int | None = None

    @abstractmethod
    def _backend_for(self, queries: Any) -> Backend: ...

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} rows and {self.shape[1]:,} columns by {self.metric!r}>"

    def query(self, Q: Any = None, k: int = 10) -> tuple[Floats, Integers]:
        """Find each query's k nearest rows.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (queries, columns), optional
            By default the queries are the training rows, each left out of its own answer.
        k : int, default=10

        Returns
        -------
        distances : float64 array of shape (queries, k)
        indices : int64 array of shape (queries, k)
        """
        queries = self._read(Q)
        self._check_k(k, own=queries is None)
        return self._backend_for(queries).nearest(queries, int(k))

    def query_radius(self, Q: Any, radius: ArrayLike) -> tuple[Array, Array]:
        """Find the rows at a distance of at most `radius` from each query, nearest first.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (queries, columns), or None
            With None the queries are the training rows, each left out of its own answer.
        radius : float or array-like of shape (queries,)

        Returns
        -------
        distances, indices : object arrays of shape (queries,)
            Each element is the array for one query.
        """
        offsets, distances, indices = self.neighborhoods(Q, radius)
        return one_array_each(distances, offsets), one_array_each(indices, offsets)

    def neighborhoods(self, Q: Any, radius: ArrayLike, *, by_index: bool = False) -> Neighborhoods:
        """Answer as `query_radius` does, but in flat arrays.

        With `by_index`, each query's neighbors are in training order and not nearest first.

        Returns
        -------
        Neighborhoods
            A named tuple of `offsets`, `distances` and `indices`. Query i's neighbors are at
            `offsets[i]:offsets[i + 1]`, as in a CSR matrix.
        """
        queries = self._read(Q)
        count = len(self) if queries is None else queries.shape[0]
        return self._backend_for(queries).within(queries, _radii(radius, count).copy(), by_index)

    def query_batches(self, Q: Any = None, k: int = 10) -> Iterator[tuple[Floats, Integers]]:
        """Answer as `query` does, but for one batch of the queries after another.

        A batch fits the index's `memory`, so `Q` can be a memory map of any size.

        Examples
        --------
        >>> from vicinal import Index
        >>> for distances, indices in Index([[0], [3], [4]]).query_batches(k=1):
        ...     print(indices.tolist())
        [[1], [2], [1]]
        """
        queries = self._read(Q)
        self._check_k(k, own=queries is None)
        return self._batches(queries).nearest(int(k))

    def neighborhood_batches(self, Q: Any, radius: ArrayLike) -> Iterator[Neighborhoods]:
        """Answer as `neighborhoods` does, but for one batch of the queries after another."""
        queries = self._read(Q)
        count = len(self) if queries is None else queries.shape[0]
        return self._batches(queries).within(_radii(radius, count))

    def _batches(self, queries: Any) -> Batches:
        backend = self._backend_for(queries)
        return Batches(backend, self.shape, main_name(self.metric), queries, self._memory)

    def _read(self, Q: Any) -> Any:
        return None if Q is None else read_rows(Q, main_name(self.metric), "Q", self.shape[1])

    def _check_k(self, k: int, own: bool) -> None:
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
        if k > len(self) - own:
            others = f", so each has {len(self) - 1} others" if own else ""
            raise InputError(f"k is {k}, but the index has {len(self)} rows{others}. Lower k.")


def _radii(radius: ArrayLike, count: int) -> Floats:
    given = np.asarray(radius)
    if given.dtype.kind not in "iuf" or not (given >= 0).all():
        raise InputError(f"radius must be a number of at least 0, not {radius!r}.")
    if given.shape not in ((), (count,)):
        raise InputError(
            f"radius has the shape {given.shape}, but there are {count} queries. "
            "Give one number, or one for each query."
        )
    return np.broadcast_to(given.astype(np.float64, copy=False), count)
