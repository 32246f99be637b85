"""Cross-validation of several kinds of model, within the training rows."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal import theory
from vicinal.base.arrays import Floats, Integers, error_unit
from vicinal.findings.baselines.bench import Bench
from vicinal.findings.baselines.measure import guess
from vicinal.findings.baselines.models import Kind
from vicinal.findings.baselines.paired import paired_test, row_losses, row_weights
from vicinal.findings.study import Study
from vicinal.learning.distances.interface import Context
from vicinal.learning.folds import held_out_folds
from vicinal.learning.predictor import Predictor
from vicinal.learning.voting import FALLOFFS, LOCAL_FITS, tune_vote

Contender = Literal["neighbors", "linear", "quadratic", "boosting"]

FEWEST_ROWS = 60
_FEWEST_GROUPS = 20
_KINDS: tuple[Kind, ...] = ("linear", "quadratic", "boosting")
_MOST_ROWS, _FEWEST_SAMPLED = 60_000, 6000
# Rows times columns times classes.
_MOST_WORK = 3_000_000
_MOST_QUERIES, _ENOUGH_QUERIES = 8000, 1000
_QUERIES_FOR_K = 1000
_SMALLER = 4
_ONE_SIDED = 0.05
_STANDARD_ERRORS = 1.645
# A rival must lead by about one standard error to replace the model.
_LEAD = 0.32


class Contest:
    """Each contender learns from three quarters of the groups, or the earlier rows, in turn.

    A loss is 1 for a mistake or, for values, a squared error in units of `unit`.
    """

    def __init__(self, study: Study) -> None:
        self._study, training = study, study.training_set
        is_wide = study.distance.takes_wide_rows
        width = study.distance.width if is_wide else training.features.numbers.shape[1]
        work = min(width + 10, 100) * max(training.n_classes, 2)
        self.bench = Bench(study, int(np.clip(_MOST_WORK // work, _FEWEST_SAMPLED, _MOST_ROWS)))
        self._training = training = training.take(self.bench.rows)
        self._metric = study.fitted.evaluation.metric
        self.unit = 1.0 if training.n_classes else error_unit(training.targets)
        self._folds: list[tuple[Integers, Integers]] = []
        for fold in held_out_folds(training, _MOST_QUERIES):
            known = np.flatnonzero(fold.known)
            if len(fold.queries) and len(known) >= FEWEST_ROWS // 2:
                self._folds.append((known, fold.queries))
            if len(self.asked) >= _ENOUGH_QUERIES and training.times is None:
                break
        usable = (kind for kind in _KINDS if self.bench.affordable_rows(kind))
        self.contenders: tuple[Contender, ...] = ("neighbors", *usable)

    @property
    def asked(self) -> Integers:
        return np.concatenate([np.arange(0), *(queries for _, queries in self._folds)])

    @property
    def is_too_small(self) -> bool:
        groups = np.unique(self._training.groups[self.asked])
        return len(self.asked) < FEWEST_ROWS or len(groups) < _FEWEST_GROUPS

    @property
    def n_classes(self) -> int:
        return len(np.unique(self._training.targets))

    def losses(self, name: Contender | Literal["guess"], *, fewer: bool = False) -> Floats:
        """Each asked row's loss. With `fewer`, only a quarter of the known rows are learned."""
        answers = [
            self._answers(name, self._quarter(known) if fewer else known, queries)
            for known, queries in self._folds
        ]
        losses = row_losses(np.concatenate(answers), self._truth, self._metric)
        return np.square(losses / self.unit) if self._metric == "rmse" else losses

    def mean(self, losses: Floats) -> float:
        return float(row_weights(self._truth, self._metric) @ losses)

    def ends(self, losses: Floats) -> tuple[float, float]:
        """One-sided 95% limits of a mean loss. A group counts as one row."""
        mean, n = self.mean(losses), self._effective_rows
        if self._metric == "rmse":
            margin = _STANDARD_ERRORS * float(losses.std()) / n**0.5
            return max(0.0, mean - margin), mean + margin
        fewest, most = int(mean * n + 1e-6), min(n, int(np.ceil(mean * n - 1e-6)))
        return (
            theory.clopper_pearson_lower(fewest, n, _ONE_SIDED),
            theory.clopper_pearson_upper(most, n, _ONE_SIDED),
        )

    def clearly_beats_guessing(self, losses: Floats) -> bool:
        guessed = self.losses("guess")
        if self._metric == "rmse":
            # Paired, since one large target makes both means uncertain, but not their difference.
            gains = guessed - losses
            return bool(gains.mean() > 2 * _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5)
        error = self.mean(guessed)
        spread = (max(0.0, error * (1 - error)) / self._effective_rows) ** 0.5
        return self.ends(losses)[1] < error - _STANDARD_ERRORS * spread

    def choose(self, losses: dict[Contender, Floats]) -> Contender:
        best = min(losses, key=lambda name: self.mean(losses[name]))
        return best if self.differ(losses["neighbors"], losses[best], _LEAD) else "neighbors"

    def differ(self, first: Floats, second: Floats, p_value: float) -> bool:
        power = 0.5 if self._metric == "rmse" else 1.0
        return paired_test(first**power, second**power, self._truth, self._metric)[1] < p_value

    @property
    def _truth(self) -> NDArray[Any]:
        return self._training.targets[self.asked]

    @property
    def _effective_rows(self) -> int:
        groups = np.unique(self._training.groups[self.asked], return_inverse=True)[1]
        weights = np.bincount(groups, row_weights(self._truth, self._metric))
        return max(1, round(1 / np.square(weights).sum()))

    def _quarter(self, known: Integers) -> Integers:
        """Whole groups, since a quarter of each group's rows would be as good as all of them."""
        groups = np.unique(self._training.groups[known], return_inverse=True)[1]
        return known[groups % _SMALLER == 0]

    def _answers(self, name: Contender | Literal["guess"], known: Integers, asked: Integers) -> Any:
        if name == "guess" or len(np.unique(self._training.groups[known])) < 2:
            return np.full(len(asked), guess(self._training.targets[known]))
        if name != "neighbors":
            return self.bench.answer_own(self.bench.train(name, known, quickly=True), asked)
        predictor = _relearned(self._study, self.bench.rows[known])
        features = self._study.fitted.training.features
        return predictor.answer(features.take(self.bench.rows[asked])).values


def _relearned(study: Study, rows: Integers) -> Predictor:
    """The model's kind of distance and its vote, learned again from these rows alone.

    Its own distance has seen every training label, and would flatter it on any of them.
    """
    fitted, training = study.fitted, study.training_set.take(rows)
    distance = study.distance.refit(training, Context(study.rng(), len(training)))
    unordered = replace(training, times=None)
    tuned = tune_vote(unordered, distance, _QUERIES_FOR_K, LOCAL_FITS[:2], FALLOFFS[::2])
    return Predictor(fitted.training.take(rows), distance, tuned.vote, fitted.schema.target)
