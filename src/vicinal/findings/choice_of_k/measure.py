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
from vicinal.learning.ballots import Ballots
from vicinal.learning.vote_tuning import KS
from vicinal.model.guarantee.records import ErrorMetric

NoVarianceSplit = Literal["groups_unknown", "reused_test", "few_rows", "time", "constant"]

_ROWS_PER_BLOCK = 1000
_MOST_TRAINING_ROWS = 5000
_FEWEST_GROUPS = 4
_STANDARD_ERRORS = 2
_MOST_QUERIES = 3000
_ROWS_FOR_SPLITS, _MOST_SPLITS = 6000, 6


@dataclass(frozen=True)
class ErrorsByK:
    """The estimated error on some rows at each k."""

    rows: int
    errors: tuple[float, ...]
    low: float
    high: float
    """With `low`: two standard errors to each side of the error at the model's k."""
    against_chosen: tuple[int, ...]
    """Whether each error is below or above that at the model's k by more than two standard errors
    of their paired difference. The comparisons hold singly, not all at once."""


@dataclass(frozen=True)
class VarianceSplit:
    """The loss of a model with half the training rows, in two parts that add up to it.

    The loss is the Brier score or, for values, the squared error over the targets' variance. The
    distance and the vote's weights are the model's own. Every number is an estimate.
    """

    ks: tuple[int, ...]
    variance: tuple[float, ...]
    """At each k, the part that comes from which training rows were drawn."""
    rest: tuple[float, ...]
    """At each k, the squared bias plus the noise. Chance can take it a little below 0."""
    k: int
    """The model's k, or the largest that a half allows."""
    least_bias: float
    """How much of the rest at `k` is surely bias: its rise from k = 1, less two standard errors.
    The noise is the same at every k."""
    half_rows: int
    test_rows: int
    splits: int
    """With `half_rows` and `test_rows`: the rows in a half, the rows scored, and how many random
    splits were averaged."""


@dataclass(frozen=True)
class ErrorAgainstK:
    """The model's error with only k changed: its distance and the rest of its vote are kept."""

    metric: ErrorMetric
    ks: tuple[int, ...]
    chosen: int
    """The model's k, which was chosen on the training rows."""
    test: ErrorsByK | None
    """On the test rows, or a sample of very many. With all of them, its error at `chosen` is the
    model's test error. A k picked from it has no guarantee. None if the rows were reused."""
    training: ErrorsByK | None
    """On training rows, each left out with duplicates and its group. It is optimistic, since they
    shaped the distance. None where rows follow each other in time, or their groups are lost."""
    split: VarianceSplit | None
    reason: NoVarianceSplit | None
    """Why there is no `split`."""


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
        reason = _obstacle(context, len(unseen))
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


def _obstacle(context: ReportContext, test_rows: int) -> NoVarianceSplit | None:
    """What keeps two halves from being two independent samples, with rows to score them on."""
    training = context.training_set
    obstacles: dict[NoVarianceSplit, bool] = {
        "groups_unknown": context.fitted.groups_unknown,
        "reused_test": not context.fitted.calibration,
        "time": context.is_ordered,
        "constant": training.targets.min() == training.targets.max(),
        "few_rows": test_rows < FEWEST_SCORED_ROWS or training.groups.max() + 1 < _FEWEST_GROUPS,
    }
    return first_reason(obstacles)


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
    depth = int(min(max(ks[-1], model.vote.plane_rows), smallest))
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
