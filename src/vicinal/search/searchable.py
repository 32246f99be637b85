"""The queries that any index answers: their arguments are checked here, and handed to a backend."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.arrays import Array, Floats, Integers, Mask, integers, is_sparse
from vicinal.base.errors import InputError
from vicinal.base.wording import counted
from vicinal.kernels.neighborhoods import Neighborhoods, one_array_each
from vicinal.kernels.row_filter import RowFilter
from vicinal.search.approximate.policy import FILTERED
from vicinal.search.backend import Backend, Screening
from vicinal.search.batches import Batches, Densifying, FileChecking, Own, leaving_out
from vicinal.search.duplicates import radius_groups
from vicinal.search.metrics.catalog import SIGNED_METRICS, Metric, check_takes_sparse, main_name
from vicinal.search.plan import Plan
from vicinal.search.segments.ids import as_ids
from vicinal.search.segments.snapshot import Snapshot, renumbered
from vicinal.search.validation import checked_rows


class Searchable(ABC):
    """An index whose rows are here or on a cluster. Each call sees one snapshot of them."""

    metric_params: dict[str, Any]
    _width: int
    _sparse = False

    def __init__(self, metric: Metric, plan: Plan) -> None:
        self.metric, self._name, self._plan = metric, main_name(metric), plan

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _now(self) -> Snapshot: ...

    @abstractmethod
    def _now_among(self, among: Array) -> tuple[Snapshot, Mask]:
        """The snapshot, and a mask of its places that `among` permits."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), self._width

    def __repr__(self) -> str:
        shape = f"{counted(len(self), 'row')} and {counted(self._width, 'column')}"
        return f"<Index of {shape} by {self.metric!r}>"

    def query(self, Q: Any = None, k: int = 10, *, among: Any = None) -> tuple[Floats, Array]:
        """Find each query's k nearest rows, ordered by distance and then by position.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (queries, columns), optional
            By default the queries are the index's own rows. Each is then left out of its own
            answer, but its duplicates are not.
        k : int, default=10
            The number of neighbors. It must not exceed the number of rows that are searched.
        among : collection of ids, or boolean mask in the order of `ids`, optional
            Search only these rows. The answer is exact, even with a `recall`. A mask is quicker
            than many string ids, but goes by position, so give ids if other threads make changes.

        Returns
        -------
        distances : float64 array of shape (queries, k)
        ids : array of shape (queries, k)
            They are int64, or objects if the index's ids are strings.

        Examples
        --------
        >>> from vicinal import Index
        >>> Index([[0], [3], [4]]).query([[0]], k=1, among=[1, 2])
        (array([[3.]]), array([[1]]))
        """
        rows, queries, own = self._ask(Q, among, k := checked_k(k))
        backend = self._backend_for(rows, queries)
        distances, places = backend.nearest(queries, k, leaving_out(own))
        return distances, rows.ids_at(places)

    def query_radius(self, Q: Any, radius: ArrayLike, *, among: Any = None) -> tuple[Array, Array]:
        """Find the rows at a distance of at most `radius` from each query, nearest first.

        Parameters
        ----------
        Q, among
            As for `query`. Give None as `Q` for the index's own rows.
        radius : float or array-like of shape (queries,)
            It may be negative only for the inner product. The search is always exact.

        Returns
        -------
        distances, ids : object arrays of shape (queries,)
            Each element is the array for one query.
        """
        offsets, distances, ids = self.neighborhoods(Q, radius, among=among)
        return one_array_each(distances, offsets), one_array_each(ids, offsets)

    def count_radius(self, Q: Any, radius: ArrayLike, *, among: Any = None) -> Integers:
        """Count the rows that `query_radius` would find, in less time and memory.

        Returns
        -------
        int64 array of shape (queries,)

        Examples
        --------
        >>> from vicinal import Index
        >>> Index([[0], [3], [4]]).count_radius([[0], [3]], 1)
        array([1, 2])
        """
        rows, queries, own = self._ask(Q, among)
        radii = self._radii(radius, queries)
        if is_sparse(queries) or not rows.counts_without_listing:
            parts = self._batches(rows, queries, own).within(radii)
            return np.concatenate([np.diff(part.offsets) for part in parts])
        return rows.reading(rows.count, queries, radii.copy(), leaving_out(own))

    def neighborhoods(
        self, Q: Any, radius: ArrayLike, *, by_index: bool = False, among: Any = None
    ) -> Neighborhoods:
        """Answer as `query_radius` does, but in flat arrays.

        With `by_index`, each query's neighbors are in the order of the rows and not nearest first.

        Returns
        -------
        Neighborhoods
            A named tuple of `offsets`, `distances` and `indices`, which are the ids. Query i's
            neighbors are at `offsets[i]:offsets[i + 1]`, as in a CSR matrix.
        """
        rows, queries, own = self._ask(Q, among)
        radii, backend = self._radii(radius, queries).copy(), self._backend_for(rows, queries)
        found = backend.within(queries, radii, by_index, leaving_out(own))
        return found._replace(indices=rows.ids_at(found.indices))

    def query_batches(
        self, Q: Any = None, k: int = 10, *, among: Any = None
    ) -> Iterator[tuple[Floats, Array]]:
        """Answer as `query` does, but for one batch of the queries after another.

        A batch takes a fifth of the index's `memory` at most, so `Q` can be a memory map of any
        size. A search with a `recall` that is not frozen makes a single batch.

        Examples
        --------
        >>> from vicinal import Index
        >>> for distances, ids in Index([[0], [3], [4]]).query_batches(k=1):
        ...     print(ids.tolist())
        [[1], [2], [1]]
        """
        rows, queries, own = self._ask(Q, among, k := checked_k(k))
        if rows.approximate and rows.approximate.calibrates:
            return iter([self.query(Q, k)])
        batches = self._batches(rows, queries, own).nearest(k)
        return ((distances, rows.ids_at(places)) for distances, places in batches)

    def neighborhood_batches(
        self, Q: Any, radius: ArrayLike, *, among: Any = None
    ) -> Iterator[Neighborhoods]:
        """Answer as `neighborhoods` does, but for one batch of the queries after another.

        Only the answer to a single query can exceed the index's `memory`.
        """
        rows, queries, own = self._ask(Q, among)
        batches = self._batches(rows, queries, own).within(self._radii(radius, queries))
        return (found._replace(indices=rows.ids_at(found.indices)) for found in batches)

    def duplicates(self, radius: float) -> Integers:
        """Link the rows that lie within `radius` of each other, and give each row's group.

        The groups are the connected components, so a chain of links can join rows that are farther
        apart. They are numbered from 0 as they first appear, and are exact even with a `recall`.

        Examples
        --------
        >>> from vicinal import Index
        >>> Index([[7], [0], [8], [9], [3]]).duplicates(1)
        array([0, 1, 0, 0, 2])
        """
        if self._name in SIGNED_METRICS:
            raise InputError(
                "Equal rows need not be near by their inner product, so it cannot find duplicates. "
                "Use the metric cosine or euclidean."
            )
        if not (now := self._now().compacted()).permitted:
            return integers(0)
        rows = self._rows(now)
        within = self._backend_for(now, rows).within
        return radius_groups(rows, within, radius, self._name, self.metric_params)

    # The next two methods are for vicinal's own indexes, which have no ids and never change.

    def nearest(self, Q: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        """:meta private: Answer as `query` does, among the rows that a filter permits."""
        rows, queries, own = self._ask(Q, None)
        row_filter = _with_own_rows(row_filter, own)
        check_enough_rows(k := checked_k(k), row_filter.fewest_rows(rows.size), rows.size)
        return self._backend_for(rows, queries).nearest(queries, k, row_filter)

    def within(
        self, Q: Any, radius: ArrayLike, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        """:meta private: Answer as `neighborhoods` does, among the rows that a filter permits."""
        rows, queries, own = self._ask(Q, None)
        radii, backend = self._radii(radius, queries).copy(), self._backend_for(rows, queries)
        return backend.within(queries, radii, by_index, _with_own_rows(row_filter, own))

    def _ask(self, Q: Any, among: Any, k: int | None = None) -> tuple[Snapshot, Any, Own]:
        """Return the rows to search, the queries, and their places if they are those rows.

        A search by radius has no `k`.
        """
        if among is None:
            rows, mask = self._now(), None
        else:
            rows, mask = self._now_among(as_ids(among, "among", or_mask=True))
        own: Own = None
        if Q is not None:
            queries = self._queries(Q)
        else:
            queries = self._rows(rows)
            own = rows.permitted_places() if len(rows.mask) else range(rows.size)
        if k:
            count = rows.permitted if mask is None else int(np.count_nonzero(mask))
            check_enough_rows(k, count - (Q is None), count, mask is not None)
        if mask is None:
            return rows, queries, own
        if k and rows.approximate:
            rows.approximate.exactly(FILTERED)  # so that `recall_bound` says why
        rows, kept = rows.among(mask, queries.shape[0], k or 1)
        if own is not None and kept is not None:
            own = renumbered(leaving_out(own).excluded, kept)
        return rows, queries, own

    def _backend_for(self, rows: Snapshot, queries: Any) -> Backend:
        backend: Backend = rows.approximate or rows.backend
        # A graph's missing entries are not zeros, so it is never made dense.
        if is_sparse(queries) and not self._sparse and self._name != "precomputed":
            if rows.approximate and not rows.approximate.frozen:
                # They are made dense in parts, and no one part's recall would describe them all.
                backend = rows.approximate.exactly("the queries are sparse")
            backend = Densifying(backend)
        return FileChecking(backend, rows.file) if rows.file else backend

    def _batches(self, rows: Snapshot, queries: Any, own: Own) -> Batches:
        backend = self._backend_for(rows, queries)
        budget = self._plan.budget()
        if all(isinstance(each.backend, Screening) for each in rows.segments):
            budget = budget.for_rows_in_memory()
        return Batches(backend, rows.size, self._name, queries, own, budget)

    def _queries(self, Q: Any) -> Any:
        return self._read(Q, "Q", self._width)

    def _rows(self, rows: Snapshot) -> Any:
        return rows.rows()

    def _read(self, values: Any, name: str, width: int | None = None) -> Any:
        if is_sparse(values):
            check_takes_sparse(self._name, name)
        return checked_rows(values, self._name, name, width)

    def _radii(self, radius: ArrayLike, queries: Any) -> Floats:
        given, count = np.asarray(radius), queries.shape[0]
        least = -np.inf if self._name in SIGNED_METRICS else 0
        if given.dtype.kind not in "iuf" or not (given >= least).all():
            wanted = "a number" if least else "a number of at least 0"
            raise InputError(f"radius must be {wanted}, not {radius!r}.")
        if given.shape not in ((), (count,)):
            raise InputError(
                f"radius has the shape {given.shape}, but there are {count} queries. "
                "Give one number, or one for each query."
            )
        return np.broadcast_to(given.astype(np.float64, copy=False), count)


def checked_k(k: Any) -> int:
    if not isinstance(k, (int, Integral)) or k < 1:
        raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
    return int(k)


def check_enough_rows(k: int, available: int, count: int, among: bool = False) -> None:
    """`count` rows are searched, and each query may return `available` of them."""
    if k > available:
        holder = "among" if among else "the index"
        others = f", so each has {counted(available, 'other')}" if 0 <= available < count else ""
        advice = " Lower k." if available > 0 else ""
        raise InputError(f"k is {k}, but {holder} has {counted(count, 'row')}{others}.{advice}")


def _with_own_rows(row_filter: RowFilter, own: Own) -> RowFilter:
    if own is None or len(row_filter.excluded):
        return row_filter
    return row_filter._replace(excluded=leaving_out(own).excluded)
