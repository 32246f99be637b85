"""Testing a frozen model once, and bounding its error with confidence 1 - delta.

- Independent rows get the Clopper-Pearson bound, from 10 rows on. Independent groups get the
  Chernoff (KL) bound on the mean of their error rates.
- A test period gets Azuma's bound on the mean of each row's chance of an error, given the rows
  before it. That needs no independence, and promises nothing for later rows.
- One unseen outlier can make a mean error arbitrarily large, so regression gets a tolerance bound
  on 90% of the absolute errors, from one row of each group. At 95% confidence it needs 29 rows, or
  148 in a test period.

Where rows repeat, the bound is the larger of those with and without the duplicates. That fails only
if both do, so delta is not divided.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vicinal import theory
from vicinal.base import progress
from vicinal.base.arrays import Array, Floats, Integers, Mask, error_unit
from vicinal.base.wording import counted
from vicinal.data.dataset import UNKNOWN, Examples, Target
from vicinal.learning.decision import Decision
from vicinal.learning.predictor import Predictor
from vicinal.model.guarantee import scores
from vicinal.model.guarantee.records import ClassScore, ErrorMetric, Evaluation, Guarantee, Score
from vicinal.model.guarantee.trials import Trial
from vicinal.model.split.groups import count_groups, group_means, members, one_row_each

_COVERAGE = 0.9
_FEWEST_CLASSIFIED_ROWS = 10
_MOST_PROBABILITIES = 20_000_000
_REUSED = (
    "The model was trained on these test {unit}s, so their error says nothing about new {unit}s. "
    "Test on {unit}s that it has not seen."
)
_LATER_ROWS = "The error on later rows may be higher. Check it with vicinal evaluate."
_UNEVEN_GROUPS = (
    "The bound counts each group once, whatever its size. The model does worse "
    "on the large groups, so its error over all rows is above the bound."
)
_INDEPENDENT = "new {}s come from the same source, independently"
_TEST_PERIOD = "the model was frozen before the test period, and only that period is described"


class Tested(NamedTuple):
    """A frozen model's answers to a trial's rows, and the targets that it was `trained` on."""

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
    groups: Integers | None
    ordered: bool

    def take(self, rows: Integers) -> "Outcomes":
        groups = None if self.groups is None else self.groups[rows]
        return Outcomes(self.answers[rows], self.truth[rows], groups, self.ordered)


def metric_for(target: Target, balanced: bool) -> ErrorMetric:
    if target.task == "regression":
        return "rmse"
    return "balanced_error_rate" if balanced else "error_rate"


def answers_to(predictor: Predictor, test: Examples) -> Tested:
    target, trained = predictor.target, predictor.training.targets
    has_shares = 0 < len(target.classes) * len(test) <= _MOST_PROBABILITIES
    with progress.task("Testing"):
        answers = predictor.answer(test.features, with_shares=has_shares, nearest_only=True)
    probabilities = predictor.probabilities(answers) if has_shares else None
    return Tested(target, trained, answers.values, probabilities, predictor.decision)


def certify(
    tested: Tested, trial: Trial, confidence: float, balanced: bool, *, candidates: int = 1
) -> Evaluation:
    """Score the test rows and bound the error on new ones.

    If these rows chose the model from some `candidates`, the bounds hold for all of those at once.
    """
    target, trained, delta = tested.target, tested.trained, (1 - confidence) / candidates
    metric, n_classes = metric_for(target, balanced), len(target.classes)
    outcomes = Outcomes(tested.answers, trial.examples.targets, trial.groups, trial.ordered)
    samples = [outcomes.take(rows) for rows in trial.with_and_without_duplicates()]
    results = [score(each, metric, n_classes, delta) for each in samples]
    everything, fresh = results[0], results[1] if trial.is_bounded_twice else None
    warning = _REUSED.format(unit=trial.unit) if trial.reused else trial.refusal
    if warning:
        everything = replace(everything, bound=None)
    why_none = warning or _too_few_rows(results, trial, metric, delta)
    bound = None if why_none else max(each.bound or 0.0 for each in results)
    classes = () if trial.reused else tuple(_classes(samples, target, delta, bound is not None))
    caveats = [why_none, *trial.caveats] if why_none else [*trial.caveats]
    if bound is not None:
        caveats += [_LATER_ROWS] * trial.ordered
        if everything.group_error is not None and everything.error > bound:
            caveats.append(_UNEVEN_GROUPS)
        caveats += _balance_caveats(classes, everything.rows) if balanced else ()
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
    guess = np.bincount(trained).argmax() if n_classes else trained.mean()
    guess_error = estimate(np.full(everything.rows, guess), outcomes.truth, metric, n_classes).error
    known = related_score(tested, trial, metric)
    evaluation = Evaluation(
        metric, everything, fresh, guess_error, guarantee, trial.notes, trial.reused, classes, known
    )
    return evaluation if trial.reused else _with_scores(evaluation, tested, outcomes.truth)


def related_score(tested: Tested, trial: Trial, metric: ErrorMetric) -> Score | None:
    """Estimate the error on the test rows that are linked to training rows."""
    if trial.related is None:
        return None
    answers, truth = tested.answers[trial.related], trial.examples.targets[trial.related]
    return replace(estimate(answers, truth, metric, len(tested.target.classes)), groups=len(truth))


def error_bound(wrong: Mask, among: Mask, trial: Trial, delta: float) -> float:
    """Bound the rate of some mistake on one kind of row, as each class's error is bounded."""
    samples = trial.with_and_without_duplicates(np.flatnonzero(among))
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
        costs = np.array([*decision.costs, 1.0])  # The last is for an UNKNOWN class.
        found["cost"] = float(np.sort(costs[truth] * (answers != truth)).mean())
    label = None if positive is None else classes[positive]
    return replace(evaluation, scores=found, positive=label)


def _too_few_rows(results: list[Score], trial: Trial, metric: ErrorMetric, delta: float) -> str:
    """Say why the rows, with or without their duplicates, give no bound. Empty if they give one."""
    size = theory.sequential_sample_size if trial.ordered else theory.tolerance_sample_size
    for result, which in zip(results, ("", " without the duplicates"), strict=False):
        if result.bound is None:
            needed = size(_COVERAGE, delta) if metric == "rmse" else _FEWEST_CLASSIFIED_ROWS
            groups = metric == "rmse" and result.groups
            units = "groups" if groups else f"{trial.unit}s"
            return (
                f"A bound needs at least {needed} test {units}, and there are only "
                f"{groups or result.rows}{which}. Add more {units}."
            )
    return ""


def _classes(
    samples: list[Outcomes], target: Target, delta: float, bounded: bool
) -> Iterator[ClassScore]:
    by_sample = [_class_scores(each, delta) for each in samples if target.classes]
    for number, label in enumerate(target.classes):
        found = [each[number] for each in by_sample if number in each]
        has_bound = bounded and len(found) == len(samples)
        bound = max(each.bound or 1.0 for each in found) if has_bound else None
        rows, error = (found[0].rows, found[0].error) if found else (0, None)
        yield ClassScore(label, rows, error, bound)


def _balance_caveats(classes: tuple[ClassScore, ...], n_rows: int) -> Iterator[str]:
    if untested := sum(not each.rows for each in classes):
        yield (
            f"No test row belongs to {untested:,} of the {len(classes):,} classes. The estimate "
            "leaves those out, and the bound takes them as always wrong."
        )
    if unknown := n_rows - sum(each.rows for each in classes):
        yield f"The balanced error leaves out {counted(unknown, 'test row')} of unknown classes."


def score(outcomes: Outcomes, metric: ErrorMetric, n_classes: int, delta: float) -> Score:
    """Give the error, and the bound that suits how the rows depend on each other."""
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
