"""The error against the number of neighbors, and how much of it is variance."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import Examples
from vicinal.findings.choice_of_k.variance import VarianceSplit, split_variance
from vicinal.findings.study import Study
from vicinal.findings.unseen_rows import (
    FEWEST_ROWS,
    as_error,
    counts_in_error,
    is_ordered,
    row_losses,
    scoring_of,
    unseen_test_rows,
)
from vicinal.learning.voting import KS
from vicinal.model.guarantee.records import Metric

Reason = Literal["groups_unknown", "reused_test", "few_rows", "time", "constant"]

_MOST_TRAINING_ROWS = 5000
_FEWEST_GROUPS = 4
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class ErrorsByK:
    """The estimated error on some rows at each k.

    Attributes
    ----------
    rows : int
    errors : tuple of float
    low, high : float
        Two standard errors to each side of the error at the model's k.
    against_chosen : tuple of {-1, 0, 1}
        Whether each error is below or above that at the model's k by more than two standard errors
        of their paired difference. The comparisons hold singly, not all at once.
    """

    rows: int
    errors: tuple[float, ...]
    low: float
    high: float
    against_chosen: tuple[int, ...]


@dataclass(frozen=True)
class ErrorAgainstK:
    """The model's error with only k changed: its distance and the rest of its vote are kept.

    Attributes
    ----------
    metric : {"error_rate", "balanced_error_rate", "rmse"}
    ks : tuple of int
    chosen : int
        The model's k, which was chosen on the training rows.
    test : ErrorsByK or None
        On the test rows, or a sample of very many. With all of them, its error at `chosen` is the
        model's test error. A k picked from it has no guarantee. None if the rows were reused.
    training : ErrorsByK or None
        On training rows, each left out with duplicates and its group. It is optimistic, since they
        shaped the distance. None where rows follow each other in time, or their groups are lost.
    split : VarianceSplit or None
    reason : {"groups_unknown", "reused_test", "few_rows", "time", "constant"} or None
        Why there is no `split`.
    """

    metric: Metric
    ks: tuple[int, ...]
    chosen: int
    test: ErrorsByK | None
    training: ErrorsByK | None
    split: VarianceSplit | None
    reason: Reason | None


def error_against_k(study: Study) -> ErrorAgainstK:
    """Let the first 1, 2, 3, ... 100 neighbors vote."""
    fitted, graph = study.fitted, study.graph
    vote, depth = fitted.predictor.vote, graph.indices.shape[1]
    ks = tuple(sorted({k for k in KS if k < depth} | {depth, vote.k}))
    # Leaving out a large group of a small table can leave fewer neighbors than the model uses.
    deep = depth >= (needed := vote.depth)
    test = training = None
    with progress.task("Trying each k"):
        counted = counts_in_error(fitted, graph.rows.targets)
        asked = np.flatnonzero(graph.in_test & counted)
        if fitted.calibration and len(asked):
            rows = graph.rows.take(asked)
            found = graph.distances[asked], graph.indices[asked]
            found = found if deep else fitted.predictor.neighbors(rows.features, needed)
            test = _errors(study, ks, rows, found, graph.positions[asked], asked[:0])
        if deep and not fitted.groups_unknown and not is_ordered(study):
            asked = study.rng().permutation(np.flatnonzero(~graph.in_test))[:_MOST_TRAINING_ROWS]
            rows, found = graph.rows.take(asked), (graph.distances[asked], graph.indices[asked])
            training = _errors(study, ks, rows, found, asked[:0], graph.positions[asked])
        unseen = unseen_test_rows(study)
        reason = _obstacle(study, len(unseen))
        split = None if reason else split_variance(study, ks, unseen)
    return ErrorAgainstK(fitted.evaluation.metric, ks, vote.k, test, training, split, reason)


def _errors(
    study: Study,
    ks: tuple[int, ...],
    rows: Examples,
    found: tuple[Floats, Integers],
    test: Integers,
    training: Integers,
) -> ErrorsByK:
    fitted, scoring = study.fitted, scoring_of(study, test, training)
    ballots = fitted.predictor.ballots(rows.features, *found)
    losses = np.array([row_losses(fitted, ballots.answers(k), rows.targets) for k in ks])
    at = ks.index(fitted.predictor.vote.k)
    means, covariance = scoring.means(losses)
    ends = means[at] + _STANDARD_ERRORS * covariance[at, at] ** 0.5 * np.array([-1, 1])
    low, high = as_error(fitted, ends).tolist()
    gaps, paired = scoring.means(losses - losses[at])
    signs = np.sign(gaps) * (np.abs(gaps) > _STANDARD_ERRORS * np.sqrt(paired.diagonal()))
    errors = tuple(as_error(fitted, means).tolist())
    return ErrorsByK(len(rows), errors, low, high, tuple(signs.astype(int).tolist()))


def _obstacle(study: Study, test_rows: int) -> Reason | None:
    """What keeps two halves from being two independent samples, with rows to score them on."""
    training = study.training_set
    obstacles: dict[Reason, bool] = {
        "groups_unknown": study.fitted.groups_unknown,
        "reused_test": not study.fitted.calibration,
        "time": is_ordered(study),
        "constant": training.targets.min() == training.targets.max(),
        "few_rows": test_rows < FEWEST_ROWS or training.groups.max() + 1 < _FEWEST_GROUPS,
    }
    return next((reason for reason, present in obstacles.items() if present), None)
