"""Training a rival on as many rows as time allows, and asking it about others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Integers, error_unit
from vicinal.data.dataset import Features
from vicinal.findings.baselines.inputs import Encoder
from vicinal.findings.baselines.models import (
    MOST_CLASSES,
    TREE_COLUMNS,
    TREE_COMPONENTS,
    Kind,
    LabeledInputs,
    Rule,
    train,
)
from vicinal.findings.study import Study

_MOST_CELLS = 20_000_000
_FEWEST_ROWS = 2000
_ROWS_PER_BLOCK = 10_000
_TERMS_PER_TEXT = 50
_PERIODS = 18
# Rows times columns times outputs that take some ten seconds. A row's fixed cost counts as columns.
_WORK: dict[Kind, float] = {"linear": 6e7, "quadratic": 6e7, "boosting": 1.5e7}
_FIXED_COLUMNS = 15


class Bench:
    """Up to `most` training `rows`, encoded once. Positions count within these rows."""

    def __init__(self, study: Study, most: int) -> None:
        fitted, training = study.fitted, study.training_set
        features = fitted.training.features
        is_wide = study.distance.takes_wide_rows
        width = 256 if is_wide else features.numbers.shape[1] + features.categories.shape[1]
        width += 256 * bool(features.texts.shape[1])
        most = min(most, max(_FEWEST_ROWS, _MOST_CELLS // max(width, 1)))
        self.rows = training.first(np.arange(len(training)), most)
        sample, seed = fitted.training.take(self.rows), int(study.rng().integers(2**31))
        self._encode = Encoder(fitted, sample.features, seed)
        targets, classify = sample.targets, training.n_classes > 0
        if not classify:
            self._unit = error_unit(targets)
            targets = targets / self._unit
            self._center, self._spread = np.median(targets), targets.std() or 1.0
            targets = (targets - self._center) / self._spread
        inputs, groups = self._encode(sample.features), training.groups[self.rows]
        if training.times is not None:
            # Settings that were chosen among a row's own moments would not carry over to later.
            times = training.times[self.rows]
            groups = np.searchsorted(np.sort(times), times) * _PERIODS // len(times)
        ordered = training.times is not None
        self._labeled = LabeledInputs(
            inputs, targets, groups, classify, training.balanced, ordered, seed
        )
        self._first = training.take(self.rows).first
        self._n_classes = len(np.unique(fitted.training.targets)) if classify else 0

    def affordable_rows(self, kind: Kind) -> int:
        """How many of the rows this kind of model can learn from in time. It may be none."""
        if self._n_classes > MOST_CLASSES[kind]:
            return 0
        inputs = self._labeled.inputs
        numbers, components = inputs.numbers.shape[1], inputs.components.shape[1]
        words = _TERMS_PER_TEXT * bool(inputs.words.shape[1])
        if kind == "boosting":
            numbers, components = min(numbers, TREE_COLUMNS), min(components, TREE_COMPONENTS)
        width = numbers + components + words + inputs.levels.shape[1] + _FIXED_COLUMNS
        outputs = self._n_classes if self._n_classes > 2 else 1
        rows = max(int(_WORK[kind] / (width * outputs)), _FEWEST_ROWS, 10 * self._n_classes)
        return min(len(self.rows), rows)

    def train(self, kind: Kind, known: Integers, *, quickly: bool = False) -> Rule:
        """Learn from the first of the `known` positions, as many as are affordable."""
        rows = self._first(known, self.affordable_rows(kind))
        return train(kind, self._labeled.take(rows), quickly=quickly)

    def answer_own(self, rule: Rule, positions: Integers) -> NDArray[Any]:
        return self._as_targets(rule(self._labeled.inputs.take(positions)))

    def answer(self, rule: Rule, rows: Features) -> NDArray[Any]:
        starts = range(0, len(rows), _ROWS_PER_BLOCK)
        blocks = (rows.take(slice(start, start + _ROWS_PER_BLOCK)) for start in starts)
        return self._as_targets(np.concatenate([rule(self._encode(each)) for each in blocks]))

    def _as_targets(self, answers: NDArray[Any]) -> NDArray[Any]:
        if self._labeled.classify:
            return answers
        return np.nan_to_num((answers * self._spread + self._center) * self._unit)
