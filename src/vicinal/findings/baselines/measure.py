"""How guessing, a linear model and gradient boosting do on the model's own test rows."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.findings.baselines.bench import Bench
from vicinal.findings.baselines.models import Kind, one_quiet_thread
from vicinal.findings.baselines.paired import paired_test, row_losses
from vicinal.findings.study import Study
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Metric, Score
from vicinal.model.guarantee.scoring import Outcomes, score
from vicinal.model.split.duplicates import fingerprints, fresh_rows

Name = Literal["guess", "linear", "quadratic", "boosting"]
Verdict = Literal["better", "worse", "unclear"]
Untested = Literal["reused", "time_order", "dependent", "too_few_rows"]

_TRAINED: tuple[Kind, ...] = ("linear", "boosting")
_MOST_ROWS = 300_000
_FEWEST_PAIRS = 10
_FLATTERED = 1.05


@dataclass(frozen=True)
class Rival:
    """Another model, trained on the training rows and scored on the test rows.

    Attributes
    ----------
    name : {"guess", "linear", "boosting"}
    training_rows : int
        How many rows it was given. They are a sample if the model had more.
    error : float or None
        On all test rows, by the model's metric. An estimate. None if it was skipped.
    fresh_error : float or None
        On the distinct test rows with no duplicate in training, where some rows repeat.
    bound : float or None
        For classes, a bound that holds for this rival singly. The least of several is no bound.
    verdict : {"better", "worse", "unclear"} or None
        How it compares with the model, by a paired test. None where there was no test.
    p_value : float or None
        That test's, already multiplied by the number of comparisons.
    skipped : {"too_many_classes"} or None
    half_risk_bound : float or None
        The bound at half the risk, which holds together with the model's at the other half.
    """

    name: Name
    training_rows: int
    error: float | None = None
    fresh_error: float | None = None
    bound: float | None = None
    verdict: Verdict | None = None
    p_value: float | None = None
    skipped: Literal["too_many_classes"] | None = None
    half_risk_bound: float | None = None


@dataclass(frozen=True)
class Rivals:
    """The model beside its rivals.

    Attributes
    ----------
    metric : {"error_rate", "balanced_error_rate", "rmse"}
    error, fresh_error : float or None
        The model's own, as for a `Rival`.
    rivals : tuple of Rival
        Empty if the test rows were reused.
    winner : {"guess", "linear", "boosting"} or None
        Of the rivals that are better by the paired test, the one with the least error.
    paired_rows : int
        The independent test rows behind each verdict.
    untested : {"reused", "time_order", "dependent", "too_few_rows"} or None
        Why there are no verdicts.
    """

    metric: Metric
    error: float | None
    fresh_error: float | None
    rivals: tuple[Rival, ...]
    winner: Name | None
    paired_rows: int
    untested: Untested | None

    @property
    def is_flattered(self) -> bool:
        """Neighbors gain most from copies, so with many only the other rows compare fairly."""
        return (self.fresh_error or 0.0) > _FLATTERED * (self.error or 0.0)

    @property
    def fair_errors(self) -> dict[str, float | None]:
        """Each model's test error, without the repeats if those flatter the neighbors."""
        if self.is_flattered:
            return {"neighbors": self.fresh_error} | {r.name: r.fresh_error for r in self.rivals}
        return {"neighbors": self.error} | {r.name: r.error for r in self.rivals}


def compare_models(study: Study) -> Rivals:
    """Train the rivals, and test each against the model."""
    fitted, evaluation = study.fitted, study.fitted.evaluation
    if evaluation.reused:
        return Rivals(evaluation.metric, None, None, (), None, 0, "reused")
    test, n_rows = fitted.test, len(fitted.training)
    answers: dict[Name, NDArray[Any]] = {
        "guess": np.full(len(test), guess(fitted.training.targets))
    }
    sizes: dict[Name, int] = {"guess": n_rows}
    with progress.task("Training other models", len(_TRAINED)) as advance, one_quiet_thread():
        bench = Bench(study, _MOST_ROWS)
        for kind in _TRAINED:
            sizes[kind] = bench.affordable_rows(kind)
            if sizes[kind]:
                rule = bench.train(kind, np.arange(len(bench.rows)))
                answers[kind] = bench.answer(rule, test.features)
            advance(1)
    own, fresh = study.test_answers.values, unrepeated_rows(fitted)
    samples = [*fitted.calibration]
    if fresh is not None and samples and evaluation.fresh_rows is None:
        # The guarantee takes a test file as given, but its copies must not decide a contest.
        samples.append(np.intersect1d(fresh, samples[0]))
    untested = _why_untested(fitted, samples)

    def judged(name: Name) -> Rival:
        if name not in answers:
            return Rival(name, 0, skipped="too_many_classes")
        values = answers[name]
        verdict = (None, None) if untested else _verdict(fitted, own, values, samples, len(answers))
        rival = Rival(name, sizes[name], *scored(fitted, values, fresh), *verdict)
        return replace(rival, half_risk_bound=bound_of(fitted, values, 2))

    rivals = tuple(map(judged, sizes))
    better = [each for each in rivals if each.verdict == "better"]
    winner = min(better, key=lambda each: each.error or 0.0).name if better else None
    paired = 0 if untested else min(map(len, samples))
    fresh_error = scored(fitted, own, fresh)[1]
    return Rivals(
        evaluation.metric, evaluation.error, fresh_error, rivals, winner, paired, untested
    )


def guess(targets: NDArray[Any]) -> Any:
    """The commonest class, or the mean value."""
    if targets.dtype.kind != "f":
        return np.bincount(targets).argmax()
    return np.sum(targets / len(targets)) if np.any(targets != targets[0]) else targets[0]


def scored(
    fitted: Fitted, answers: NDArray[Any], fresh: NDArray[np.intp] | None
) -> tuple[float, float | None, float | None]:
    """The error on all test rows, that on the `fresh` ones, and a bound made as the model's is."""
    error = _score(fitted, answers, np.arange(len(answers))).error
    fresh_error = None if fresh is None else _score(fitted, answers, fresh).error
    return error, fresh_error, bound_of(fitted, answers)


def bound_of(fitted: Fitted, answers: NDArray[Any], models: int = 1) -> float | None:
    """Bound the error of these answers, so that the bounds of so many `models` hold together."""
    guarantee = fitted.evaluation.guarantee
    if fitted.evaluation.metric == "rmse" or guarantee.bound is None or guarantee.warnings:
        return None
    bounds = [_score(fitted, answers, rows, models).bound for rows in fitted.calibration]
    return None if None in bounds else max(filter(None, bounds), default=None)


def seems_dependent(fitted: Fitted) -> bool:
    """Whether the test rows may depend on each other in a way that the split passed over."""
    return fitted.provenance.ignored_dependence or bool(fitted.evaluation.guarantee.warnings)


def _score(fitted: Fitted, answers: NDArray[Any], rows: NDArray[np.intp], models: int = 1) -> Score:
    guarantee = fitted.evaluation.guarantee
    outcomes = Outcomes(answers, fitted.test.targets, None, guarantee.scope == "test_period")
    n_classes = len(fitted.schema.target.classes)
    with np.errstate(over="ignore"):
        return score(
            outcomes.take(rows),
            fitted.evaluation.metric,
            n_classes,
            (1 - guarantee.confidence) / models,
        )


def unrepeated_rows(fitted: Fitted) -> NDArray[np.intp] | None:
    """The test rows that are no repeats, where others may be copies."""
    origin, stored = fitted.provenance, fitted.evaluation.fresh_rows
    if origin.coarse or not (stored or origin.split == "file"):
        return None
    if stored and fitted.calibration and not fitted.evaluation.guarantee.by_group:
        return fitted.calibration[-1]
    rows = fresh_rows(fingerprints(fitted.test.features), fingerprints(fitted.training.features))
    return rows if 0 < len(rows) < len(fitted.test) else None


def _why_untested(fitted: Fitted, samples: list[NDArray[np.intp]]) -> Untested | None:
    if fitted.evaluation.guarantee.scope == "test_period":
        return "time_order"
    if seems_dependent(fitted) or not samples:
        return "dependent"
    return "too_few_rows" if min(map(len, samples)) < _FEWEST_PAIRS else None


def _verdict(
    fitted: Fitted,
    own: NDArray[Any],
    other: NDArray[Any],
    samples: list[NDArray[np.intp]],
    comparisons: int,
) -> tuple[Verdict, float]:
    """One of the samples is independent, but not a known one, so a verdict needs them all."""
    metric, truth = fitted.evaluation.metric, fitted.test.targets
    ours, theirs = (row_losses(each, truth, metric) for each in (own, other))
    tests = [paired_test(ours[rows], theirs[rows], truth[rows], metric) for rows in samples]
    # Nor may a verdict go against the errors on all rows, which stand beside it.
    signs = {sign for sign, _ in [*tests, paired_test(ours, theirs, truth, metric)]}
    p_value = min(1.0, comparisons * max(p for _, p in tests)) if len(signs) == 1 else 1.0
    if p_value > 1 - fitted.evaluation.guarantee.confidence:
        return "unclear", p_value
    return "better" if signs == {1.0} else "worse", p_value
