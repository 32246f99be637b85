"""The public index."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Index:
    """Exact neighbors by a plain scan, ordered by distance and then training index."""

    def __init__(self, X: ArrayLike, metric: str = "euclidean", *, n_jobs: int | None = None):
        self._rows = np.array(X, dtype=np.float64)

    def query(
        self, Q: ArrayLike | None = None, k: int = 10
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        from scipy.spatial.distance import cdist

        queries = self._rows if Q is None else np.asarray(Q, dtype=np.float64)
        distances = np.empty((len(queries), k))
        indices = np.empty((len(queries), k), np.intp)
        for i, query in enumerate(queries):
            keys = cdist(query[None], self._rows, "sqeuclidean")[0]
            if Q is None:
                keys[i] = np.inf
            near = np.flatnonzero(keys <= np.partition(keys, k - 1)[k - 1])
            indices[i] = near[np.argsort(keys[near], kind="stable")[:k]]
            distances[i] = np.sqrt(keys[indices[i]])
        return distances, indices
