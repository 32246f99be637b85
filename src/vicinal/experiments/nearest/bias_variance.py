"""k-NN's squared error against k, split into noise, squared bias and variance."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import counted, quantity
from vicinal.experiments.display import plot, text_lines
from vicinal.experiments.nearest import trials
from vicinal.experiments.nearest.trials import Measured, Steps
from vicinal.render.text import Line
from vicinal.theory.distributions import Classification, Distribution, Regression, SineCurve
from vicinal.theory.distributions.base import Seed, check_memory, generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vicinal.render.charts import Chart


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
    """Estimates for each of `k`, where `total` is `noise` + `squared_bias` + `variance`.

    `loss` is "squared error", or "Brier score" for classes. All are unbiased, so a squared bias
    near 0 can come out below it. `best_k` has the least estimated total.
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
            parts[repeat] = _decompose(source, rows, ks, source.sample_rows(test_rows, rng), rng)
            advance(1)
    total = Measured.over(parts.sum(axis=1))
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
        noise=Measured.over(parts[:, 0]),
        squared_bias=Measured.over(parts[:, 1]),
        variance=Measured.over(parts[:, 2]),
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
    """Noise, squared bias and variance. Given the rows, the labels are averaged out exactly."""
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
    return np.stack([np.full(len(ks), noise.mean()), squared_bias, from_rows + from_labels])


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
    parts = {
        "Squared bias": record.squared_bias,
        "Variance": record.variance,
        "Total": record.total,
    }
    columns = {
        name: trials.estimates(Measured(part.mean[shown], part.standard_error[shown]))
        for name, part in parts.items()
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
        *trials.table("k", record.k[shown], columns),
        noise,
        ("Estimate", f"Of the values tried, k = {record.best_k:,} has the least total."),
    ]


@plot.register(BiasVariance)
def _plot(record: BiasVariance) -> "Chart":
    from vicinal.experiments.nearest import plotting
    from vicinal.render.charts import INK, MUTED, chart, label

    with chart(9 if record.example else 6.4, 4.4) as figure:
        axes, *others = figure.subplots(1, 2 if record.example else 1, squeeze=False)[0]
        for name, part, color in (
            ("Total", record.total, INK),
            ("Squared bias", record.squared_bias, plotting.BOUND),
            ("Variance", record.variance, plotting.MEASURED),
            ("Noise", record.noise, MUTED),
        ):
            marker = "o" if len(record.k) <= _MOST_LINES else ""
            plotting.draw_measured(axes, record.k, part, color=color, marker=marker, label=name)
        axes.plot(record.best_k, record.total.mean.min(), "o", color=INK)
        axes.set(title=f"The total is least at k = {record.best_k:,}", ylabel=f"Mean {record.loss}")
        axes.set_ylim(0, None)
        plotting.log_steps(axes, "Neighbors k")
        plotting.legend_below(axes, 2)
        if record.example:
            _draw_fits(others[0], record.example, record.best_k)
        title = f"k-NN on {counted(record.rows, 'row')} from {label(record.distribution, 160)}"
        figure.suptitle(title, wrap=True)
    return figure


def _draw_fits(axes: "Axes", fits: ExampleFits, best_k: int) -> None:
    from vicinal.experiments.nearest import plotting
    from vicinal.render.charts import INK, MUTED, PALETTE

    axes.scatter(fits.training_x, fits.training_y, 8, MUTED, alpha=0.5, linewidths=0)
    axes.plot(fits.x, fits.truth, "--", color=INK, linewidth=1.2, label="True mean", zorder=3)
    for k, predictions in zip(fits.k, fits.predictions, strict=True):
        color = PALETTE[0 if k < best_k else 1 if k == best_k else 2]
        width = 0.7 if k < best_k else 2
        axes.plot(fits.x, predictions, color=color, linewidth=width, label=f"k = {k:,}")
    axes.set(title="Fits to one training set", xlabel="x", ylabel="Target")
    plotting.legend_below(axes, 2)
