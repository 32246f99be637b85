"""What the findings share: a model, its training rows as a lesson, and one neighbor graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.findings.graph import Graph, neighbor_graph
from vicinal.learning.distances.embedding import Embedding
from vicinal.learning.training_set import Lesson
from vicinal.model.fitted import Fitted
from vicinal.model.predictor import Answers
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.groups import Separation
from vicinal.model.tuning import lesson_of


@dataclass(frozen=True)
class Study:
    """Each part is computed on first use. Nothing here changes the model."""

    fitted: Fitted

    @property
    def embedding(self) -> Embedding:
        """The model's map from the lesson's cells to vectors."""
        return self.fitted.predictor.space.encoding.embedding

    @property
    def has_structure(self) -> bool:
        """Whether the training rows' groups and times are known. Format 1 did not keep them."""
        origin = self.fitted.provenance
        independent = origin.group is None and origin.time is None and origin.order != "ordered"
        return independent or self.fitted.separation is not None

    @cached_property
    def separation(self) -> Separation:
        fitted = self.fitted
        if fitted.separation:
            return fitted.separation
        if fitted.provenance.coarse:
            return Separation(np.arange(len(fitted.training), dtype=np.uint64))
        return Separation(fingerprints(fitted.training.features))

    @cached_property
    def lesson(self) -> Lesson:
        """All training rows, in random order. With a subspace, the cells are its points."""
        fitted = self.fitted
        cells = fitted.predictor.space.encoding.cells(fitted.training.features)
        return lesson_of(cells, fitted.training, fitted.schema, self.separation, fitted.balanced)

    @cached_property
    def graph(self) -> Graph:
        return neighbor_graph(self.fitted, self.lesson)

    @cached_property
    def test_answers(self) -> Answers:
        """The model's answers on all test rows."""
        return self.fitted.predictor.answer(self.fitted.test.features)

    @property
    def independent_test_rows(self) -> NDArray[Any]:
        """Test rows with no twin in training, and one of each group. Empty if all were reused."""
        return min(self.fitted.calibration, key=len, default=np.empty(0, np.intp))

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that a finding does not depend on those before it."""
        return np.random.default_rng(self.fitted.provenance.seed)
