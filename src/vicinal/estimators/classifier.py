"""Classification by a vote of the nearest training rows."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.multiclass import check_classification_targets

from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import check_unmasked
from vicinal.base.errors import InputError
from vicinal.estimators.voting import KNeighborsVote, NeighborVote, Votes, Weights
from vicinal.learning.votes import TIE_BREAKS, TieBreak, class_shares, winning_classes

ClassWeight = str | Mapping[Any, float] | list[Mapping[Any, float]] | None


class NeighborClassifier(ClassifierMixin, NeighborVote):
    """Base of the classifiers, whichever rows vote."""

    tie_break: TieBreak
    class_weight: ClassWeight
    _no_answer = -1

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "tie_break": [StrOptions(set(TIE_BREAKS))],
    }

    def predict(self, X: ArrayLike | None) -> NDArray[Any]:
        """Return the winning class of each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or None
            The queries. None means the training rows, each with itself left out.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        winners = self._answers(X).T
        # In Python 3.11, a comprehension would shift the stacklevel of a warning from `_labels`.
        columns = list(map(self._labels, range(len(winners)), winners))
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: ArrayLike | None) -> Floats | list[Floats]:
        """Return each class's share of the vote, an estimate of its probability.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or None
            The queries. None means the training rows, each with itself left out.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of them with several outputs
            Columns follow `classes_`.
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
        """Return the accuracy on X. None means the training rows, each with itself left out."""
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


class KNeighborsClassifier(NeighborClassifier, KNeighborsVote):
    """Predict the class with the most weight among a query's exact nearest neighbors.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbors vote.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        Equal weights, inverse distances (exact matches take all the weight), or a function from
        an array of distances to weights of the same shape. None means uniform.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, search_recall
        As in `NearestNeighbors`.
    tie_break : {"first", "last", "nearest"}, default="first"
        A tied vote goes to the first or the last tied class in `classes_`, or to the one that
        holds the nearest neighbor.
    include_ties : bool, default=False
        Let every row at the k-th distance vote, so that the order of the training rows has no
        effect. Otherwise earlier rows are preferred.
    class_weight : dict, list of dict or "balanced", optional
        A positive factor on the votes for each class, 1 where none is given; one dict an output.
        "balanced" is inversely proportional to each class's total weight in the training set.

    Attributes
    ----------
    classes_ : ndarray, or list of ndarray with several outputs
        The sorted class labels.
    outputs_2d_ : bool
        Whether `y` had several columns.
    n_features_in_, feature_names_in_, n_samples_fit_, effective_metric_, effective_metric_params_
        As in scikit-learn.

    See Also
    --------
    KNeighborsClassifierCV : Chooses `n_neighbors` and `weights` by leave-one-out.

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

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KNeighborsVote._parameter_constraints,
        **NeighborClassifier._parameter_constraints,
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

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
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.tie_break = tie_break
        self.include_ties = include_ties
        self.class_weight = class_weight
        self.search_recall = search_recall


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
