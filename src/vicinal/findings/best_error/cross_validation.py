"""Cross-validation of the neighbors and the baselines, within the training rows."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers, error_unit
from vicinal.findings.baselines.models import BaselineKind, BaselineTrainer
from vicinal.findings.context import ReportContext
from vicinal.findings.losses import Scorer, guesses
from vicinal.learning.distances.base import Context
from vicinal.learning.folds import held_out_folds
from vicinal.learning.predictor import Predictor
from vicinal.learning.vote_tuning import FALLOFFS, LOCAL_FITS, tune_vote

ModelName = Literal["neighbors", "linear", "quadratic", "boosting"]

FEWEST_VALIDATED_ROWS = 60
ONE_SIDED, STANDARD_ERRORS = 0.05, 1.645
"""The risk of a one-sided limit, and the standard errors that go with it."""

_FEWEST_GROUPS = 20
_KINDS: tuple[BaselineKind, ...] = ("linear", "quadratic", "boosting")
_MOST_ROWS, _FEWEST_SAMPLED = 60_000, 6000
_MOST_WORK = 3_000_000  # Rows times columns times classes.
_MOST_QUERIES, _ENOUGH_QUERIES = 8000, 1000
_QUERIES_FOR_K = 1000


class CrossValidation:
    """Each model learns from three quarters of the groups, or from the earlier rows, in turn."""

    def __init__(self, context: ReportContext) -> None:
        self._context, training, distance = context, context.training_set, context.distance
        width = distance.width if distance.takes_wide_rows else training.features.numbers.shape[1]
        work = min(width + 10, 100) * max(training.n_classes, 2)
        most = int(np.clip(_MOST_WORK // work, _FEWEST_SAMPLED, _MOST_ROWS))
        self.trainer = BaselineTrainer(context, most)
        self.training = training = self.trainer.training
        self.models: tuple[ModelName, ...] = (
            "neighbors",
            *(kind for kind in _KINDS if self.trainer.affordable_rows(kind)),
        )
        self._folds: list[tuple[Integers, Integers]] = []
        asked = np.arange(0)
        for fold in held_out_folds(training, _MOST_QUERIES):
            if len(fold.queries) and fold.known.sum() >= FEWEST_VALIDATED_ROWS // 2:
                self._folds.append((np.flatnonzero(fold.known), fold.queries))
                asked = np.r_[asked, fold.queries]
            if len(asked) >= _ENOUGH_QUERIES and training.times is None:
                break
        groups, clusters = np.unique(training.groups[asked], return_inverse=True)
        self.is_too_small = len(asked) < FEWEST_VALIDATED_ROWS or len(groups) < _FEWEST_GROUPS
        metric, unit = context.fitted.evaluation.metric, error_unit(training.targets)
        self.scorer = Scorer(metric, training.targets[asked], unit, clusters)

    def losses(self, name: ModelName | Literal["guess"], *, quarter: bool = False) -> Floats:
        """Each query's loss. With `quarter`, only that much of the known rows is learned from."""
        answers = []
        for known, queries in self._folds:
            # Whole groups, since a quarter of each group's rows would be as good as all of them.
            groups = np.unique(self.training.groups[known], return_inverse=True)[1]
            rows = known[groups % 4 == 0] if quarter else known
            answers.append(self._answers(name, rows, queries))
        return self.scorer.losses(np.concatenate(answers))

    def limits(self, losses: Floats) -> tuple[float, float]:
        """One-sided 95% limits of a mean loss. A group counts as one row."""
        mean, n = self.scorer.mean(losses), self.scorer.effective_rows
        if self.scorer.metric == "rmse":
            margin = STANDARD_ERRORS * float(losses.std()) / n**0.5
            return max(0.0, mean - margin), mean + margin
        fewest, most = int(mean * n + 1e-6), min(n, int(np.ceil(mean * n - 1e-6)))
        return (
            theory.clopper_pearson_lower(fewest, n, ONE_SIDED),
            theory.clopper_pearson_upper(most, n, ONE_SIDED),
        )

    def clearly_beats_guessing(self, losses: Floats) -> bool:
        guessed = self.losses("guess")
        if self.scorer.metric == "rmse":
            # Paired, since one large target makes both means uncertain, but not their difference.
            gains = guessed - losses
            return bool(gains.mean() > 2 * STANDARD_ERRORS * gains.std() / len(gains) ** 0.5)
        error = self.scorer.mean(guessed)
        spread = (max(0.0, error * (1 - error)) / self.scorer.effective_rows) ** 0.5
        return self.limits(losses)[1] < error - STANDARD_ERRORS * spread

    def _answers(self, name: ModelName | Literal["guess"], known: Integers, asked: Integers) -> Any:
        if name == "guess" or len(np.unique(self.training.groups[known])) < 2:
            return guesses(self.training.targets[known], len(asked))
        if name != "neighbors":
            return self.trainer.predict_fold(name, known, asked)
        # The model's own distance has seen every training label, so it is learned again.
        context, fitted, rows = self._context, self._context.fitted, self.trainer.rows
        training = context.training_set.take(rows[known])
        distance = context.distance.refit(training, Context(context.rng(), len(training)))
        unordered = replace(training, times=None)
        vote = tune_vote(unordered, distance, _QUERIES_FOR_K, LOCAL_FITS[:2], FALLOFFS[::2]).vote
        model = Predictor(context.training.take(rows[known]), distance, vote, fitted.schema.target)
        model = replace(model, ensemble=context.ensemble_from(training, distance, vote))
        return model.answer(context.training.features.take(rows[asked])).values
