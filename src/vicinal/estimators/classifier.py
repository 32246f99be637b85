"""Classification by a vote of the nearest training rows."""

import warnings
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.multiclass import check_classification_targets

from vicinal.estimators.neighbor_vote import NeighborVote, Weights
from vicinal.estimators.votes import (
    TIE_BREAKS,
    Floats,
    Integers,
    TieBreak,
    class_shares,
    winning_classes,
)


class KNeighborsClassifier(ClassifierMixin, NeighborVote):
    """Predict the class with the most weight among a query's exact nearest neighbors.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbors vote.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        Equal weights, inverse distances (exact matches take all the weight), or a function from
        an array of distances to weights of the same shape. None means uniform.
    algorithm, leaf_size
        Accepted as in scikit-learn, and ignored: the index chooses its own method.
    p, metric, metric_params
        As in scikit-learn. They must describe Euclidean distance, as the defaults do.
    n_jobs : int, optional
        Threads for the search. None and -1 mean every core.
    tie_break : {"first", "last", "nearest"}, default="first"
        A tied vote goes to the first or the last tied class in `classes_`, or to the one that
        holds the nearest neighbor.
    include_ties : bool, default=False
        Let every row at the k-th distance vote, so that the order of the training rows has no
        effect. Otherwise earlier rows are preferred.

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
        **NeighborVote._parameter_constraints,
        "tie_break": [StrOptions(set(TIE_BREAKS))],
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: TieBreak = "first",
        include_ties: bool = False,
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
        columns = [classes[won] for classes, won in zip(self._classes, winners, strict=True)]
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
        shares = [np.empty((self._count(queries), len(classes))) for classes in self._classes]
        for positions, output, labels, weights in self._ballots(queries):
            shares[output][positions] = class_shares(labels, weights, len(self._classes[output]))
        return shares if self.outputs_2d_ else shares[0]

    @property
    def _classes(self) -> list[NDArray[Any]]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _learn_targets(self, y: NDArray[Any]) -> Integers:
        if y.shape[1:] == (1,):
            # scikit-learn's estimator checks look for these opening words.
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
                DataConversionWarning,
                stacklevel=3,
            )
            y = y.ravel()
        check_classification_targets(y)
        encoded = [np.unique(column, return_inverse=True) for column in y.reshape(len(y), -1).T]
        classes, labels = zip(*encoded, strict=True)
        self.outputs_2d_ = y.ndim == 2
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        return np.stack(labels)

    def _vote(self, targets: Integers, weights: Floats) -> Integers:
        return winning_classes(targets, weights, self.tie_break)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
