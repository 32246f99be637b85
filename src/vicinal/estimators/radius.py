"""Classification and regression by all the training rows within a radius."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.base.arrays import Floats, Integers, Mask
from vicinal.base.errors import InputError
from vicinal.estimators.classifier import NeighborClassifier
from vicinal.estimators.inputs import familiar_errors
from vicinal.estimators.parameters import constrained, store_parameters
from vicinal.estimators.regressor import NeighborRegressor
from vicinal.estimators.voters import Voters
from vicinal.estimators.voting import RadiusVote, Weights
from vicinal.learning.votes import TieBreak
from vicinal.search.index import Index

# These estimate nothing from the rows, so an index of one class gives the same distances.
_PLAIN_METRICS = ("euclidean", "manhattan", "chebyshev", "cosine")
_FEWEST_QUERIES_TO_COUNT = 256
_SAMPLED_QUERIES = 16


@constrained()
class RadiusNeighborsClassifier(NeighborClassifier, RadiusVote):
    """Predict the class with the most weight among the training rows within a distance.

    A drop-in for `sklearn.neighbors.RadiusNeighborsClassifier`, with the differences that
    `NearestNeighbors` lists. `weights` and the added `tie_break` are as in `KNeighborsClassifier`.
    `outlier_label` may be a longer string than any class.

    Examples
    --------
    >>> from vicinal import RadiusNeighborsClassifier
    >>> X, y = [[0], [1], [2], [3], [4]], ["low", "low", "high", "high", "high"]
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label="most_frequent").fit(X, y)
    >>> model.predict([[0.9], [-20]]).tolist()
    ['low', 'high']
    """

    class_weight = None

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: TieBreak = "first",
    ):
        store_parameters(locals())

    def _learn_targets(self, y: NDArray[Any]) -> Integers:
        targets, given = super()._learn_targets(y), self.outlier_label
        self.outlier_label_: list[Any] | None = None
        if isinstance(given, str) and given == "most_frequent":
            most = (np.bincount(labels).argmax() for labels in targets)
            self.outlier_label_ = [c[i] for c, i in zip(self._classes, most, strict=True)]
        elif given is not None:
            self.outlier_label_ = _checked_labels(given, self._classes)
        return targets

    def _voters(self, queries: Any, cells_per_query: int = 1) -> Iterator[Voters]:
        with familiar_errors(self, queries, self._index.metric):
            if self._votes_are_counts(queries) and self._counting_pays(queries):
                return self._counted_voters(queries).blocks()
        return super()._voters(queries, cells_per_query)

    def _votes_are_counts(self, queries: Any) -> bool:
        """Would counting each class's rows in an index of its own give the same bits?"""
        return (
            self.weights in ("uniform", None)
            and not (self.outputs_2d_ or self.tie_break == "nearest")
            and isinstance(queries, np.ndarray)
            and self._index.metric in _PLAIN_METRICS
            and getattr(self._index, "route", None) in ("scan", "screen", "projected")
        )

    def _counting_pays(self, queries: NDArray[Any]) -> bool:
        """Tell whether counting, with an index for each class, is quicker than listing."""
        if len(queries) < _FEWEST_QUERIES_TO_COUNT:
            return False
        sample = queries[:: len(queries) // _SAMPLED_QUERIES]
        mean_voters = self._index.count_radius(sample, self.radius).mean()
        size, width = self._index.shape
        # Measured costs for each query, where listing one neighbor costs 1.
        searches = len(self.classes_) * (4 + width / 6)
        indexing = size * (1 + width / 6) / len(queries)
        return mean_voters >= searches + indexing

    def _counted_voters(self, queries: NDArray[Any]) -> Voters:
        """Let the first row of each class cast the votes of all that are in range."""
        labels, rows = self._targets[0], self._index.rows
        firsts = np.unique(labels, return_index=True)[1]
        counts = np.empty((len(queries), len(firsts)))
        for label, column in enumerate(counts.T):
            index = Index(rows[labels == label], self._index.metric, n_jobs=self.n_jobs)
            column[:] = index.count_radius(queries, self.radius)
        distances, indices = (np.broadcast_to(each, counts.shape) for each in (0.0, firsts))
        voters = Voters(np.arange(len(queries)), distances, indices, counts)
        return voters.select(counts.sum(axis=1) > 0)

    def _labels(self, output: int, winners: Integers) -> NDArray[Any]:
        classes = self._classes[output]
        if (outliers := winners == self._no_answer).any():
            # `_no_answer` is -1, so it picks the appended label.
            classes = np.append(classes, self._outlier_label(output, outliers))
        return classes[winners]

    def _fill_outliers(self, output: int, shares: Floats) -> None:
        if (outliers := shares.sum(axis=1) == 0).any():
            shares[outliers] = self._classes[output] == self._outlier_label(output, outliers)

    def _outlier_label(self, output: int, outliers: Mask) -> Any:
        if self.outlier_label_ is None:
            raise InputError(
                f"No neighbors found within the radius {self.radius} for {outliers.sum()} of "
                f"{len(outliers)} queries, first for row {outliers.argmax()}. Raise the radius, or "
                "set outlier_label."
            )
        if (label := self.outlier_label_[output]) not in self._classes[output]:
            # scikit-learn's tests match the opening words.
            warnings.warn(
                f"Outlier label {label} is not in training classes, so a query with no neighbors "
                "has a probability of 0 for each class.",
                stacklevel=4,
            )
        return label


@constrained()
class RadiusNeighborsRegressor(NeighborRegressor, RadiusVote):
    """Predict the weighted mean target of the training rows within a distance.

    A drop-in for `sklearn.neighbors.RadiusNeighborsRegressor`, with the differences that
    `NearestNeighbors` lists. `weights` is as in `KNeighborsClassifier`. A query with no neighbor
    gets NaN, with a warning.

    Examples
    --------
    >>> from vicinal import RadiusNeighborsRegressor
    >>> X, y = [[0], [1], [2], [3]], [0, 10, 20, 30]
    >>> RadiusNeighborsRegressor(1).fit(X, y).predict([[1.25], [3]])
    array([15., 25.])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ):
        store_parameters(locals())

    def _answers(self, X: ArrayLike | None) -> Floats:
        if np.isnan(means := super()._answers(X)).any():
            # scikit-learn's tests match all of these words.
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.",
                stacklevel=3,
            )
        return means


def _checked_labels(given: Any, classes: list[NDArray[Any]]) -> list[Any]:
    labels = [given] * len(classes) if np.isscalar(given) else list(given)
    if len(labels) != len(classes):
        raise InputError(
            f"outlier_label has {len(labels)} labels, but y has {len(classes)} outputs. "
            "Give one label, or one for each output."
        )
    for label, known in zip(labels, classes, strict=True):
        # An array of objects, as pandas gives, can hold a number beside its strings.
        if np.ndim(label) or (
            known.dtype != object and isinstance(label, str) != isinstance(known[0], str)
        ):
            raise TypeError(
                f"An outlier_label must be one value of the same kind as the class "
                f"{known.tolist()[0]!r}, not {label!r}."
            )
    return labels
