"""The variance of the vote at each k, from two disjoint halves of the training rows.

With a and b the halves' answers and y the truth, the mean of (y - a)**2 and (y - b)**2 is exactly
(a - b)**2 / 2 plus (y - a) * (y - b). As the halves are independent, the first term's expectation
is the variance, and the second's is the squared bias plus the noise. For classes, y, a and b are
vectors of shares.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import Examples
from vicinal.findings.smaller_models import thinned
from vicinal.findings.study import Study
from vicinal.findings.unseen_rows import affordable_queries, loss_unit, scoring_of
from vicinal.learning.predictor import Ballots

_MOST_QUERIES = 3000
_ROWS_FOR_SPLITS, _MOST_SPLITS = 6000, 6
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class VarianceSplit:
    """The loss of a model with half the training rows, in two parts that add up to it.

    The loss is the Brier score or, for values, the squared error over the targets' variance. The
    distance and the vote's weights are the model's own. Every number is an estimate.

    Attributes
    ----------
    ks : tuple of int
    variance : tuple of float
        At each k, the part that comes from which training rows were drawn.
    rest : tuple of float
        At each k, the squared bias plus the noise. Chance can take it a little below 0.
    k : int
        The model's k, or the largest that a half allows.
    least_bias : float
        How much of the rest at `k` is surely bias: its rise from k = 1, less two standard errors.
        The noise is the same at every k.
    half_rows, test_rows, splits : int
        The rows in a half, the rows scored, and how many random splits were averaged.
    """

    ks: tuple[int, ...]
    variance: tuple[float, ...]
    rest: tuple[float, ...]
    k: int
    least_bias: float
    half_rows: int
    test_rows: int
    splits: int


def split_variance(study: Study, ks: tuple[int, ...], test: Integers) -> VarianceSplit:
    """Score on these unseen test rows. There must be two groups, and targets that vary."""
    fitted, groups, rng = study.fitted, study.training_set.groups, study.rng()
    test = test[: affordable_queries(study, 2 * _MOST_QUERIES) // 2]
    rows, n_groups = fitted.test.take(test), int(groups.max()) + 1
    count = int(np.clip(_ROWS_FOR_SPLITS // len(groups), 1, _MOST_SPLITS))
    sides = [(rng.permutation(n_groups) % 2 == 0)[groups] for _ in range(count)]
    vote, smallest = fitted.predictor.vote, min(min(s.sum(), (~s).sum()) for s in sides)
    ks = tuple(k for k in ks if k <= smallest)
    depth = int(min(max(ks[-1], vote.plane_rows), smallest))
    parts = np.zeros((2, len(ks), len(rows)))
    for side in sides:
        halves = [_ballots(study, np.flatnonzero(half), rows, depth) for half in (side, ~side)]
        for column, k in enumerate(ks):
            parts[:, column] += _parts(*(_misses(study, each, rows.targets, k) for each in halves))
    parts /= count
    scoring, k = scoring_of(study, test, test[:0]), max(k for k in ks if k <= vote.k)
    variance, rest = (tuple(scoring.means(each)[0].tolist()) for each in parts)
    rise, noise = scoring.means(parts[1, [ks.index(k)]] - parts[1, 0])
    bias = min(rise.item() - _STANDARD_ERRORS * noise.item() ** 0.5, rest[ks.index(k)])
    return VarianceSplit(ks, variance, rest, k, max(0.0, bias), len(groups) // 2, len(rows), count)


def _ballots(study: Study, half: Integers, rows: Examples, depth: int) -> Ballots:
    model = thinned(study, half)
    return model.ballots(rows.features, *model.neighbors(rows.features, depth))


def _misses(study: Study, ballots: Ballots, truth: NDArray[Any], k: int) -> Any:
    """Each answer less the truth, with one row a query. Classes give a sparse matrix."""
    from scipy.sparse import csr_array

    if not (n_classes := study.training_set.n_classes):
        unit = loss_unit(study.fitted)
        spread = np.std(np.r_[study.training_set.targets, truth] / unit)
        return (ballots.answers(k) / unit - truth / unit)[:, None] / spread
    weights = ballots.weights[:, :k]
    shares = np.column_stack([weights / weights.sum(axis=1, keepdims=True), -np.ones(len(truth))])
    # Column 0 is for a class that the model does not know.
    classes = np.column_stack([ballots.choices[:, :k], truth]) + 1
    cells = np.repeat(np.arange(len(truth)), k + 1), classes.ravel()
    return csr_array((shares.ravel(), cells), (len(truth), n_classes + 1))


def _parts(first: Any, second: Any) -> Floats:
    gaps = first - second
    return np.array([(gaps * gaps).sum(axis=1) / 2, (first * second).sum(axis=1)])
