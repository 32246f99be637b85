"""The public index."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.search.arrays import Floats, Integers, integers
from vicinal.search.engine import Engine
from vicinal.search.threads import spans, thread_count
from vicinal.search.values import as_matrix, integer_offsets, stored_copy

_SLAB_VALUES = 1 << 23  # queries are converted this much at a time


class Index:
    """Exact nearest neighbors, ordered by distance and then by training index.

    Parameters
    ----------
    X : array-like of shape (rows, columns)
        The training rows. The index keeps its own copy.
    metric : str, default="euclidean"
    n_jobs : int, optional
        Threads. The default is all cores.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.query([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    def __init__(self, X: ArrayLike, metric: str = "euclidean", *, n_jobs: int | None = None):
        if metric != "euclidean":
            raise InputError(f"Unknown metric {metric!r}. Use 'euclidean'.")
        array, threads = as_matrix(X, "X"), thread_count(n_jobs)
        self.shape, self.n_jobs = array.shape, n_jobs
        self._offsets = integer_offsets(array)
        self._engine = Engine(stored_copy(array, "X", threads, self._offsets), 2, threads)

    def __len__(self) -> int:
        return self.shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engine": self._engine.values(slice(None))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._engine = Engine(np.array(state["_engine"]), 2, thread_count(self.n_jobs))

    def query(self, Q: ArrayLike | None = None, k: int = 10) -> tuple[Floats, Integers]:
        """The distances and indices of each query's k nearest rows, both of shape (queries, k).

        With Q=None the queries are the training rows, and each is left out of its own answer.
        """
        queries = None if Q is None else as_matrix(Q, "Q", self.shape[1])
        self._check_k(k, own=queries is None)
        count, k, engine = len(self if queries is None else queries), int(k), self._engine
        distances, ids = np.empty((count, k)), integers(count, k)
        searcher = engine.planner.searcher(count, k)
        with task("Searching", count) as advance:
            for span in spans(count, _SLAB_VALUES // self.shape[1]):
                if queries is None:
                    slab, first_own = engine.values(span), span.start
                else:
                    slab = stored_copy(
                        queries[span], "Q", engine.threads, self._offsets, span.start
                    )
                    first_own = -1
                engine.nearest(searcher, slab, first_own, distances[span], ids[span], advance)
        return distances, ids

    def _check_k(self, k: int, own: bool) -> None:
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
        if k > len(self) - own:
            others = f", so each has {len(self) - 1} others" if own else ""
            raise InputError(f"k is {k}, but the index has {len(self)} rows{others}. Lower k.")
