"""k-NN's squared error against k, split into noise, squared bias and variance."""

from dataclasses import dataclass

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.experiments import trials
from vicinal.experiments.trials import Counts, Measured, Steps
from vicinal.theory.distributions import Classification, Distribution, Regression, SineCurve
from vicinal.theory.distributions.interface import Seed, check_memory, generator

_FITS = 4  # Training sets that share one repeat's test rows, so that their spread can be seen.
_MOST_SHOWN = 2000


@dataclass(frozen=True)
class Fits:
    """One training set on a line, and k-NN's `predictions` along `x`, one row for each of `k`."""

    training_x: Floats
    training_y: Floats
    x: Floats
    truth: Floats
    k: Counts
    predictions: Floats


@dataclass(frozen=True)
class BiasVariance:
    """Estimates for each of `k`, where `total` is `noise` + `squared_bias` + `variance`.

    `loss` is "squared error", or "Brier score" for classes. All are unbiased, so a squared bias
    near 0 can come out below it. `best_k` has the least estimated total.
    """

    distribution: str
    loss: str
    rows: int
    repeats: int
    test_rows: int
    k: Counts
    noise: Measured
    squared_bias: Measured
    variance: Measured
    total: Measured
    best_k: int
    example: Fits | None


def bias_variance(
    distribution: Distribution | None = None,
    rows: int = 200,
    k: Steps | None = None,
    *,
    repeats: int = 40,
    test_rows: int = 200,
    seed: Seed = 0,
) -> BiasVariance:
    """Split k-NN's mean squared error into noise, squared bias and variance, for each k.

    The variance includes the draw of the training rows and of their labels. An error rate has no
    such split, so for classes this splits the Brier score of the vote shares, summed over classes.

    Parameters
    ----------
    distribution : Regression or Classification, optional
        The default is ``SineCurve()``.
    rows : int, default=200
        The number of training rows.
    k : int or list of int, optional
        The values of k, or the largest. By default, up to half of the rows but at most 500.
    repeats, test_rows, seed
        As for `one_nn_convergence`, but each repeat draws four training sets.

    Returns
    -------
    BiasVariance

    Examples
    --------
    >>> result = bias_variance(k=[1, 15, 100], repeats=10)
    >>> result.best_k, result.variance.mean.round(1).tolist()
    (15, [0.1, 0.0, 0.0])
    """
    source = SineCurve() if distribution is None else distribution
    if not isinstance(source, Classification | Regression):
        raise InputError(
            f"Give a distribution, such as theory.distributions.SineCurve(), not {source!r}."
        )
    rows, test_rows, rng = whole("rows", rows), whole("test_rows", test_rows), generator(seed)
    repeats, ks = trials.checked_repeats(repeats), _values_of_k(k, rows)
    outputs = source.n_classes if isinstance(source, Classification) else 1
    check_memory(test_rows, max(int(ks[-1]), _FITS * len(ks)) * outputs)
    shapes = [(rows, source.dimension), (0, int(ks[-1]) * outputs)]
    trials.check_work(repeats * _FITS, shapes, test_rows)
    parts = np.empty((repeats, 3, len(ks)))
    with task("Measuring bias and variance", repeats) as advance:
        for repeat in range(repeats):
            parts[repeat] = _split(source, rows, ks, source.sample_rows(test_rows, rng), rng)
            advance(1)
    total = Measured.over(parts.sum(axis=1))
    best_k, example = int(ks[total.mean.argmin()]), None
    if isinstance(source, Regression) and source.dimension == 1 and rows <= _MOST_SHOWN:
        example = _fits(source, rows, np.unique([ks[0], best_k, ks[-1]]), rng)
    return BiasVariance(
        distribution=source.description,
        loss="squared error" if outputs == 1 else "Brier score",
        rows=rows,
        repeats=repeats,
        test_rows=test_rows,
        k=ks,
        noise=Measured.over(parts[:, 0]),
        squared_bias=Measured.over(parts[:, 1]),
        variance=Measured.over(parts[:, 2]),
        total=total,
        best_k=best_k,
        example=example,
    )


def _values_of_k(k: Steps | None, rows: int) -> Counts:
    ks = trials.steps("k", min(500, max(1, rows // 2)) if k is None else k, 1)
    if ks[-1] > rows:
        raise InputError(f"k is {ks[-1]:,}, but there are {rows:,} training rows. Lower k.")
    if k is None or np.isscalar(k):
        return np.unique(np.geomspace(1, ks[-1], 40).round().astype(np.int64))
    return ks


def _split(
    source: Classification | Regression,
    rows: int,
    ks: Counts,
    queries: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Noise, squared bias and variance. Given the rows, the labels are averaged out exactly."""
    from vicinal.search.index import Index

    truth, noise = _truth(source, queries)
    gaps = np.empty((_FITS, len(queries), len(ks), truth.shape[1]))
    from_labels = np.zeros(len(ks))
    for fit in range(_FITS):
        X = source.sample_rows(rows, rng)
        neighbors = Index(X).query(queries, k=ks[-1])[1]
        means, variances = _truth(source, X)
        gaps[fit] = means[neighbors].cumsum(axis=1)[:, ks - 1] / ks[:, None] - truth[:, None]
        from_labels += variances[neighbors].mean(axis=0).cumsum()[ks - 1] / ks**2 / _FITS
    from_rows = gaps.var(axis=0, ddof=1).sum(axis=2).mean(axis=0)
    # The mean of a few fits still varies, which would inflate its square.
    squared_bias = (gaps.mean(axis=0) ** 2).sum(axis=2).mean(axis=0) - from_rows / _FITS
    return np.stack([np.full(len(ks), noise.mean()), squared_bias, from_rows + from_labels])


def _truth(source: Classification | Regression, X: Floats) -> tuple[Floats, Floats]:
    """The mean and the total variance of each row's target, or of its one-hot label."""
    if isinstance(source, Regression):
        return source.mean(X)[:, None], np.full(len(X), source.noise)
    chances = source.probabilities(X)
    return chances, 1 - (chances**2).sum(axis=1)


def _fits(source: Regression, rows: int, ks: Counts, rng: np.random.Generator) -> Fits:
    from vicinal.search.index import Index

    X, y = source.sample(rows, rng)
    line = np.linspace(X.min(), X.max(), 400)[:, None]
    targets = y[Index(X).query(line, k=ks[-1])[1]]
    predictions = np.stack([targets[:, :k].mean(axis=1) for k in ks])
    return Fits(X[:, 0], y, line[:, 0], source.mean(line), ks, predictions)
