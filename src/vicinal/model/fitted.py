"""The record of a fit."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from vicinal.base.arrays import Array, Integers
from vicinal.data.assembly import NO_WEIGHT
from vicinal.data.dataset import Examples, Schema
from vicinal.learning.predictor import Predictor
from vicinal.learning.tuning import Tuning
from vicinal.model.guarantee.records import Evaluation
from vicinal.model.split.groups import Separation
from vicinal.model.split.leaks import Leak
from vicinal.model.split.plan import Provenance


@dataclass(frozen=True)
class Fitted:
    """A frozen predictor, with everything that was used to choose and certify it."""

    schema: Schema
    as_read: Schema
    """The schema before the unweighted columns left it. It only describes, and needs no levels."""
    predictor: Predictor
    tuning: Tuning
    provenance: Provenance
    test: Examples
    evaluation: Evaluation
    calibration: tuple[Integers, ...]
    """Samples of the test rows, of which at least one is exchangeable with new rows."""
    trained_groups: Integers
    """The distinct codes of `provenance.group` among the saved predictor's rows."""
    leaks: tuple[Leak, ...]
    separation: Separation
    """Which training rows are never predicted from each other."""
    refitted: Predictor | None = None
    """The tested `predictor` after held-out or added rows have joined its voters."""
    groups_unknown: bool = False
    """Whether the split had groups or times that the model's file, and so `separation`, lacks."""
    vote_evaluation: Evaluation | None = None
    """Where a decision overrules the vote, the test of the vote alone."""
    joined_groups: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """For each voter that `refitted` has gained, a number that its group shares."""

    @property
    def saved(self) -> Predictor:
        """The predictor that answers new rows."""
        return self.refitted or self.predictor

    @cached_property
    def undecided(self) -> "Fitted":
        """The tested model with the vote's own answers, which is what other models compare with."""
        if self.vote_evaluation is None:
            return self
        return replace(
            self,
            predictor=replace(self.predictor, decision=None),
            refitted=self.refitted and replace(self.refitted, decision=None),
            evaluation=self.vote_evaluation,
            vote_evaluation=None,
        )

    @property
    def has_test_voters(self) -> bool:
        """Whether the held-out rows have joined the saved predictor."""
        return len(self.saved.training) > len(self.training) + self.provenance.added_rows

    @property
    def training(self) -> Examples:
        return self.predictor.training

    @property
    def unweighted(self) -> list[str]:
        """The columns that were left out for having no weight. Formats 1 and 2 kept them."""
        return [name for name in self.as_read.used if self.schema.dropped.get(name) == NO_WEIGHT]

    @property
    def balanced(self) -> bool:
        """Whether the model was tuned for the balanced error."""
        return self.evaluation.metric == "balanced_error_rate"

    @cached_property
    def test_answers(self) -> Array:
        """The tested predictor's class number or value for each test row."""
        return self.predictor.answer(self.test.features).values

    @cached_property
    def column_shares(self) -> dict[str, float]:
        """What each column weighs in the distance, largest first."""
        return self.predictor.distance.column_shares(self.training.features, self.schema)
