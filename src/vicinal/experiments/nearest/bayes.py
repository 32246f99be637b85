"""A distribution's Bayes rule, beside the k-NN rule that a sample gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import counted, quantity
from vicinal.experiments import trials
from vicinal.experiments.trials import Measured
from vicinal.experiments.wording import at_least, at_most, text_lines
from vicinal.render.text import Line
from vicinal.theory.distributions import Classification, TwoGaussians
from vicinal.theory.distributions.base import Labels, Seed, generator

Weighting = Literal["uniform", "distance"]

_VOTES_AT_ONCE = 1 << 22
_PIXELS = 160
_MOST_DOTS = 1000


@dataclass(frozen=True)
class Regions:
    """The answers of the `bayes` rule and of k-NN (`neighbors`) at each `x` and `y` of a plane.

    `rows` and `labels` are the first 1,000 of the last training set. On a line, `y` is None, and
    `eta` and `votes` are the last class's true probability and share of the vote. In more than two
    dimensions, the other columns are held at their means.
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
    """The result of `bayes_rule`. `risk` has an estimate for each `k`: 1, and the one asked for.

    `bayes_error`, `one_nn_limit` (None if unknown) and `cover_hart_upper`, the bound on that limit,
    are exact.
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
    """Compare the Bayes rule with k-NN, and their risks with Cover and Hart's bounds.

    Parameters
    ----------
    distribution : Classification, default=TwoGaussians()
    rows : int, default=300
        The number of training rows.
    k : int, default=15
        A tied vote goes to the last class, so class 1 of two wins with at least k/2 votes.
    weights : {"uniform", "distance"}, default="uniform"
        With "distance" a vote counts 1/distance, and any rows at distance 0 decide alone.
    repeats, test_rows, seed
        As for `one_nn_convergence`.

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
def _lines(record: BayesRule) -> Iterator[Line]:
    best, limit = record.bayes_error, record.one_nn_limit
    known = "" if limit is None else f" Here it is {quantity(limit)}."
    risks = zip(record.k, trials.estimates(record.risk), strict=True)
    yield "Source", f"Rows from {record.distribution}."
    yield (
        "Textbook",
        f"The Bayes rule predicts the most probable class. Its risk is {quantity(best)}, and no "
        f"rule has a lower one. With unlimited rows, 1-NN's risk lies from {at_least(best)} to "
        f"{at_most(record.cover_hart_upper)} (Cover and Hart).{known} With finitely many rows it "
        "can be higher.",
    )
    yield (
        "Estimate",
        f"On {counted(record.rows, 'row')}, the risk is "
        f"{' and '.join(f'{risk} for {rule_name(record, k)}' for k, risk in risks)}: "
        f"{trials.how_measured(record.repeats, record.test_rows)}",
    )


def rule_name(record: BayesRule, k: int) -> str:
    return f"{k:,}-NN{' by 1/distance' * bool(k > 1 and record.weights == 'distance')}"
