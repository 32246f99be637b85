"""How unlike the training rows a row is. The test rows calibrate where "unknown" begins."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import Features
from vicinal.learning.predictor import Predictor
from vicinal.search.index import Index

Classes = tuple[int, ...]

# A stranger shows mostly in the nearest distance, so the residual has to stand out more.
_RESIDUAL_HANDICAP = 0.5


class Novelty:
    """Strangeness to a predictor's rows, or to those of some classes. `usual` is the tuning's."""

    def __init__(self, predictor: Predictor, usual: Floats) -> None:
        self._training, self._distance, self._usual = predictor.training, predictor.distance, usual
        self._indexes: dict[Classes, Index] = {}

    def strangeness(self, rows: Features, nearest: Floats) -> Floats:
        """The `nearest` distance or, with a subspace, the more unusual of that and the residual.

        The residual sees what the components are blind to, such as a face behind a pattern.
        """
        residuals = self._distance.residuals(rows)
        if residuals is None:
            return nearest
        middle, high = self._usual.T
        # Where the axes span all rows, a residual is only rounding.
        spread = np.maximum(high - middle, 0.05 * high + [1e-300, 0.01])
        with np.errstate(over="ignore"):
            sizes = np.column_stack([nearest, residuals])
            return np.max((sizes - middle) / spread - [0, _RESIDUAL_HANDICAP], axis=1)

    def from_classes(self, rows: Features, classes: Classes) -> Floats:
        """Strangeness to the training rows of these classes alone."""
        if classes not in self._indexes:
            self._indexes[classes] = self._index(classes, np.arange(len(self._training)))
        return self._from_index(rows, self._indexes[classes])

    def held_out(self, classes: Classes, voters: Integers, queries: Integers) -> Floats:
        """The strangeness of some training rows to those `voters` that are of these classes."""
        rows = self._training.features.take(queries)
        return self._from_index(rows, self._index(classes, voters))

    def beyond(self, rows: Features, thresholds: Mapping[Classes, float]) -> NDArray[np.bool_]:
        """Mark the rows that are stranger to each set of classes than its threshold allows."""
        strange = np.ones(len(rows), bool)
        for classes, most in thresholds.items():
            left = np.flatnonzero(strange)
            strange[left] = self.from_classes(rows.take(left), classes) > most
        return strange

    def _from_index(self, rows: Features, index: Index) -> Floats:
        if not len(rows):
            return np.empty(0)
        distances, _ = index.query(self._distance.transform(rows), 1)
        return self.strangeness(rows, distances[:, 0])

    def _index(self, classes: Classes, among: Integers) -> Index:
        training, distance = self._training, self._distance
        members = among[np.isin(training.targets[among], classes)]
        return Index(distance.transform(training.features.take(members)), distance.metric)
