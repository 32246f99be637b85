"""What the classifier and the regressor share: who votes on a query, and with what weight."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import validate_data

from vicinal.base.errors import InputError
from vicinal.estimators.neighbor_search import NeighborSearch
from vicinal.estimators.neighborhoods import Neighborhoods, nearest, nearest_with_ties
from vicinal.estimators.votes import WEIGHTINGS, Floats, Weighting, neighbor_weights

Weights = Weighting | Callable[[Floats], ArrayLike] | None


class NeighborVote(MultiOutputMixin, NeighborSearch, metaclass=ABCMeta):
    """Base of the estimators that answer from their neighbors' targets."""

    weights: Any
    include_ties: bool

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborSearch._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "weights": [StrOptions(set(WEIGHTINGS)), callable, None],
        "include_ties": ["boolean"],
    }

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index a copy of the training rows and remember their targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Dense, finite training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.

        Returns
        -------
        self
        """
        self._check_parameters()
        rows, targets = validate_data(self, X, y, multi_output=True)
        self._targets = self._learn_targets(
            targets.toarray() if sparse.issparse(targets) else targets
        )
        self._build_index(rows)
        # Only a tied leave-one-out vote needs a training row back, to search for it again.
        self._rows = rows.copy() if self.include_ties else None
        return self

    @abstractmethod
    def _learn_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        """Return the targets as numbers, with shape (outputs, rows)."""

    @abstractmethod
    def _vote(self, targets: NDArray[Any], weights: Floats) -> NDArray[Any]:
        """Return each query's answer for one output."""

    @property
    def _weighting(self) -> Weights:
        return self.weights

    def _answers(self, X: ArrayLike | None) -> NDArray[Any]:
        """Return the vote on each query, with shape (queries, outputs)."""
        queries = self._checked_queries(X)
        answers = np.empty((self._count(queries), len(self._targets)), self._targets.dtype)
        for positions, output, targets, weights in self._ballots(queries):
            answers[positions, output] = self._vote(targets, weights)
        return answers

    def _count(self, queries: NDArray[Any] | None) -> int:
        return self.n_samples_fit_ if queries is None else len(queries)

    def _ballots(
        self, queries: NDArray[Any] | None
    ) -> Iterator[tuple[NDArray[np.intp], int, NDArray[Any], Floats]]:
        """Yield some queries' positions, an output, and the neighbors' targets and weights."""
        k = self._checked_k(None, queries)
        for found in self._neighborhoods(queries, k):
            weights = voter_weights(found.distances, k, self._weighting)
            for output in range(len(self._targets)):
                yield found.positions, output, self._neighbor_targets(found, output), weights

    def _neighborhoods(self, queries: NDArray[Any] | None, k: int) -> Iterable[Neighborhoods]:
        if not self.include_ties:
            return [nearest(self._index, queries, k)]
        rows = self._rows if queries is None else queries
        if rows is None:
            raise InputError("include_ties was turned on after fit. Fit again to use X=None.")
        return nearest_with_ties(
            self._index, self.n_samples_fit_, rows, k, leave_out=queries is None
        )

    def _neighbor_targets(self, found: Neighborhoods, output: int) -> NDArray[Any]:
        targets = self._targets[output][found.indices]
        if not self.include_ties:
            return targets
        # Equally distant rows come in training order, which would leak into the rounding of sums
        # and into tie_break="nearest". Ordering them by target removes it.
        return np.take_along_axis(targets, np.lexsort((targets, found.distances)), axis=1)


def voter_weights(distances: Floats, k: int, weighting: Weights) -> Floats:
    """Weigh the neighbors up to the k-th distance, and give the rest no weight."""
    if callable(weighting):
        return _custom_weights(distances, k, weighting)
    weights = neighbor_weights(distances, weighting or "uniform")
    if distances.shape[1] > k:
        weights[distances > distances[:, k - 1 : k]] = 0
    return weights


def _custom_weights(distances: Floats, k: int, weigh: Callable[[Floats], ArrayLike]) -> Floats:
    reach = distances[:, k - 1 : k]
    # Padding shows as the k-th distance, so a kernel scaled by each row's farthest voter works.
    weights = np.array(weigh(np.minimum(distances, reach)), dtype=np.float64)
    if weights.shape != distances.shape:
        raise InputError(
            f"The weights function must return one weight a distance, shape {distances.shape}, "
            f"but it returned shape {weights.shape}."
        )
    weights[distances > reach] = 0
    if not (weights > -np.inf).all():
        raise InputError("The weights function returned NaN or -inf. Make it return numbers.")
    # A function such as 1 / distance**2 marks exact matches with infinity.
    infinite = np.isinf(weights)
    weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
    if not (weights.sum(axis=1) > 0).all():
        raise InputError(
            "The weights function gave a query's neighbors zero weights, or a negative total. "
            "Make each query's total positive."
        )
    return weights
