"""What the findings share: a model, its training set, and one neighbor graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.findings.graph import Graph, neighbor_graph
from vicinal.learning.distances.interface import Distance
from vicinal.learning.predictor import Answers
from vicinal.learning.training_set import TrainingSet
from vicinal.model.fitted import Fitted


@dataclass(frozen=True)
class Study:
    """Each part is computed on first use. Nothing here changes the model."""

    fitted: Fitted

    @property
    def distance(self) -> Distance:
        return self.fitted.predictor.distance

    @cached_property
    def training_set(self) -> TrainingSet:
        """All training rows, in random order."""
        fitted, separation = self.fitted, self.fitted.separation
        features = self.distance.vocabulary.with_vectors(fitted.training.features)
        rows, target = replace(fitted.training, features=features), fitted.schema.target
        return TrainingSet.of(rows, target, separation.groups, separation.times, fitted.balanced)

    @cached_property
    def graph(self) -> Graph:
        return neighbor_graph(self.fitted, self.training_set)

    @cached_property
    def test_answers(self) -> Answers:
        """The model's answers on all test rows."""
        return self.fitted.predictor.answer(self.fitted.test.features)

    @property
    def independent_test_rows(self) -> NDArray[Any]:
        """Test rows with no duplicate in training, and one of each group. Empty if reused."""
        return min(self.fitted.calibration, key=len, default=np.empty(0, np.intp))

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that a finding does not depend on those before it."""
        return np.random.default_rng(self.fitted.provenance.seed)
