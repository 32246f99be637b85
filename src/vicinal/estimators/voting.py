"""What the classifiers and the regressors share: fitting targets, and weighing each vote."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import _fit_context
from sklearn.utils.validation import _check_sample_weight, check_array

from vicinal.base.arrays import Floats
from vicinal.base.checks import check_unmasked
from vicinal.base.errors import InputError
from vicinal.estimators.base import NeighborSearch
from vicinal.estimators.inputs import familiar_errors, is_distributed
from vicinal.estimators.queries import KNeighborsSearch, RadiusNeighborsSearch
from vicinal.estimators.voters import Voters, VoterSearch, voters_within
from vicinal.learning.votes import Weighting, neighbor_weights

Weights = Weighting | Callable[[Floats], ArrayLike] | None


class Votes(NamedTuple):
    """The votes on one output: one row a query, one column a neighbor."""

    output: int
    targets: NDArray[Any]
    weights: Floats


class NeighborVote(NeighborSearch):
    """Base of the estimators that answer from their neighbors' targets."""

    weights: Any
    include_ties = False
    _no_answer: float  # what `_answers` gives a query that has no voter

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index a copy of the rows `X`, remember their targets `y`, and return the estimator.

        `X` is as for `NearestNeighbors.fit`, and `y` may have several columns. A row whose
        `sample_weight` is w votes as w copies of it would: it fills up to w of the `n_neighbors`
        places, and none if w is 0. A row lighter than 1 fills one place and casts that fraction of
        a vote. So to keep k distinct voters, divide the weights by the largest.
        """
        rows, metric = self._training_rows(X)
        if is_distributed(rows):
            y = rows._computed(y, "y")
            sample_weight = rows._computed(sample_weight, "sample_weight")
        check_unmasked(y=y, sample_weight=sample_weight)
        y = self._checked_targets(y, rows.shape[0])
        self._sample_weight: Floats | None = None
        if sample_weight is not None:
            self._sample_weight = _check_sample_weight(
                sample_weight, y, dtype=np.float64, ensure_non_negative=True, copy=True
            )
        self._targets = self._learn_targets(y)
        self._build_index(rows, metric)
        return self

    @abstractmethod
    def _learn_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        """Return the targets as numbers, with shape (outputs, rows)."""

    @abstractmethod
    def _voters(self, queries: Any, cells_per_query: int = 1) -> Iterator[Voters]:
        """Yield the queries' voters in blocks, each small enough to tally at once."""

    @abstractmethod
    def _vote(self, votes: Votes) -> NDArray[Any]:
        """Return each query's answer for one output."""

    @property
    def _weighting(self) -> Weights:
        return self.weights

    def _checked_targets(self, y: Any, n_rows: int) -> NDArray[Any]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = check_array(
            y, accept_sparse="csr", ensure_2d=False, dtype=None, input_name="y", estimator=self
        )
        if y.shape[0] != n_rows:
            raise InputError(
                "Found input variables with inconsistent numbers of samples: "
                f"[{n_rows}, {y.shape[0]}]. Give one target for each row of X."
            )
        return y.toarray() if sparse.issparse(y) else y

    def _answers(self, X: ArrayLike | None) -> NDArray[Any]:
        """Return the vote on each query, with shape (queries, outputs)."""
        queries = self._checked_queries(X)
        shape = self._count(queries), len(self._targets)
        answers = np.full(shape, self._no_answer, self._targets.dtype)
        for voters in self._voters(queries):
            for votes in self._votes(voters, self._weighting):
                answers[voters.positions, votes.output] = self._vote(votes)
        return answers

    def _votes(self, voters: Voters, weighting: Weights) -> Iterator[Votes]:
        """Yield the voters' targets and weights, for each output in turn."""
        weights = voter_weights(voters, weighting)
        for output, column in enumerate(self._targets):
            targets = column[voters.indices]
            if not self.include_ties:
                yield Votes(output, targets, weights)
                continue
            # Equally distant rows come in training order, which would leak into the rounding of
            # sums and into tie_break="nearest". Ordering them by what they vote removes it.
            order = np.lexsort((weights, targets, weights == 0, voters.distances))
            cells = np.arange(len(order))[:, None], order
            yield Votes(output, targets[cells], weights[cells])


class KNeighborsVote(NeighborVote, KNeighborsSearch):
    """The nearest rows vote."""

    def _voters(
        self, queries: Any, cells_per_query: int = 1, k: int | None = None
    ) -> Iterator[Voters]:
        k, graph = self._checked_k(k), self._stored_graph(queries)
        search = VoterSearch(self._index, queries, k, self.include_ties, self._sample_weight, graph)
        # Heavy rows can fill more places than there are rows.
        self._check_row_count(k if self._sample_weight is None else 1, queries)
        with familiar_errors(self, queries, self._index.metric):
            for batch in search.batches():
                yield from batch.blocks(cells_per_query)

    def _stored_graph(self, queries: Any) -> Any:
        """Return the queries if they are a sparse graph of precomputed distances, or else None."""
        if self._index.metric != "precomputed":
            return None
        graph = self._fit_X if queries is None else queries
        return graph if sparse.issparse(graph) else None


class RadiusVote(NeighborVote, RadiusNeighborsSearch):
    """The rows within the radius vote, so a query may have no voter."""

    # No sample_weight: scikit-learn's checks of it expect answers for queries with no neighbor.
    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Index a copy of the training rows `X`, and remember their targets `y`."""
        return super().fit(X, y)

    def _voters(self, queries: Any, cells_per_query: int = 1) -> Iterator[Voters]:
        with familiar_errors(self, queries, self._index.metric):
            for batch in voters_within(self._index, queries, self.radius):
                yield from batch.blocks(cells_per_query)


def voter_weights(voters: Voters, weighting: Weights) -> Floats:
    """Weigh each neighbor by its distance and by the number of its votes."""
    if callable(weighting):
        return _custom_weights(voters, weighting)
    weights = neighbor_weights(voters.distances, weighting or "uniform")
    if voters.counts is not None:
        weights *= voters.counts
    return weights


def _custom_weights(voters: Voters, weigh: Callable[[Floats], ArrayLike]) -> Floats:
    counts = voter_weights(voters, "uniform")
    voting = counts > 0
    # Padding takes the farthest voter's distance, so that a kernel can scale by each row's largest.
    # If even the voters are infinitely far, all count as equally far.
    farthest = np.where(voting, voters.distances, -np.inf).max(axis=1, keepdims=True)
    distances = np.where(farthest == np.inf, 1, np.minimum(voters.distances, farthest))
    if (given := weigh(distances)) is None:  # scikit-learn takes that for equal weights
        return counts
    weights = np.array(given, dtype=np.float64)
    if weights.shape != distances.shape:
        raise InputError(
            f"The weights function must return one weight a distance, shape {distances.shape}, "
            f"but it returned shape {weights.shape}."
        )
    weights[~voting] = 0
    if not (weights > -np.inf).all():
        raise InputError("The weights function returned NaN or -inf. Make it return numbers.")
    # A function such as 1 / distance**2 marks exact matches with infinity.
    infinite = np.isinf(weights)
    weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights) * counts
    if not (weights.sum(axis=1) > 0).all():
        # scikit-learn's tests match the first two sentences.
        raise InputError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function. Each query's total must be "
            "positive."
        )
    return weights
