"""Typed rows as the matrices that scikit-learn's models take."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from vicinal.base.arrays import Array, Floats, error_unit
from vicinal.base.threads import spans
from vicinal.data.dataset import Features
from vicinal.learning.distances.subspace import wide_rows
from vicinal.model.fitted import Fitted

MOST_LEVELS = 255
"""The most categories that gradient boosting takes in one column."""

_MOST_COMPONENTS = 256
_MOST_TOPICS = 32
_ROWS_FOR_AXES = 4000
_ROWS_FOR_SCALES = 50_000
_CELLS_PER_BLOCK = 1 << 22
# A number is cut off this many times the usual range beyond it.
_FENCE = 10


class Inputs(NamedTuple):
    """Rows in blocks, any of which may have no columns.

    `scores` are the `numbers` as z-scores, followed by flags for missing cells. The `categories`
    come again as a few ordinal `levels`, and as sparse one-hot `flags`. `components` are the
    principal ones of pixels, embeddings or the sparse `words`.
    """

    numbers: Floats
    scores: Array
    categories: Array
    levels: Array
    flags: Any
    components: Array
    words: Any

    def take(self, rows: Array | slice) -> "Inputs":
        return Inputs._make(block[rows] for block in self)


class Encoder:
    """Learns scales, levels and axes from some training rows. It never reads a label."""

    def __init__(self, fitted: Fitted, rows: Features, seed: int) -> None:
        self._distance, schema = fitted.predictor.distance, fitted.schema
        numbers = self._numbers(rows.take(slice(_ROWS_FOR_SCALES)))
        parts = [part == "instant" for column in schema.dates for part in column.parts]
        self._clip = _clipper(numbers, len(schema.numbers) + np.flatnonzero(parts))
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        scores = make_union(
            make_pipeline(imputer, StandardScaler()), MissingIndicator(error_on_new=False)
        )
        levels = OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=MOST_LEVELS
        )
        self._scores = fit_if_any(scores, self._clip(numbers))
        self._levels = fit_if_any(levels, rows.categories)
        self._flags = fit_if_any(OneHotEncoder(handle_unknown="ignore"), rows.categories)
        few = rows.take(slice(_ROWS_FOR_AXES))
        self._components = _projection(self._wide(few, self._words(few)), seed)

    def transform(self, rows: Features) -> Inputs:
        numbers, words = self._clip(self._numbers(rows)), self._words(rows)
        return Inputs(
            numbers,
            self._scores(numbers).astype(np.float32),
            rows.categories,
            self._levels(rows.categories),
            self._flags(rows.categories),
            self._components(self._wide(rows, words)),
            words,
        )

    def _numbers(self, rows: Features) -> Floats:
        return rows.numbers[:, : 0 if self._distance.takes_wide_rows else None].astype(np.float64)

    def _words(self, rows: Features) -> Any:
        vocabulary = self._distance.vocabulary
        return vocabulary.vectors(rows.texts) if vocabulary.terms else csr_array((len(rows), 0))

    def _wide(self, rows: Features, words: Any) -> Any:
        is_wide = self._distance.takes_wide_rows or rows.embedded.shape[1]
        return wide_rows(rows) if is_wide else words


def fit_if_any(transformer: Any, block: Array) -> Callable[[Array], Any]:
    """Give the fitted `transform`. scikit-learn refuses a block with no columns, so that passes."""
    return transformer.fit(block).transform if block.shape[1] else lambda rows: rows


def _clipper(numbers: Floats, instants: Array) -> Callable[[Floats], Floats]:
    """Cut off wild values, which would flatten their whole columns, and scale to within 1."""
    headroom = 4 * _FENCE  # so that no limit overflows
    ordered, counts = np.sort(numbers / headroom, axis=0), (~np.isnan(numbers)).sum(axis=0)
    columns, tail = np.arange(numbers.shape[1]), (counts + 180) // 200
    ends = [(tail, counts - 1 - tail), (0, counts - 1)]
    usual, whole = (np.nan_to_num([ordered[at, columns] for at in pair]) for pair in ends)
    low, high = np.where(usual[1] > usual[0], usual, whole)
    limits = np.array([low - _FENCE * (high - low), high + _FENCE * (high - low)])
    # A line through a few days' dates would run away on later ones.
    limits[:, instants] = whole[:, instants]
    middle = (limits / 2).sum(axis=0)  # or a large offset would make a column look constant
    units = np.array([error_unit(each) for each in (limits - middle).T])
    return lambda rows: ((rows / headroom).clip(*limits) - middle) / units


def _projection(sample: Any, seed: int) -> Callable[[Any], Array]:
    """Find principal axes, scaled so that the first component has a spread of a few units."""
    if sample.shape[1] < 2:
        return lambda rows: np.empty((rows.shape[0], 0), np.float32)
    is_dense, step = isinstance(sample, np.ndarray), max(1, _CELLS_PER_BLOCK // sample.shape[1])
    if is_dense:
        sample = sample[: max(2 * _MOST_COMPONENTS, 4 * step)]
        unit = error_unit(sample[~np.isnan(sample)])
        mean = np.nanmean(sample / unit, axis=0, dtype=np.float64)

    def centered(rows: Array) -> Array:
        return np.nan_to_num(rows / unit - mean).clip(-_FENCE, _FENCE).astype(np.float32)

    count = min(_MOST_COMPONENTS if is_dense else _MOST_TOPICS, *sample.shape)
    svd = TruncatedSVD(count, n_iter=2, random_state=seed)
    svd.fit(centered(sample) if is_dense else sample)
    spread = float(svd.singular_values_[0]) / sample.shape[0] ** 0.5 or 1.0
    axes = (3 * svd.components_.T / spread).astype(np.float32)
    if not is_dense:
        return lambda rows: rows @ axes
    return lambda rows: np.vstack([centered(rows[at]) @ axes for at in spans(len(rows), step)])
