"""The error against the number of neighbors, and how much of it is variance."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.base.threads import spans
from vicinal.data.dataset import Examples
from vicinal.findings.context import ReportContext, first_reason
from vicinal.findings.losses import FEWEST_SCORED_ROWS, Scorer, counts_in_error
from vicinal.learning.vote_tuning import KS
from vicinal.learning.votes import Ballots
from vicinal.model.guarantee.records import ErrorMetric

METHOD = """
Only k changes: the distance, the vote's weights, its adjustments and the tie rule are the model's.
For the training curve, each row is left out with its duplicates and its group. Large data is
sampled. Chance means two standard errors, for independent rows or groups.

For classification, k was chosen by the Brier score, so the error need not be lowest there.

For the bias-variance decomposition, two disjoint halves of the training rows predict the test rows.
Half the squared gap between their predictions estimates the variance, and the rest of their loss is
squared bias plus noise. Noise does not depend on k, so any rise of that rest from k = 1 is bias.
Both halves use the model's distance and ensemble, so the variance in learning those counts as bias.
"""

NoVarianceSplit = Literal["groups_unknown", "reused_test", "few_rows", "time", "constant"]

_ROWS_PER_BLOCK = 1000
_MOST_TRAINING_ROWS = 5000
_FEWEST_GROUPS = 4
_STANDARD_ERRORS = 2
_MOST_QUERIES = 3000
_ROWS_FOR_SPLITS, _MOST_SPLITS = 6000, 6


@dataclass(frozen=True)
class ErrorsByK:
    """The estimated `errors` on some `rows`, at each k.

    `low` and `high` are two standard errors to each side of the error at the model's k.
    `against_chosen` is -1 or 1 where an error is below or above that one by more than two paired
    standard errors, and else 0. It has no correction for multiple comparisons.
    """

    rows: int
    errors: tuple[float, ...]
    low: float
    high: float
    against_chosen: tuple[int, ...]


@dataclass(frozen=True)
class VarianceSplit:
    """The estimated loss at each of the `ks`, as `variance` plus the `rest`: bias and noise.

    The loss is the Brier score, or the squared error over the targets' variance, of models with
    `half_rows` on `test_rows`, averaged over random `splits`. Chance can take the rest below 0. `k`
    is the model's, or the largest that a half allows. `least_bias` is the rise of the rest from 1
    to `k`, less two standard errors.
    """

    ks: tuple[int, ...]
    variance: tuple[float, ...]
    rest: tuple[float, ...]
    k: int
    least_bias: float
    half_rows: int
    test_rows: int
    splits: int


@dataclass(frozen=True)
class ErrorAgainstK:
    """The model's error at each of the `ks`, of which one was `chosen` on the training rows.

    The `test` curve is None for reused rows, and a k picked from it has no guarantee. The
    `training` curve is optimistic, and None in time order. `reason` says why there is no `split`.
    """

    metric: ErrorMetric
    ks: tuple[int, ...]
    chosen: int
    test: ErrorsByK | None
    training: ErrorsByK | None
    split: VarianceSplit | None
    reason: NoVarianceSplit | None


def error_against_k(context: ReportContext) -> ErrorAgainstK:
    """Let the first 1, 2, 3, ... 100 neighbors vote."""
    fitted, graph = context.fitted, context.graph
    model, depth = fitted.predictor, graph.indices.shape[1]
    ks = tuple(sorted({k for k in KS if k < depth} | {depth, model.k}))
    # Leaving out a large group of a small table can leave fewer neighbors than the model uses.
    deep = depth >= (needed := model.depth)
    test = training = None
    with progress.task("Trying each k"):
        counted = counts_in_error(fitted.evaluation.metric, graph.rows.targets)
        asked = np.flatnonzero(graph.in_test & counted)
        if fitted.calibration and len(asked):
            rows = graph.rows.take(asked)
            found = graph.distances[asked], graph.indices[asked]
            found = found if deep else fitted.predictor.neighbors(rows.features, needed)
            test = _errors(context, ks, rows, found, context.scorer(graph.positions[asked]))
        if deep and not fitted.groups_unknown and not context.is_ordered:
            asked = context.rng().permutation(np.flatnonzero(~graph.in_test))[:_MOST_TRAINING_ROWS]
            rows, found = graph.rows.take(asked), (graph.distances[asked], graph.indices[asked])
            own = graph.positions[asked]
            training = _errors(context, ks, rows, found, context.scorer(asked[:0], own), own)
        unseen = context.unseen_test_rows
        targets, groups = context.training_set.targets, context.training_set.groups
        obstacles: dict[NoVarianceSplit, bool] = {
            "groups_unknown": fitted.groups_unknown,
            "reused_test": not fitted.calibration,
            "time": context.is_ordered,
            "constant": targets.min() == targets.max(),
            "few_rows": len(unseen) < FEWEST_SCORED_ROWS or groups.max() + 1 < _FEWEST_GROUPS,
        }
        reason = first_reason(obstacles)
        split = None if reason else _split_variance(context, ks, unseen)
    return ErrorAgainstK(fitted.evaluation.metric, ks, model.k, test, training, split, reason)


def _errors(
    context: ReportContext,
    ks: tuple[int, ...],
    rows: Examples,
    found: tuple[Floats, Integers],
    scorer: Scorer,
    positions: Integers | None = None,
) -> ErrorsByK:
    """Training rows come with their `positions`."""
    predictor = context.fitted.predictor
    answers = []
    for block in spans(len(rows), _ROWS_PER_BLOCK):
        part, near = rows.features.take(block), (found[0][block], found[1][block])
        if positions is None:
            ballots = predictor.ballots(part, *near)
        else:
            ballots = predictor.own_ballots(part, positions[block], *near)
        answers.append([ballots.answers(k) for k in ks])
    losses = np.array([scorer.losses(each) for each in np.hstack(answers)])
    at = ks.index(predictor.k)
    means, covariance = scorer.means(losses)
    ends = means[at] + _STANDARD_ERRORS * covariance[at, at] ** 0.5 * np.array([-1, 1])
    low, high = scorer.as_error(ends).tolist()
    gaps, paired = scorer.means(losses - losses[at])
    signs = np.sign(gaps) * (np.abs(gaps) > _STANDARD_ERRORS * np.sqrt(paired.diagonal()))
    errors = tuple(scorer.as_error(means).tolist())
    return ErrorsByK(len(rows), errors, low, high, tuple(signs.astype(int).tolist()))


def _split_variance(context: ReportContext, ks: tuple[int, ...], test: Integers) -> VarianceSplit:
    """Find the variance at each k from two disjoint halves of the training rows.

    With a and b the halves' answers and y the truth, the mean of (y - a)**2 and (y - b)**2 is
    exactly (a - b)**2 / 2 plus (y - a) * (y - b). As the halves are independent, the first term's
    expectation is the variance, and the second's is the squared bias plus the noise. For classes,
    y, a and b are vectors of shares. There must be two groups, and targets that vary.
    """
    fitted, groups, rng = context.fitted, context.training_set.groups, context.rng()
    test = test[: context.affordable_queries(2 * _MOST_QUERIES) // 2]
    rows, n_groups = fitted.test.take(test), int(groups.max()) + 1
    scorer = context.scorer(test)
    count = int(np.clip(_ROWS_FOR_SPLITS // len(groups), 1, _MOST_SPLITS))
    sides = [(rng.permutation(n_groups) % 2 == 0)[groups] for _ in range(count)]
    model, smallest = fitted.predictor, min(min(s.sum(), (~s).sum()) for s in sides)
    ks = tuple(k for k in ks if k <= smallest)
    depth = int(min(max(ks[-1], model.vote.local_fit.neighbors), smallest))
    parts = np.zeros((2, len(ks), len(rows)))
    for side in sides:
        halves = [_ballots(context, np.flatnonzero(half), rows, depth) for half in (side, ~side)]
        for column, k in enumerate(ks):
            first, second = (_misses(context, each, scorer, k) for each in halves)
            parts[0, column] += ((first - second) ** 2).sum(axis=1) / 2
            parts[1, column] += (first * second).sum(axis=1)
    parts /= count
    k = max(k for k in ks if k <= model.k)
    variance, rest = (tuple(scorer.means(each)[0].tolist()) for each in parts)
    rise, noise = scorer.means(parts[1, [ks.index(k)]] - parts[1, 0])
    bias = min(rise.item() - _STANDARD_ERRORS * noise.item() ** 0.5, rest[ks.index(k)])
    return VarianceSplit(ks, variance, rest, k, max(0.0, bias), len(groups) // 2, len(rows), count)


def _ballots(context: ReportContext, half: Integers, rows: Examples, depth: int) -> Ballots:
    model = context.with_voters(half)
    return model.ballots(rows.features, *model.neighbors(rows.features, depth))


def _misses(context: ReportContext, ballots: Ballots, scorer: Scorer, k: int) -> Any:
    """Each answer less the truth, with one row a query. Classes may give a sparse matrix."""
    truth, unit = scorer.truth, scorer.unit
    if not (n_classes := context.training_set.n_classes):
        spread = np.std(np.r_[context.training_set.targets, truth] / unit)
        return (ballots.answers(k) / unit - truth / unit)[:, None] / spread
    if ballots.adjustments.size:  # There are few classes then.
        return ballots.shares(k) - (truth[:, None] == np.arange(n_classes))
    weights = ballots.weights[:, :k]
    shares = np.column_stack([weights / weights.sum(axis=1, keepdims=True), -np.ones(len(truth))])
    # Column 0 is for a class that the model does not know.
    classes = np.column_stack([ballots.choices[:, :k], truth]) + 1
    cells = np.repeat(np.arange(len(truth)), k + 1), classes.ravel()
    return csr_array((shares.ravel(), cells), (len(truth), n_classes + 1))
