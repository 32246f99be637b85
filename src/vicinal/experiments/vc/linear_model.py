"""The linear classifier of `vc_model`. Its hypothesis class is fixed before it is trained."""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from vicinal.base.arrays import Floats
from vicinal.data.columns.dates import PARTS
from vicinal.data.dataset import Examples, Features, Schema
from vicinal.learning.words import terms_of

MOST_INDICATORS = 200
"""For each column of categories or text."""
_KINDS = 6  # number, category, text, date, vector, dropped
_DECIDED_BY_USER = ("as asked", "group")
_MOST_ITERATIONS = 300


@dataclass(frozen=True)
class FeatureMap:
    """Rows to vectors. Missing numbers get their `fills`, and a flag in the `flagged` columns.

    Each of a column's `levels` or `words` has an indicator, and all others count as the usual case.
    """

    fills: Floats
    flagged: NDArray[np.intp]
    levels: tuple[list[int], ...]
    words: tuple[list[str], ...]

    @property
    def width(self) -> int:
        indicators = sum(map(len, self.levels)) + sum(map(len, self.words))
        return len(self.fills) + len(self.flagged) + indicators

    def numbers(self, features: Features) -> Floats:
        return np.where(np.isnan(features.numbers), self.fills, features.numbers)

    def indicators(self, features: Features) -> Any:
        blocks = [sparse.csr_array(np.isnan(features.numbers[:, self.flagged]))]
        for codes, levels in zip(features.categories.T, self.levels, strict=True):
            blocks.append(sparse.csr_array(codes[:, None] == np.array(levels, np.int32)))
        for texts, words in zip(features.texts.T, self.words, strict=True):
            held = np.zeros((len(texts), len(words)), bool)
            positions = {word: i for i, word in enumerate(words)}
            for row, text in zip(held, texts, strict=True):
                row[[positions[term] for term in terms_of(text) if term in positions]] = True
            blocks.append(sparse.csr_array(held))
        return sparse.hstack(blocks, "csr", np.float64)


@dataclass(frozen=True)
class LinearModel:
    """A half-space of a `FeatureMap`'s vectors."""

    feature_map: FeatureMap
    standardizer: "Standardizer"
    weights: Floats
    intercept: float

    def predict(self, features: Features) -> NDArray[np.intp]:
        numbers = self.feature_map.numbers(features)
        split = numbers.shape[1]
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.standardizer.apply(numbers) @ self.weights[:split] + self.intercept
        scores += self.feature_map.indicators(features) @ self.weights[split:]
        return (scores > 0).astype(np.intp)


class Standardizer(NamedTuple):
    """Maps to z-scores. Dividing by each column's largest `size` first keeps squares in range."""

    size: Floats
    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, numbers: Floats) -> "Standardizer":
        size = np.abs(numbers).max(axis=0)
        size[size == 0] = 1
        shrunk = numbers / size
        return cls(size, shrunk.mean(axis=0), np.where(np.ptp(shrunk, axis=0), shrunk.std(0), 1))

    def apply(self, numbers: Floats) -> Floats:
        return (numbers / self.size - self.mean) / self.spread


def choose_features(design: Features) -> FeatureMap:
    """Decide everything that shapes the class, from rows that will not be trained on."""
    missing = np.isnan(design.numbers)
    fills = [
        np.quantile(column[~absent].astype(np.float64), 0.5, method="lower")
        if not absent.all()
        else 0
        for column, absent in zip(design.numbers.T, missing.T, strict=True)
    ]
    # The commonest level needs no indicator, since the intercept stands for it.
    levels = (_recurring(codes.tolist())[1:] for codes in design.categories.T)
    words = (
        _recurring(term for text in texts for term in dict.fromkeys(terms_of(text)))
        for texts in design.texts.T
    )
    flagged = np.flatnonzero(missing.any(axis=0))
    return FeatureMap(np.array(fills, np.float64), flagged, tuple(levels), tuple(words))


def count_schemas(schema: Schema) -> int:
    """Count the assignments of types to the columns. This one was inferred from all the rows.

    A date column's share of the failure probability is divided again, among the sets of its parts.
    """
    if schema.row_shape is not None:
        return 1
    guessed = len(schema.used) + sum(why not in _DECIDED_BY_USER for why in schema.dropped.values())
    return _KINDS**guessed * 2 ** (len(PARTS) * sum(bool(each.parts) for each in schema.dates))


def fit_linear(training: Examples, feature_map: FeatureMap) -> LinearModel:
    """Fit a logistic regression. Scaling maps half-spaces to half-spaces, so the class stays."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    numbers = feature_map.numbers(training.features)
    standardizer = Standardizer.of(numbers)
    if len(np.unique(training.targets)) == 1:
        side = training.targets[0] - 0.5
        return LinearModel(feature_map, standardizer, np.zeros(feature_map.width), side)
    vectors, indicators = standardizer.apply(numbers), feature_map.indicators(training.features)
    if indicators.shape[1]:
        vectors = sparse.hstack([sparse.csr_array(vectors), indicators], "csr")
    with warnings.catch_warnings():
        # Both bounds hold for whichever half-space the solver stops at.
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = LogisticRegression(max_iter=_MOST_ITERATIONS).fit(vectors, training.targets)
    return LinearModel(feature_map, standardizer, fitted.coef_[0], *fitted.intercept_)


def _recurring(items: Iterable[Any]) -> list[Any]:
    return [item for item, count in Counter(items).most_common(MOST_INDICATORS) if count > 1]
