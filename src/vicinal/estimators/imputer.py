"""Filling missing cells from the nearest rows that have them."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin, _fit_context
from sklearn.impute._base import _BaseImputer
from sklearn.utils._param_validation import Interval, MissingValues, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from vicinal.base.arrays import Array
from vicinal.base.checks import check_unmasked
from vicinal.estimators.base import NeighborSearch
from vicinal.estimators.donors import Cells, DonorSearch, missing_cells
from vicinal.estimators.voting import NeighborVote, Weights, voter_weights
from vicinal.learning.votes import weighted_means


class KNNImputer(OneToOneFeatureMixin, _BaseImputer):
    """Fill each missing cell with the mean of its column over the nearest rows that have it.

    Two rows are compared on the columns that both have. If no row with a value for the cell shares
    a column with the cell's row, it gets the column's mean.

    Parameters
    ----------
    missing_values : float, default=np.nan
        What marks a missing cell. None and `pandas.NA` mean the same as NaN.
    n_neighbors : int, default=5
        How many rows are averaged, or all that have the column if there are fewer.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        As in `KNeighborsRegressor`.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        A function gets two rows and the keyword `missing_values`.
    copy : bool, default=True
        If false, `transform` fills a writable array of float32 or float64 in place.
    add_indicator : bool, default=False
        Append a column of 0 and 1 for each column that had missing cells in `fit`.
    keep_empty_features : bool, default=False
        Keep the columns that had no value in `fit`, and set them to 0. They are otherwise dropped.
    n_jobs : int, optional
        As in `NearestNeighbors`.

    Attributes
    ----------
    indicator_ : MissingIndicator or None
        It makes the columns of `add_indicator`.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from vicinal import KNNImputer
    >>> X = [[0, 10], [1, None], [2, 30], [9, 90]]
    >>> KNNImputer(n_neighbors=2).fit_transform(X)[1]
    array([ 1., 20.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_BaseImputer._parameter_constraints,
        "weights": NeighborVote._parameter_constraints["weights"],
        "missing_values": [MissingValues(numeric_only=True), None],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "metric": [StrOptions({"nan_euclidean"}), callable],
        "copy": ["boolean"],
        "n_jobs": NeighborSearch._parameter_constraints["n_jobs"],
    }

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Weights = "uniform",
        metric: Any = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
    ):
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.n_jobs = n_jobs

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Keep a copy of the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows that give values. They may have missing cells too.
        y : ignored

        Returns
        -------
        self
        """
        table = self._checked(X, reset=True)
        missing = missing_cells(table, self._marker)
        counts = len(table) - missing.sum(axis=0)
        self._has_values = counts > 0
        self._means = table.sum(axis=0, dtype=np.float64, where=~missing) / np.maximum(counts, 1)
        self._fit_indicator(missing)
        self._donors = DonorSearch(table, self.metric, self._marker, self.n_jobs)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return X with its missing cells filled.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_features_out)
            In float32 if X is, and otherwise in float64.
        """
        check_is_fitted(self, "_donors")
        table = self._checked(X, reset=False, copy=self.copy, force_writeable=True)
        missing = missing_cells(table, self._marker)
        cells = Cells(table, *np.nonzero(missing & self._has_values))
        values, known = self._means[cells.columns], self._donors.rows()
        for voters in self._donors.voters(cells, int(self.n_neighbors)):
            targets = known[voters.indices, cells.columns[voters.positions, None]]
            values[voters.positions] = weighted_means(targets, voter_weights(voters, self.weights))
        table[cells.rows, cells.columns] = values
        table[:, ~self._has_values] = 0
        table = table if self._kept.all() else table[:, self._kept]
        return self._concatenate_indicator(table, self._transform_indicator(missing))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Return the names of the columns that `transform` gives."""
        names = super().get_feature_names_out(input_features)
        return self._concatenate_indicator_feature_names_out(names[self._kept], names)

    @property
    def _kept(self) -> Array:
        return self._has_values | self.keep_empty_features

    @property
    def _marker(self) -> Any:
        return self.missing_values if isinstance(self.missing_values, Real) else np.nan

    def _checked(self, X: ArrayLike, **options: bool) -> Array:
        check_unmasked(X=X)
        finite = "allow-nan" if np.isnan(self._marker) else True
        floats = np.float64, np.float32, np.float16
        table = validate_data(self, X, dtype=floats, ensure_all_finite=finite, **options)
        if table.dtype == np.float16:  # It holds -9999 as -10000, which would pass for a value.
            return np.where(table == self._marker, self._marker, table.astype(np.float64))
        return table

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(np.isnan(self._marker))
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
