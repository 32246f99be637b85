"""Classification by a vote of the nearest training rows."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import check_unmasked
from vicinal.base.errors import InputError
from vicinal.estimators.parameters import constrained, store_parameters
from vicinal.estimators.voting import KNeighborsVote, NeighborVote, Votes, Weights
from vicinal.learning.votes import TieBreak, class_shares, winning_classes

ClassWeight = str | Mapping[Any, float] | list[Mapping[Any, float]] | None


class NeighborClassifier(ClassifierMixin, NeighborVote):
    """Base of the classifiers, whichever rows vote."""

    tie_break: TieBreak
    class_weight: ClassWeight
    _no_answer = -1

    def predict(self, X: ArrayLike | None) -> NDArray[Any]:
        """Return each query's class. `X=None` is the training rows, each with itself left out."""
        winners = self._answers(X).T
        # In Python 3.11, a comprehension would shift the stacklevel of a warning from `_labels`.
        columns = list(map(self._labels, range(len(winners)), winners))
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: ArrayLike | None) -> Floats | list[Floats]:
        """Return each class's share of the vote, an estimate of its probability.

        The columns follow `classes_`, and several outputs give a list. `X` is as for `predict`.
        """
        queries = self._checked_queries(X)
        shares = [np.zeros((self._count(queries), len(classes))) for classes in self._classes]
        most_classes = max(map(len, self._classes))
        for voters in self._voters(queries, most_classes):
            for votes in self._votes(voters, self._weighting):
                table = shares[votes.output]
                weights = self._class_weighted(votes)
                table[voters.positions] = class_shares(votes.targets, weights, table.shape[1])
        for output, table in enumerate(shares):
            self._fill_outliers(output, table)
        return shares if self.outputs_2d_ else shares[0]

    def score(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy on X. `X=None` means the training rows, each with itself left out."""
        check_unmasked(y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    @property
    def _classes(self) -> list[NDArray[Any]]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _labels(self, output: int, winners: Integers) -> NDArray[Any]:
        return self._classes[output][winners]

    def _fill_outliers(self, output: int, shares: Floats) -> None:
        """Give shares to the queries that had no voter, if there can be any."""

    def _learn_targets(self, y: NDArray[Any]) -> Integers:
        if y.shape[1:] == (1,):
            # scikit-learn's estimator checks look for these opening words.
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
            y = y.ravel()
        check_classification_targets(y)
        encoded = [np.unique(column, return_inverse=True) for column in y.reshape(len(y), -1).T]
        classes, labels = zip(*encoded, strict=True)
        self.outputs_2d_ = y.ndim == 2
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        targets = np.stack(labels)
        self._class_weights = _class_weight_tables(
            self.class_weight, self._classes, targets, self._sample_weight
        )
        return targets

    def _class_weighted(self, votes: Votes) -> Floats:
        if self._class_weights is None:
            return votes.weights
        return votes.weights * self._class_weights[votes.output][votes.targets]

    def _vote(self, votes: Votes) -> Integers:
        weights, n_classes = self._class_weighted(votes), len(self._classes[votes.output])
        return winning_classes(votes.targets, weights, self.tie_break, n_classes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@constrained()
class KNeighborsClassifier(NeighborClassifier, KNeighborsVote):
    """Predict the class with the most weight among a query's exact nearest neighbors.

    A drop-in for `sklearn.neighbors.KNeighborsClassifier`, with the differences that
    `NearestNeighbors` lists. It adds `search_recall`, the last three parameters below, and the
    `sample_weight` of `fit`, which meta-estimators such as bagging therefore pass to it.
    `KNeighborsClassifierCV` chooses k and the weights.

    Parameters
    ----------
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        As in scikit-learn. A function's infinite weights count as exact matches. With ties, sample
        weights or a radius, it gets a matrix that is padded with each query's farthest distance.
        A neighbor at infinity has no weight, unless none is nearer.
    tie_break : {"first", "last", "nearest"}, default="first"
        A tied vote goes to the first tied class in `classes_`, as in scikit-learn, to the last, or
        to the one with the nearest neighbor. Only "first" follows `predict_proba`'s argmax.
    include_ties : bool, default=False
        Let every row at the k-th distance vote, so that the order of the training rows has no
        effect. Otherwise earlier rows win, which biases a table that is sorted by label.
    class_weight : dict, list of dict or "balanced", optional
        A positive factor on the votes for each class, 1 by default, with one dict for each output.
        "balanced" is inversely proportional to each class's total weight in the training set.

    Examples
    --------
    >>> from vicinal import KNeighborsClassifier
    >>> X, y = [[0], [1], [2], [3]], ["low", "low", "high", "high"]
    >>> model = KNeighborsClassifier(3).fit(X, y)
    >>> model.predict([[0.9], [2.2]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[0.9]]).round(2)
    array([[0.33, 0.67]])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: TieBreak = "first",
        include_ties: bool = False,
        class_weight: ClassWeight = None,
        search_recall: float | None = None,
    ):
        store_parameters(locals())


def _class_weight_tables(
    class_weight: ClassWeight,
    classes: list[NDArray[Any]],
    labels: Integers,
    sample_weight: Floats | None,
) -> list[Floats] | None:
    """Return the weight of each class of each output. `labels` has one row an output."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str):
        return [_balanced_weights(column, sample_weight) for column in labels]
    named = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(named) != len(classes) or not all(isinstance(each, Mapping) for each in named):
        raise InputError(
            f"class_weight must be 'balanced' or hold one dict an output, and y has {len(classes)}."
        )
    return [_named_weights(*pair) for pair in zip(named, classes, strict=True)]


def _balanced_weights(labels: Integers, sample_weight: Floats | None) -> Floats:
    totals = np.bincount(labels, sample_weight)
    present = totals > 0
    return np.divide(totals[present].mean(), totals, out=np.ones(len(totals)), where=present)


def _named_weights(named: Mapping[Any, float], classes: NDArray[Any]) -> Floats:
    names = classes.tolist()
    unknown = set(named).difference(names)
    # A fold may lack a class. But a stray name beside an unnamed class is probably a typo.
    if unknown and not all(name in named for name in names):
        raise InputError(
            f"class_weight names {sorted(unknown, key=repr)}, which y does not hold. "
            f"Its classes are {np.array2string(classes, threshold=20, separator=', ')}."
        )
    weights = np.array([named.get(name, 1) for name in names], dtype=np.float64)
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError(
            "Each class_weight must be positive and finite. To leave a class out, drop its rows "
            "or give them a sample_weight of 0."
        )
    return weights
