"""How a constant, a linear model and gradient boosting do on the model's own test rows."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Integers
from vicinal.findings.baselines.models import BaselineKind, BaselineTrainer, one_quiet_thread
from vicinal.findings.context import ReportContext, first_reason
from vicinal.findings.losses import FEWEST_SCORED_ROWS, guesses
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.certify import Outcomes, score
from vicinal.model.guarantee.records import ErrorMetric, Score

BaselineName = Literal["guess", "linear", "quadratic", "boosting"]
Comparison = Literal["better", "worse", "unclear"]
Untested = Literal["reused", "time_order", "dependent", "too_few_rows"]

METHOD = """
Each baseline learns from the training rows and predicts the same test rows. The constant one
predicts the most frequent class or the mean. The linear model is scikit-learn's logistic or ridge
regression on z-scores and one-hot categories, and boosting is its histogram gradient boosting. Text
enters as TF-IDF, and pixels or embeddings as principal components. Held-out training rows choose
the penalty and the number of trees, and more tuning could improve both models.

A verdict needs a paired test on one row of each group: McNemar's exact test for the error rate, and
otherwise a normal approximation. The p-values have a Bonferroni correction, and a verdict must hold
both with and without duplicates. No clear difference does not show that two models are equal.
"""

_TRAINED: tuple[BaselineKind, ...] = ("linear", "boosting")
_MOST_ROWS = 300_000
# Duplicates matter if the error without them is more than this times the error with them.
_FLATTERED = 1.05


@dataclass(frozen=True)
class Baseline:
    """Another model, trained on `training_rows` of the model's rows, or `skipped`.

    `error` is estimated on all test rows and, where some are duplicates, `fresh_error` on the
    others. For classes, `bound` is a guarantee for this baseline alone, so the least of several is
    no bound. `half_risk_bound` holds together with the model's bound at half the risk. `verdict`
    compares the baseline with the model, and its `p_value` has the Bonferroni correction.
    """

    name: BaselineName
    training_rows: int
    error: float | None = None
    fresh_error: float | None = None
    bound: float | None = None
    verdict: Comparison | None = None
    p_value: float | None = None
    skipped: Literal["too_many_classes"] | None = None
    half_risk_bound: float | None = None


@dataclass(frozen=True)
class Baselines:
    """The model's `error` and `fresh_error`, beside those of the baselines in `rivals`.

    `winner` has the least error of those that are better in a paired test on `paired_rows`
    independent rows. `untested` says why there is no such test, and "reused" test rows give no
    errors either. `plain_vote` is true if the model has a decision, which is left out here.
    """

    metric: ErrorMetric
    error: float | None
    fresh_error: float | None
    rivals: tuple[Baseline, ...]
    winner: BaselineName | None
    paired_rows: int
    untested: Untested | None
    plain_vote: bool = False

    @property
    def is_flattered(self) -> bool:
        """Whether duplicates lower the model's error so much that they would bias a comparison."""
        return (self.fresh_error or 0.0) > _FLATTERED * (self.error or 0.0)

    @property
    def fair_errors(self) -> dict[str, float | None]:
        """Each model's test error, without the duplicates if those would bias the comparison."""
        if self.is_flattered:
            return {"neighbors": self.fresh_error} | {r.name: r.fresh_error for r in self.rivals}
        return {"neighbors": self.error} | {r.name: r.error for r in self.rivals}


def compare_baselines(context: ReportContext) -> Baselines:
    """Train the baselines, and test each against the model."""
    fitted, evaluation = context.fitted, context.fitted.evaluation
    if evaluation.reused:
        return Baselines(evaluation.metric, None, None, (), None, 0, "reused")
    guessed = guesses(fitted.training.targets, len(fitted.test))
    answers: dict[BaselineName, Array] = {"guess": guessed}
    sizes: dict[BaselineName, int] = {"guess": len(fitted.training)}
    with progress.task("Training other models", len(_TRAINED)) as advance, one_quiet_thread():
        trainer = BaselineTrainer(context, _MOST_ROWS)
        for kind in _TRAINED:
            sizes[kind] = trainer.affordable_rows(kind)
            if sizes[kind]:
                answers[kind] = trainer.predict(kind, fitted.test.features)
            advance(1)
    samples, fresh = [*fitted.calibration], _rows_without_duplicates(context)
    if fresh is not None and samples and evaluation.fresh_rows is None:
        # The guarantee takes a test file as given, but its duplicates must not decide a winner.
        samples.append(np.intersect1d(fresh, samples[0]))
    paired = min(map(len, samples), default=0)
    obstacles: dict[Untested, bool] = {
        "time_order": evaluation.guarantee.scope == "test_period",
        "dependent": context.seems_dependent or not samples,
        "too_few_rows": paired < FEWEST_SCORED_ROWS,
    }
    untested = first_reason(obstacles)

    def scored(name: BaselineName) -> Baseline:
        if (values := answers.get(name)) is None:
            return Baseline(name, 0, skipped="too_many_classes")
        verdict = (None, None) if untested else _verdict(context, values, samples, len(answers))
        errors, bound = errors_of(context, values), bound_of(fitted, values)
        baseline = Baseline(name, sizes[name], *errors, bound, *verdict)
        return replace(baseline, half_risk_bound=bound_of(fitted, values, 2))

    baselines = tuple(map(scored, sizes))
    better = [each for each in baselines if each.verdict == "better"]
    winner = min(better, key=lambda each: each.error or 0.0).name if better else None
    own = evaluation.error, errors_of(context, fitted.test_answers)[1]
    paired = 0 if untested else paired
    return Baselines(
        evaluation.metric, *own, baselines, winner, paired, untested, context.omits_decision
    )


def errors_of(context: ReportContext, answers: Array) -> tuple[float, float | None]:
    """The error on all test rows and, where some are duplicates, that on the others."""
    fitted, fresh = context.fitted, _rows_without_duplicates(context)
    error = _score(fitted, answers, np.arange(len(answers))).error
    return error, None if fresh is None else _score(fitted, answers, fresh).error


def bound_of(fitted: Fitted, answers: Array, models: int = 1) -> float | None:
    """Bound the error of these answers, so that the bounds of so many `models` hold together."""
    guarantee = fitted.evaluation.guarantee
    if fitted.evaluation.metric == "rmse" or guarantee.bound is None or guarantee.warnings:
        return None
    bounds = [_score(fitted, answers, rows, models).bound for rows in fitted.calibration]
    return None if None in bounds else max(filter(None, bounds), default=None)


def _score(fitted: Fitted, answers: Array, rows: Integers, models: int = 1) -> Score:
    guarantee, n_classes = fitted.evaluation.guarantee, len(fitted.schema.target.classes)
    outcomes = Outcomes(answers, fitted.test.targets, None, guarantee.scope == "test_period")
    delta = (1 - guarantee.confidence) / models
    with np.errstate(over="ignore"):
        return score(outcomes.take(rows), fitted.evaluation.metric, n_classes, delta)


def _rows_without_duplicates(context: ReportContext) -> Integers | None:
    """The test rows that repeat no other row. None unless some rows may be duplicates."""
    fitted, origin = context.fitted, context.fitted.provenance
    stored = fitted.evaluation.fresh_rows
    if origin.coarse or not (stored or origin.split == "file"):
        return None
    if stored and fitted.calibration and not fitted.evaluation.guarantee.by_group:
        return fitted.calibration[-1]
    return context.fresh_test_rows if 0 < len(context.fresh_test_rows) < len(fitted.test) else None


def _verdict(
    context: ReportContext, answers: Array, samples: list[Integers], comparisons: int
) -> tuple[Comparison, float]:
    """At least one of the samples is independent. Which one is unknown, so all must agree."""

    def test(rows: Integers) -> tuple[float, float]:
        scorer, models = context.scorer(rows), (context.fitted.test_answers, answers)
        return scorer.paired_test(*(scorer.losses(each[rows]) for each in models))

    tests = [test(rows) for rows in samples]
    # Nor may a verdict go against the errors on all rows, which stand beside it.
    signs = {sign for sign, _ in [*tests, test(np.arange(len(answers)))]}
    p_value = min(1.0, comparisons * max(p for _, p in tests)) if len(signs) == 1 else 1.0
    if p_value > 1 - context.fitted.evaluation.guarantee.confidence:
        return "unclear", p_value
    return "better" if signs == {1.0} else "worse", p_value
