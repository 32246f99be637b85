"""Filling missing cells from their donors: the nearest rows that have a value in that column.

Each column filters the rows differently, and a search for each would measure the same pairs again.
So a query here is a cell, and the cells of one row share its distances.
"""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin, _fit_context
from sklearn.impute._base import _BaseImputer
from sklearn.utils._param_validation import MissingValues, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.base.checks import check_unmasked
from vicinal.base.threads import spans
from vicinal.estimators.parameters import CONSTRAINTS, COUNT, store_parameters
from vicinal.estimators.voters import Voters
from vicinal.estimators.voting import Weights, voter_weights
from vicinal.kernels.pairwise import spread_to_cells
from vicinal.kernels.row_filter import EVERY_ROW
from vicinal.learning.votes import weighted_means
from vicinal.search.metrics.columns import NanEuclideanSearch
from vicinal.search.metrics.given import FunctionSearch
from vicinal.search.metrics.pairwise import PairwiseSearch, Wanted

_DONORS_PER_SEARCH = 1 << 20


class KNNImputer(OneToOneFeatureMixin, _BaseImputer):
    """Fill each missing cell with the mean of its column over the nearest rows that have it.

    A drop-in for `sklearn.impute.KNNImputer` that adds `n_jobs`, as in `NearestNeighbors`. It takes
    dense numbers, and its search is always exact. Of equally near rows the earlier gives its value,
    so answers can differ from scikit-learn's on tables of whole numbers. `missing_values=None` and
    `pandas.NA` mean NaN.

    Examples
    --------
    >>> from vicinal import KNNImputer
    >>> X = [[0, 10], [1, None], [2, 30], [9, 90]]
    >>> KNNImputer(n_neighbors=2).fit_transform(X)[1]
    array([ 1., 20.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_BaseImputer._parameter_constraints,
        "weights": CONSTRAINTS["weights"],
        "missing_values": [MissingValues(numeric_only=True), None],
        "n_neighbors": [COUNT],
        "metric": [StrOptions({"nan_euclidean"}), callable],
        "copy": ["boolean"],
        "n_jobs": CONSTRAINTS["n_jobs"],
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
        store_parameters(locals())

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Keep a copy of the rows that give values, and return the estimator. `y` is ignored."""
        table = self._checked(X, reset=True)
        missing = _missing_cells(table, self._marker)
        counts = len(table) - missing.sum(axis=0)
        self._has_values = counts > 0
        self._means = table.sum(axis=0, dtype=np.float64, where=~missing) / np.maximum(counts, 1)
        self._fit_indicator(missing)
        self._donors = _DonorSearch(table, self.metric, self._marker, self.n_jobs)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return X with its missing cells filled: in float32 if X is, and otherwise in float64."""
        check_is_fitted(self, "_donors")
        table = self._checked(X, reset=False, copy=self.copy, force_writeable=True)
        missing = _missing_cells(table, self._marker)
        cells = _Cells(table, *np.nonzero(missing & self._has_values))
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


class _Cells(NamedTuple):
    """Some cells of a table, in the order of their rows."""

    table: Any
    rows: Integers
    columns: Integers

    @property
    def shape(self) -> tuple[int]:
        return (len(self.rows),)


def _missing_cells(table: Array, marker: float) -> Mask:
    return np.isnan(table) if np.isnan(marker) else table == marker


class _DonorSearch(PairwiseSearch):
    """Searches by "nan_euclidean" or a function, among rows whose missing cells hold `marker`."""

    checks_values = True
    tile_queries, tile_rows = 128, 1024

    def __init__(self, table: Array, metric: Any, marker: float, n_jobs: int | None) -> None:
        super().__init__(table, n_jobs)
        self._settings = metric, marker, n_jobs
        options = {"missing_values": marker}
        self._pairs = (
            FunctionSearch(table, metric, options)
            if callable(metric)
            else NanEuclideanSearch(table, options, n_jobs)
        )
        self.pair_seconds = self._pairs.pair_seconds
        # Added to the keys, NaN rules out the rows that lack a column.
        self._penalties = np.zeros(table.shape[::-1], np.float32)
        self._penalties[_missing_cells(table, marker).T] = np.nan

    def __reduce__(self) -> tuple[Any, ...]:
        return _DonorSearch, (self.rows(), *self._settings)

    def rows(self) -> Array:
        return self._pairs.rows()

    def voters(self, cells: _Cells, k: int) -> Iterator[Voters]:
        """Yield the cells that have a donor at a finite distance, with their k nearest such."""
        k = min(k, self.size)
        for span in spans(len(cells.rows), _DONORS_PER_SEARCH // k):
            some = _Cells(cells.table, cells.rows[span], cells.columns[span])
            distances, indices = self.nearest(some, k, EVERY_ROW)
            usable = distances < np.inf
            indices = np.where(usable, indices, indices[:, :1])
            positions = np.arange(span.start, span.stop)
            found = Voters(positions, distances, indices, usable.astype(float))
            yield from found.select(usable[:, 0]).blocks()

    def prepare(self, queries: _Cells, span: slice) -> _Cells:
        distinct, rows = np.unique(queries.rows[span], return_inverse=True)
        table = self._pairs.prepare(queries.table[distinct], slice(0, len(distinct)))
        return _Cells(table, rows, queries.columns[span].copy())

    def measure(self, batch: _Cells, rows: slice, wanted: Wanted, keys: Floats) -> None:
        self._pairs.measure(batch.table, rows, wanted, keys[: batch.rows[-1] + 1])
        spread_to_cells(batch.rows, batch.columns, self._penalties, rows.start, keys)

    def distances(self, batch: _Cells, keys: Floats, owners: Integers) -> Floats:
        return self._pairs.distances(batch.table, keys, batch.rows[owners])
