"""k-NN's squared error against k, split into noise, squared bias and variance."""

from dataclasses import dataclass

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, quantity
from vicinal.experiments import trials
from vicinal.experiments.trials import Measured, Steps
from vicinal.experiments.wording import table, text_lines
from vicinal.render.text import Line
from vicinal.theory.distributions import Classification, Distribution, Regression, SineCurve
from vicinal.theory.distributions.base import Seed, check_memory, generator

_FITS = 4  # Training sets that share one repeat's test rows, so that their spread can be seen.
_MOST_SHOWN = 2000
_MOST_LINES = 10


@dataclass(frozen=True)
class ExampleFits:
    """One training set on a line, and k-NN's `predictions` along `x`, one row for each of `k`."""

    training_x: Floats
    training_y: Floats
    x: Floats
    truth: Floats
    k: Integers
    predictions: Floats


@dataclass(frozen=True)
class BiasVariance:
    """The result of `bias_variance`: for each `k`, `total` = `noise` + `squared_bias` + `variance`.

    `loss` is "squared error", or "Brier score" for classes. The estimates are unbiased, so a
    squared bias near 0 can come out negative. `best_k` has the least estimated total. `example` is
    None except for regression on a line with at most 2,000 rows.
    """

    distribution: str
    loss: str
    rows: int
    repeats: int
    test_rows: int
    k: Integers
    noise: Measured
    squared_bias: Measured
    variance: Measured
    total: Measured
    best_k: int
    example: ExampleFits | None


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
    distribution : Regression or Classification, default=SineCurve()
    rows : int, default=200
        The number of training rows.
    k : int or list of int, optional
        The values of k, or the largest. By default, up to half of the rows but at most 500.
    repeats, test_rows, seed
        As for `one_nn_convergence`, but each repeat draws four training sets.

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
    noise, squared_bias, variance, total = trials.repeated(
        "Measuring bias and variance",
        repeats,
        lambda: _decompose(source, rows, ks, source.sample_rows(test_rows, rng), rng),
    )
    best_k, example = int(ks[total.mean.argmin()]), None
    if isinstance(source, Regression) and source.dimension == 1 and rows <= _MOST_SHOWN:
        example = _example_fits(source, rows, np.unique([ks[0], best_k, ks[-1]]), rng)
    return BiasVariance(
        distribution=source.description,
        loss="squared error" if outputs == 1 else "Brier score",
        rows=rows,
        repeats=repeats,
        test_rows=test_rows,
        k=ks,
        noise=noise,
        squared_bias=squared_bias,
        variance=variance,
        total=total,
        best_k=best_k,
        example=example,
    )


def _values_of_k(k: Steps | None, rows: int) -> Integers:
    ks = trials.checked_steps("k", min(500, max(1, rows // 2)) if k is None else k, 1)
    trials.check_k(ks[-1], rows)
    if k is None or np.isscalar(k):
        return np.unique(np.geomspace(1, ks[-1], 40).round().astype(np.int64))
    return ks


def _decompose(
    source: Classification | Regression,
    rows: int,
    ks: Integers,
    queries: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Noise, squared bias, variance and their total. The labels are averaged out exactly."""
    from vicinal.search.index import Index

    truth, noise = _mean_and_variance(source, queries)
    gaps = np.empty((_FITS, len(queries), len(ks), truth.shape[1]))
    from_labels = np.zeros(len(ks))
    for fit in range(_FITS):
        X = source.sample_rows(rows, rng)
        neighbors = Index(X).query(queries, k=ks[-1])[1]
        means, variances = _mean_and_variance(source, X)
        gaps[fit] = means[neighbors].cumsum(axis=1)[:, ks - 1] / ks[:, None] - truth[:, None]
        from_labels += variances[neighbors].mean(axis=0).cumsum()[ks - 1] / ks**2 / _FITS
    from_rows = gaps.var(axis=0, ddof=1).sum(axis=2).mean(axis=0)
    # The mean of a few fits still varies, which would inflate its square.
    squared_bias = (gaps.mean(axis=0) ** 2).sum(axis=2).mean(axis=0) - from_rows / _FITS
    parts = [np.full(len(ks), noise.mean()), squared_bias, from_rows + from_labels]
    return np.array([*parts, sum(parts)])


def _mean_and_variance(source: Classification | Regression, X: Floats) -> tuple[Floats, Floats]:
    """The mean and the total variance of each row's target, or of its one-hot label."""
    if isinstance(source, Regression):
        return source.mean(X)[:, None], np.full(len(X), source.noise)
    chances = source.probabilities(X)
    return chances, 1 - (chances**2).sum(axis=1)


def _example_fits(
    source: Regression, rows: int, ks: Integers, rng: np.random.Generator
) -> ExampleFits:
    from vicinal.search.index import Index

    X, y = source.sample(rows, rng)
    line = np.linspace(X.min(), X.max(), 400)[:, None]
    targets = y[Index(X).query(line, k=ks[-1])[1]]
    predictions = np.stack([targets[:, :k].mean(axis=1) for k in ks])
    return ExampleFits(X[:, 0], y, line[:, 0], source.mean(line), ks, predictions)


@text_lines.register
def _lines(record: BiasVariance) -> list[Line]:
    best = int(record.total.mean.argmin())
    shown = np.union1d(np.linspace(0, len(record.k) - 1, _MOST_LINES).round().astype(int), [best])
    parts = (record.squared_bias, record.variance, record.total)
    columns = {
        name: np.take(trials.estimates(part), shown).tolist()
        for name, part in zip(("Squared bias", "Variance", "Total"), parts, strict=True)
    }
    noise = "Estimate", f"The noise is {trials.estimates(record.noise)[0]} at every k."
    if record.loss == "squared error":
        noise = "Textbook", f"The noise is {quantity(record.noise.mean[0])} at every k."
    return [
        ("Source", f"{counted(record.rows, 'row')} from {record.distribution}."),
        (
            "Estimate",
            f"k-NN's mean {record.loss} = noise + squared bias + variance. Means of "
            f"{record.repeats:,} repeats, each tested on {counted(record.test_rows, 'row')}, with "
            "standard errors.",
        ),
        *table("k", record.k[shown], columns),
        noise,
        ("Estimate", f"Of the values tried, k = {record.best_k:,} has the least total."),
    ]
