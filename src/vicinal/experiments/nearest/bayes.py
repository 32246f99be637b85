"""A distribution's Bayes rule, beside the k-NN rule that a sample gives."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import counted, quantity
from vicinal.experiments.display import plot, text_lines
from vicinal.experiments.magnitudes import at_least, at_most
from vicinal.experiments.nearest import trials
from vicinal.experiments.nearest.trials import Measured
from vicinal.render.text import Line
from vicinal.theory.distributions import Classification, TwoGaussians
from vicinal.theory.distributions.base import Labels, Seed, generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vicinal.render.charts import Chart


Weighting = Literal["uniform", "distance"]

_VOTES_AT_ONCE = 1 << 22
_PIXELS = 160
_MOST_DOTS = 1000


@dataclass(frozen=True)
class Regions:
    """The two rules at each x and y of a plane, and some of the training rows.

    On a line, `y` is None, and `eta` and `votes` are the true and the voted share of the last
    class. In more than two dimensions, the other columns are held at their means.
    """

    x: Floats
    y: Floats | None
    bayes: Labels
    neighbors: Labels
    eta: Floats | None
    votes: Floats | None
    rows: Floats
    labels: Labels


@dataclass(frozen=True)
class BayesRule:
    """`risk` is an estimate for each of `k`, which are 1 and the one asked for.

    The Bayes error, 1-NN's limit and Cover and Hart's bound on that limit are textbook formulas.
    """

    distribution: str
    dimension: int
    n_classes: int
    bayes_error: float
    one_nn_limit: float | None
    cover_hart_upper: float
    rows: int
    weights: str
    repeats: int
    test_rows: int
    k: Integers
    risk: Measured
    regions: Regions


def bayes_rule(
    distribution: Classification | None = None,
    rows: int = 300,
    k: int = 15,
    *,
    weights: Weighting = "uniform",
    repeats: int = 20,
    test_rows: int = 2000,
    seed: Seed = 0,
) -> BayesRule:
    """Set the best possible rule beside k-NN, and their risks beside Cover and Hart's bounds.

    Parameters
    ----------
    distribution : Classification, optional
        The default is ``TwoGaussians()``.
    rows : int, default=300
        The number of training rows.
    k : int, default=15
        A tied vote goes to the last class, so class 1 of two wins with at least k/2 votes.
    weights : {"uniform", "distance"}, default="uniform"
        With "distance" a vote counts 1/distance, and any rows at distance 0 decide alone.
    repeats, test_rows, seed
        As for `one_nn_convergence`.

    Returns
    -------
    BayesRule

    Examples
    --------
    >>> result = bayes_rule(repeats=5)
    >>> round(result.bayes_error, 4), round(result.cover_hart_upper, 4)
    (0.1587, 0.267)
    """
    source = trials.checked_classification(TwoGaussians() if distribution is None else distribution)
    rows, k, test_rows = whole("rows", rows), whole("k", k), whole("test_rows", test_rows)
    trials.check_k(k, rows)
    if weights not in ("uniform", "distance"):
        raise InputError(f"weights must be uniform or distance, not {weights!r}.")
    repeats, rng, ks = trials.checked_repeats(repeats), generator(seed), np.unique([1, k])
    shapes = [(rows, max(source.dimension, source.n_classes - 1)), (0, k)]
    trials.check_work(repeats, shapes, test_rows)
    trials.check_work(1, shapes, _PIXELS**2)
    risks = np.empty((repeats, len(ks)))
    with task("Measuring k-NN", repeats) as advance:
        for repeat in range(repeats):
            (X, y), queries = source.sample(rows, rng), source.sample_rows(test_rows, rng)
            answers, _ = _vote(X, y, queries, k, weights, source.n_classes)
            risks[repeat, -1] = source.risk(queries, answers)
            risks[repeat, 0] = trials.one_nn_trial(source, X, queries)[0]
            advance(1)
    return BayesRule(
        distribution=source.description,
        dimension=source.dimension,
        n_classes=source.n_classes,
        bayes_error=source.bayes_error,
        one_nn_limit=source.one_nn_limit,
        cover_hart_upper=theory.cover_hart_upper(source.bayes_error, source.n_classes),
        rows=rows,
        weights=weights,
        repeats=repeats,
        test_rows=test_rows,
        k=ks,
        risk=Measured.over(risks),
        regions=_regions(source, X, y, k, weights),
    )


def _vote(
    X: Floats, y: Labels, queries: Floats, k: int, weights: Weighting, n_classes: int
) -> tuple[Labels, Floats]:
    """Give each query's winner, and the last class's share of its vote."""
    from vicinal.learning.votes import neighbor_weights, winning_classes
    from vicinal.search.index import Index

    index, winners, shares = Index(X), [], []
    for batch in np.array_split(queries, 1 + len(queries) * k // _VOTES_AT_ONCE):
        distances, neighbors = index.query(batch, k)
        labels, counts = y[neighbors], neighbor_weights(distances, weights)
        winners.append(winning_classes(labels, counts, "last", n_classes))
        shares.append(np.average(labels == n_classes - 1, axis=1, weights=counts))
    return np.concatenate(winners), np.concatenate(shares)


def _regions(source: Classification, X: Floats, y: Labels, k: int, weights: Weighting) -> Regions:
    dots, labels = X[:_MOST_DOTS, :2].copy(), y[:_MOST_DOTS].copy()
    low, high = dots.min(axis=0) - 0.5, dots.max(axis=0) + 0.5
    if source.in_unit_cube:
        low[:], high[:] = 0, 1
    if source.dimension == 1:
        line = np.linspace(low, high, 4 * _PIXELS)
        winners, votes = _vote(X, y, line, k, weights, source.n_classes)
        eta, best = source.probabilities(line)[:, -1], source.bayes_rule(line)
        return Regions(line[:, 0], None, best, winners, eta, votes, dots, labels)
    across, up = np.linspace(low, high, _PIXELS).T
    plane = np.tile(X.mean(axis=0), (_PIXELS**2, 1))
    plane[:, :2] = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    rules = source.bayes_rule(plane), _vote(X, y, plane, k, weights, source.n_classes)[0]
    best, winners = (each.reshape(_PIXELS, _PIXELS) for each in rules)
    return Regions(across, up, best, winners, None, None, dots, labels)


@text_lines.register
def _lines(record: BayesRule) -> list[Line]:
    best, limit = record.bayes_error, record.one_nn_limit
    known = "" if limit is None else f" Here it is {quantity(limit)}."
    risks = zip(record.k, trials.estimates(record.risk), strict=True)
    return [
        ("Source", f"Rows from {record.distribution}."),
        (
            "Textbook",
            f"The Bayes rule answers the likeliest class. Its risk is {quantity(best)}, and no "
            "rule has less.",
        ),
        (
            "Textbook",
            f"With unlimited rows, 1-NN's risk lies from {at_least(best)} to "
            f"{at_most(record.cover_hart_upper)} (Cover and Hart).{known} With finitely "
            "many it can be higher.",
        ),
        (
            "Estimate",
            f"On {counted(record.rows, 'row')}, the risk is "
            f"{' and '.join(f'{risk} for {_rule_name(record, k)}' for k, risk in risks)}: "
            f"{trials.how_measured(record.repeats, record.test_rows)}",
        ),
    ]


@plot.register(BayesRule)
def _plot(record: BayesRule) -> "Chart":
    from vicinal.render.charts import chart, label

    regions = record.regions
    with chart(10.5, 4) as figure:
        best, voted, bounds = figure.subplots(1, 3)
        _draw_rule(best, regions, regions.bayes, regions.eta)
        _draw_rule(voted, regions, regions.neighbors, regions.votes)
        best.set_title(f"Bayes rule: risk {record.bayes_error:.3f}")
        voted.set_title(f"{_rule_name(record, record.k[-1])}: mean risk {record.risk.mean[-1]:.3f}")
        if regions.y is None:
            best.set_ylabel(f"Chance of class {record.n_classes - 1}")
            voted.set_ylabel(f"Votes for class {record.n_classes - 1}")
        _draw_cover_hart(bounds, record)
        cut = " (a slice through the middle)" * (record.dimension > 2)
        title = f"{counted(record.rows, 'row')} from {label(record.distribution, 160)}{cut}"
        figure.suptitle(title, wrap=True)
    return figure


def _rule_name(record: BayesRule, k: int) -> str:
    return f"{k:,}-NN{' by 1/distance' * bool(k > 1 and record.weights == 'distance')}"


def _draw_rule(axes: "Axes", regions: Regions, answers: Labels, shares: Floats | None) -> None:
    from matplotlib.colors import to_rgba_array

    from vicinal.render.charts import INK, PALETTE

    colors, (left, right) = to_rgba_array(PALETTE), regions.x[[0, -1]]
    tints = colors[np.atleast_2d(answers) % len(colors)] * [1, 1, 1, 0.25]
    bottom, top = (-0.05, 1.05) if regions.y is None else regions.y[[0, -1]]
    extent = left, right, bottom, top
    axes.imshow(tints, extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    if shares is None:
        heights = regions.rows[:, 1]
        axes.set_ylabel("Column 2")
    else:
        heights = regions.labels / max(1, regions.labels.max())
        axes.plot(regions.x, shares, color=INK, linewidth=1.2)
    axes.scatter(
        regions.rows[:, 0], heights, 12, colors[regions.labels % len(colors)], linewidths=0
    )
    axes.set(xlabel="Column 1", xlim=(left, right), ylim=(bottom, top))
    axes.grid(False)


def _draw_cover_hart(axes: "Axes", record: BayesRule) -> None:
    from vicinal.experiments.nearest import plotting
    from vicinal.render.charts import INK, MUTED

    errors = np.linspace(0, 1 - 1 / record.n_classes, 100)
    upper = [theory.cover_hart_upper(each, record.n_classes) for each in errors]
    name = "Possible limits"
    axes.fill_between(errors, errors, upper, color=MUTED, alpha=0.2, linewidth=0, label=name)
    if record.one_nn_limit is not None:
        place = record.bayes_error, record.one_nn_limit
        axes.plot(*place, "_", color=INK, markersize=18, label="1-NN's limit here")
    looks = [("o", plotting.BOUND), ("s", plotting.OTHER)]
    for k, risk, (marker, color) in zip(record.k, record.risk.mean, looks, strict=False):
        name = f"{_rule_name(record, k)}, measured"
        axes.plot(record.bayes_error, risk, marker, color=color, markersize=5, label=name)
    axes.set(title="Cover and Hart's bounds", xlabel="Bayes error", ylabel="Risk")
    axes.legend(loc="lower right", fontsize=8.5, borderaxespad=0, handletextpad=0.5)
