"""Testing a frozen model once, and bounding its error. docs/guarantee.md gives the reasoning."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vicinal import theory
from vicinal.base import progress
from vicinal.base.arrays import Array, Floats, Mask, error_unit
from vicinal.base.wording import counted
from vicinal.data.dataset import UNKNOWN, Examples, Target
from vicinal.learning.decision import Decision
from vicinal.learning.predictor import Predictor
from vicinal.model.guarantee import scores
from vicinal.model.guarantee.records import ClassScore, ErrorMetric, Evaluation, Guarantee, Score
from vicinal.model.guarantee.trials import Trial
from vicinal.model.split.groups import (
    Codes,
    RowNumbers,
    count_groups,
    group_means,
    members,
    one_row_each,
)

_COVERAGE = 0.9
_FEWEST_CLASSIFIED_ROWS = 10
_MOST_SHARES = 20_000_000
_REUSED = (
    "These test {unit}s repeat the {unit}s that the model was trained on, so their error says "
    "nothing about new {unit}s. Test on {unit}s that it has not seen."
)
_LATER_ROWS = (
    "The test rows come from one period, so the error on later rows may be higher. "
    "Check the model on them with vicinal evaluate."
)
_UNEVEN_GROUPS = (
    "The bound counts each group once, whatever its size. The model does worse "
    "on the large groups, so its error over all rows is above the bound."
)
_INDEPENDENT = "new {}s come from the same source, independently"
_TEST_PERIOD = "the model was frozen before the test period, and only that period is described"


class Tested(NamedTuple):
    """What a frozen model said of a trial's rows: a class number or value for each, and perhaps the
    classes' probabilities. `trained` holds the targets that it learned from."""

    target: Target
    trained: Array
    answers: Array
    probabilities: Floats | None = None
    decision: Decision | None = None

    def take(self, rows: Mask) -> "Tested":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return self._replace(answers=self.answers[rows], probabilities=probabilities)


@dataclass(frozen=True)
class Outcomes:
    """A model's answers beside the truth. Rows, or else `groups`, are independent or `ordered`."""

    answers: Array
    truth: Array
    groups: Codes | None
    ordered: bool

    def take(self, rows: RowNumbers) -> "Outcomes":
        groups = None if self.groups is None else self.groups[rows]
        return Outcomes(self.answers[rows], self.truth[rows], groups, self.ordered)


def metric_for(target: Target, balanced: bool) -> ErrorMetric:
    if target.task == "regression":
        return "rmse"
    return "balanced_error_rate" if balanced else "error_rate"


def answers_to(predictor: Predictor, test: Examples) -> Tested:
    target, has_shares = (
        predictor.target,
        0 < len(predictor.target.classes) * len(test) <= _MOST_SHARES,
    )
    with progress.task("Testing"):
        answers = predictor.answer(test.features, with_shares=has_shares, nearest_only=True)
    probabilities = predictor.probabilities(answers) if has_shares else None
    trained = predictor.training.targets
    return Tested(target, trained, answers.values, probabilities, predictor.decision)


def certify(
    tested: Tested,
    trial: Trial,
    confidence: float,
    balanced: bool,
    *,
    without_related: bool = False,
    candidates: int = 1,
) -> Evaluation:
    """Score the test rows and bound the error on new ones.

    Those that are linked to training rows get their own estimate, and `without_related` only that.
    If these rows chose the model from some `candidates`, the bounds hold for all of those at once.
    """
    target, answers, delta = tested.target, tested.answers, (1 - confidence) / candidates
    metric, n_classes = metric_for(target, balanced), len(target.classes)
    known = None
    if (related := trial.related) is not None:
        known = estimate(answers[related], trial.examples.targets[related], metric, n_classes)
        known = replace(known, groups=known.rows)
        if without_related:
            trial = trial.without(related, f"equal or linked to a training {trial.unit}")
            tested, answers = tested.take(~related), answers[~related]
    outcomes = Outcomes(answers, trial.examples.targets, trial.groups, trial.ordered)
    everything, fresh = score(outcomes, metric, n_classes, delta), None
    if trial.is_bounded_twice:
        fresh = score(outcomes.take(trial.fresh), metric, n_classes, delta)
    warning = _REUSED.format(unit=trial.unit) if trial.reused else trial.refusal
    if warning:
        everything, bound, caveats = replace(everything, bound=None), None, [warning]
    else:
        bound, caveats = _headline(trial, everything, fresh, metric, delta)
    classes = () if trial.reused else _classes(outcomes, trial, target, delta, bound is not None)
    caveats += trial.caveats
    if bound is not None:
        caveats += [_LATER_ROWS] * trial.ordered
        if everything.group_error is not None and everything.error > bound:
            caveats.append(_UNEVEN_GROUPS)
        caveats += _balance_caveats(classes, len(answers)) if balanced else ()
    grouped = trial.groups is not None
    guarantee = Guarantee(
        "absolute_error" if metric == "rmse" else metric,
        confidence,
        bound,
        _COVERAGE if metric == "rmse" else None,
        _TEST_PERIOD if trial.ordered else _INDEPENDENT.format("group" if grouped else trial.unit),
        tuple(caveats),
        "test_period" if trial.ordered else "new_groups" if grouped else "new_rows",
        trial.group,
        (warning,) if warning else (),
        trial.unit,
    )
    trained = tested.trained
    guess = np.full(len(answers), np.bincount(trained).argmax() if n_classes else trained.mean())
    guess_error = estimate(guess, outcomes.truth, metric, n_classes).error
    evaluation = Evaluation(
        metric, everything, fresh, guess_error, guarantee, trial.notes, trial.reused, classes, known
    )
    return evaluation if trial.reused else _with_scores(evaluation, tested, outcomes.truth)


def error_bound(wrong: Mask, among: Mask, trial: Trial, delta: float) -> float:
    """Bound the rate of some mistake on one kind of row, as each class's error is bounded."""
    samples = [np.flatnonzero(among)] + [trial.fresh[among[trial.fresh]]] * trial.is_bounded_twice
    if not all(map(len, samples)):
        return 1.0
    outcomes = Outcomes(wrong, np.zeros_like(wrong), trial.groups, trial.ordered)
    return max(_score_mistakes(outcomes.take(rows), delta).bound or 1.0 for rows in samples)


def _with_scores(evaluation: Evaluation, tested: Tested, truth: Array) -> Evaluation:
    classes, answers, decision = tested.target.classes, tested.answers, tested.decision
    if not classes:
        return replace(evaluation, scores=scores.value_scores(answers, truth))
    positive = scores.positive_class(tested.trained, len(classes), decision)
    found = scores.class_scores(answers, truth, tested.probabilities, positive)
    if decision and decision.costs:
        found["cost"] = scores.mean_cost(answers, truth, decision.costs)
    label = None if positive is None else classes[positive]
    return replace(evaluation, scores=found, positive=label)


def _headline(
    trial: Trial, everything: Score, fresh: Score | None, metric: ErrorMetric, delta: float
) -> tuple[float | None, list[str]]:
    """Choose the bound to stand by, with the caveats that duplicates or too few rows call for."""
    size = theory.sequential_sample_size if trial.ordered else theory.tolerance_sample_size
    needed = size(_COVERAGE, delta) if metric == "rmse" else _FEWEST_CLASSIFIED_ROWS
    units = "groups" if everything.groups and metric == "rmse" else f"{trial.unit}s"
    if everything.bound is None:
        count = everything.groups if units == "groups" else everything.rows
        return None, [
            f"A bound needs at least {needed} test {units}, and there are only {count}. "
            f"Add more {units}."
        ]
    if fresh is None:
        return everything.bound, []
    unit = trial.unit
    repeats = (
        f"{everything.rows - fresh.rows:,} of the {everything.rows:,} test {unit}s repeat a "
        f"training or test {unit}"
    )
    if fresh.bound is None:
        return None, [
            f"{repeats}, and a bound needs at least {needed} {units} that do not. Add more {units}."
        ]
    # The larger of two bounds fails only when both do, so the risk need not be divided.
    return max(everything.bound, fresh.bound), []


def _classes(
    outcomes: Outcomes, trial: Trial, target: Target, delta: float, bounded: bool
) -> tuple[ClassScore, ...]:
    """Score every class, bounding it twice where the headline is."""
    if target.task == "regression":
        return ()
    everything = fresh = _class_scores(outcomes, delta)
    if trial.is_bounded_twice:
        fresh = _class_scores(outcomes.take(trial.fresh), delta)
    found = []
    for number, label in enumerate(target.classes):
        first, second = everything.get(number), fresh.get(number)
        bound = None
        if bounded and first and second:
            bound = max(first.bound or 1.0, second.bound or 1.0)
        rows, error = (first.rows, first.error) if first else (0, None)
        found.append(ClassScore(label, rows, error, bound))
    return tuple(found)


def _balance_caveats(classes: tuple[ClassScore, ...], n_rows: int) -> Iterator[str]:
    if untested := sum(not each.rows for each in classes):
        yield (
            f"No test row belongs to {untested:,} of the {len(classes):,} classes. The estimate "
            "leaves those out, and the bound takes them as always wrong."
        )
    if unknown := n_rows - sum(each.rows for each in classes):
        yield (
            f"The balanced error leaves out {counted(unknown, 'test row')} of classes that the "
            "model does not know."
        )


# The error, and the bound that suits how the rows depend on each other


def score(outcomes: Outcomes, metric: ErrorMetric, n_classes: int, delta: float) -> Score:
    if metric == "rmse":
        return _score_values(outcomes, delta)
    if metric == "error_rate":
        result = _score_mistakes(outcomes, delta)
    else:
        result = _score_balanced(outcomes, n_classes, delta)
    return result if result.rows >= _FEWEST_CLASSIFIED_ROWS else replace(result, bound=None)


def estimate(answers: Array, truth: Array, metric: ErrorMetric, n_classes: int) -> Score:
    """Give the error on rows that allow no bound."""
    return replace(score(Outcomes(answers, truth, None, False), metric, n_classes, 0.5), bound=None)


def _class_scores(outcomes: Outcomes, delta: float) -> dict[int, Score]:
    """Score each known class that has test rows. Each bound takes all of `delta`."""
    classes = members(outcomes.truth)
    classes.pop(UNKNOWN, None)
    return {number: _score_mistakes(outcomes.take(rows), delta) for number, rows in classes.items()}


def _score_mistakes(outcomes: Outcomes, delta: float) -> Score:
    wrong = outcomes.answers != outcomes.truth
    n, errors = len(wrong), int(np.count_nonzero(wrong))
    if outcomes.groups is None and outcomes.ordered:
        return Score(n, errors / n, theory.hoeffding_upper(errors / n, n, delta))
    if outcomes.groups is None:
        return Score(n, errors / n, theory.clopper_pearson_upper(errors, n, delta))
    means = group_means(wrong, outcomes.groups)
    upper, mean = theory.hoeffding_upper if outcomes.ordered else theory.kl_upper, means.mean()
    return Score(n, errors / n, upper(float(mean), len(means), delta), len(means), float(mean))


def _score_balanced(outcomes: Outcomes, n_classes: int, delta: float) -> Score:
    """Estimate from the tested classes, and in the bound take the others as always wrong."""
    n_groups = None if outcomes.groups is None else count_groups(outcomes.groups)
    tested = list(_class_scores(outcomes, delta / n_classes).values())
    if not tested:
        return Score(len(outcomes.truth), 1.0, 1.0, n_groups)
    error = float(np.mean([each.error for each in tested]))
    if n_groups is None:
        bound = theory.balanced_error_upper(error, [each.rows for each in tested], delta)
    else:
        # Classes share groups, so their errors are dependent, and only a union bound is safe.
        bound = float(np.mean([each.bound or 1.0 for each in tested]))
    bound = (bound * len(tested) + n_classes - len(tested)) / n_classes
    return Score(len(outcomes.truth), error, min(bound, 1.0), n_groups)


def _score_values(outcomes: Outcomes, delta: float) -> Score:
    errors = np.abs(outcomes.answers - outcomes.truth)
    # Sorted, so that the order of the rows cannot change the sum's last bits.
    unit = error_unit(errors)
    rmse = float(np.sqrt(np.mean(np.square(np.sort(errors) / unit))) * unit)
    sample = np.sort(errors if outcomes.groups is None else errors[one_row_each(outcomes.groups)])
    if outcomes.ordered:
        bound = theory.sequential_tolerance_bound(sample, _COVERAGE, delta)
    else:
        rank = theory.tolerance_rank(len(sample), _COVERAGE, delta)
        bound = None if rank is None else float(sample[rank - 1])
    return Score(len(errors), rmse, bound, None if outcomes.groups is None else len(sample))
