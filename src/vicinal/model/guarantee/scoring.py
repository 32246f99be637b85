"""Errors on test rows, and the bound that suits how those rows depend on each other."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal import theory
from vicinal.base.arrays import error_unit
from vicinal.model.guarantee.records import Metric, Score
from vicinal.model.split.groups import Codes, count_groups, group_means, one_row_each

COVERAGE = 0.9
FEWEST_CLASSIFIED_ROWS = 10


@dataclass(frozen=True)
class Outcomes:
    """A model's answers beside the truth. Rows, or else `groups`, are independent or `ordered`."""

    answers: NDArray[Any]
    truth: NDArray[Any]
    groups: Codes | None
    ordered: bool

    def take(self, rows: NDArray[np.intp]) -> "Outcomes":
        groups = None if self.groups is None else self.groups[rows]
        return Outcomes(self.answers[rows], self.truth[rows], groups, self.ordered)


def score(outcomes: Outcomes, metric: Metric, n_classes: int, delta: float) -> Score:
    if metric == "rmse":
        return _score_values(outcomes, delta)
    if metric == "error_rate":
        result = _score_mistakes(outcomes, delta)
    else:
        result = _score_balanced(outcomes, n_classes, delta)
    return result if result.rows >= FEWEST_CLASSIFIED_ROWS else replace(result, bound=None)


def estimate(answers: NDArray[Any], truth: NDArray[Any], metric: Metric, n_classes: int) -> Score:
    """Give the error on rows that allow no bound."""
    return replace(score(Outcomes(answers, truth, None, False), metric, n_classes, 0.5), bound=None)


def fewest_needed(metric: Metric, ordered: bool, delta: float) -> int:
    """Count the rows that a bound needs. With groups, a tolerance bound needs as many of those."""
    if metric != "rmse":
        return FEWEST_CLASSIFIED_ROWS
    size = theory.sequential_sample_size if ordered else theory.tolerance_sample_size
    return size(COVERAGE, delta)


def class_scores(outcomes: Outcomes, delta: float) -> dict[int, Score]:
    """Score each known class that has test rows. Each bound takes all of `delta`."""
    order = np.argsort(outcomes.truth, kind="stable")
    classes, starts = np.unique(outcomes.truth[order], return_index=True)
    return {
        int(number): _score_mistakes(outcomes.take(rows), delta)
        for number, rows in zip(classes, np.split(order, starts[1:]), strict=True)
        if number >= 0
    }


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
    tested = list(class_scores(outcomes, delta / n_classes).values())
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
        bound = theory.sequential_tolerance_bound(sample, COVERAGE, delta)
    else:
        rank = theory.tolerance_rank(len(sample), COVERAGE, delta)
        bound = None if rank is None else float(sample[rank - 1])
    return Score(len(errors), rmse, bound, None if outcomes.groups is None else len(sample))
