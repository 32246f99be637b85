"""1-NN's risk and neighbor distance under their bounds, as the rows or the dimensions grow."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import check_margin, whole
from vicinal.base.wording import counted, quantity
from vicinal.experiments import trials
from vicinal.experiments.trials import Measured, Steps
from vicinal.experiments.wording import at_most, table, text_lines
from vicinal.render.text import Line
from vicinal.theory.bounds.nearest import log10_grid_points
from vicinal.theory.distributions import Classification, Wave, with_irrelevant_columns
from vicinal.theory.distributions.base import Seed, generator


@dataclass(frozen=True)
class OneNNConvergence:
    """The result of `one_nn_convergence`. Each array has one value for each of `rows`.

    `risk` and `distance` are estimates, and so is `risk_given_distance`, the sharp risk bound at
    the measured distance. The other bounds are the forms of `theory.one_nn_risk_bound` and
    `theory.nn_distance_bound`. A bound is None if its conditions fail, and `unmet` says which do.
    """

    distribution: str
    dimension: int
    bayes_error: float
    one_nn_limit: float | None
    lipschitz: float | None
    repeats: int
    test_rows: int
    rows: Integers
    risk: Measured
    distance: Measured
    risk_given_distance: Measured | None
    risk_bound: Floats | None
    sharp_risk_bound: Floats | None
    distance_bound: Floats | None
    floor_distance_bound: Floats | None
    unmet: tuple[str, ...]


def one_nn_convergence(
    distribution: Classification | None = None,
    rows: Steps = 50_000,
    *,
    repeats: int = 20,
    test_rows: int = 1000,
    seed: Seed = 0,
) -> OneNNConvergence:
    """Measure 1-NN's mean risk and mean neighbor distance on growing training sets.

    This and the other experiments refuse to draw more than 100 million numbers in one sample or 2
    billion in all, or to compare more than 10^13 pairs of numbers.

    Parameters
    ----------
    distribution : Classification, default=Wave(2)
        One of `vicinal.theory.distributions`.
    rows : int or list of int, default=50_000
        The numbers of training rows, or the largest of 10, 20, 50, 100, ...
    repeats : int, default=20
        The number of independent training sets of each size to average over, from 2 to 10,000.
    test_rows : int, default=1000
        The number of new rows on which each one is tested.
    seed : int or numpy.random.Generator, default=0

    Examples
    --------
    >>> result = one_nn_convergence(rows=[100, 1000], repeats=5)
    >>> (result.risk.mean < result.sharp_risk_bound).tolist()
    [True, True]
    """
    source = trials.checked_classification(Wave() if distribution is None else distribution)
    sizes, repeats = trials.checked_steps("rows", rows, 10), trials.checked_repeats(repeats)
    test_rows, rng, d = whole("test_rows", test_rows), generator(seed), source.dimension
    trials.check_work(repeats, ((n, max(d, source.n_classes - 1)) for n in sizes), test_rows)

    def trial() -> Floats:
        X, queries = source.sample_rows(sizes[-1], rng), source.sample_rows(test_rows, rng)
        return np.transpose([trials.one_nn_trial(source, X[:n], queries) for n in sizes])

    risk, distance = trials.repeated("Measuring 1-NN", repeats, trial)
    best, slope, cube = source.bayes_error, source.lipschitz or 0.0, source.in_unit_cube
    conditions = {
        "the rows leave the unit cube": cube,
        "there are more than two classes": source.n_classes == 2,
        "eta has no known Lipschitz constant": source.lipschitz is not None,
    }
    smooth, given_distance = source.n_classes == 2 and source.lipschitz is not None, None
    if smooth:
        at_zero = theory.one_nn_risk_given_distance(best, slope, 0, sharp=True)
        given_distance = Measured(at_zero + slope * distance.mean, slope * distance.standard_error)

    def curve(holds: bool, bound: Callable[[int], float]) -> Floats | None:
        return np.array([bound(n) for n in sizes]) if holds else None

    return OneNNConvergence(
        distribution=source.description,
        dimension=d,
        bayes_error=best,
        one_nn_limit=source.one_nn_limit,
        lipschitz=source.lipschitz,
        repeats=repeats,
        test_rows=test_rows,
        rows=sizes,
        risk=risk,
        distance=distance,
        risk_given_distance=given_distance,
        risk_bound=curve(smooth and cube, lambda n: theory.one_nn_risk_bound(best, slope, d, n)),
        sharp_risk_bound=curve(
            smooth and cube, lambda n: theory.one_nn_risk_bound(best, slope, d, n, sharp=True)
        ),
        distance_bound=curve(cube, lambda n: theory.nn_distance_bound(d, n)),
        floor_distance_bound=curve(cube, lambda n: theory.nn_distance_bound(d, n, "floor")),
        unmet=tuple(reason for reason, met in conditions.items() if not met),
    )


@text_lines.register
def _convergence_lines(record: OneNNConvergence) -> list[Line]:
    facts = [f"Bayes error R* = {quantity(record.bayes_error)}"]
    if record.one_nn_limit is not None:
        facts.append(f"1-NN's limit = {quantity(record.one_nn_limit)}")
    if record.lipschitz is not None:
        facts.append(f"Lipschitz constant c = {quantity(record.lipschitz)}")
    columns, notes = {"Risk": trials.estimates(record.risk)}, []
    if record.sharp_risk_bound is not None:
        columns["Risk bound"] = [at_most(each, 1) for each in record.sharp_risk_bound]
        notes.append(("Textbook", "Risk bound = 2 R* (1 - R*) + c times the distance bound."))
    elif (given := record.risk_given_distance) is not None:
        shown = zip(trials.estimates(given), given.mean, strict=True)
        columns["Risk bound"] = [cell + " (vacuous)" * bool(mean >= 1) for cell, mean in shown]
        notes.append(("Estimate", "Risk bound = 2 R* (1 - R*) + c times the measured distance."))
    columns["Distance"] = trials.estimates(record.distance)
    if record.distance_bound is not None:
        diameter = math.sqrt(record.dimension)
        columns["Distance bound"] = [at_most(each, diameter) for each in record.distance_bound]
        notes.append(("Textbook", "Distance bound = 2 sqrt(d) (e m)^(-1/(d+1)), for m rows."))
    if record.unmet:
        notes.append(("Note", f"Some bounds do not apply: {', and '.join(record.unmet)}."))
    method = trials.how_measured(record.repeats, record.test_rows)
    return [
        ("Source", f"Rows from {record.distribution}."),
        ("Textbook", f"{', '.join(facts)}."),
        ("Estimate", f"1-NN's risk and the distance to the nearest row: {method}"),
        *table("Rows", record.rows, columns),
        *notes,
    ]


@dataclass(frozen=True)
class CurseOfDimensionality:
    """The result of `curse_of_dimensionality`. Each array has one value for each of `dimensions`.

    `risk` and the mean distances, to the nearest training row and to a random one, are estimates.
    `risk_bound` is the sharp form of `theory.one_nn_risk_bound`. `log10_enough` and `log10_too_few`
    are the logarithms of `theory.one_nn_sample_size` and `theory.curse_sample_threshold`.
    """

    bayes_error: float
    one_nn_limit: float | None
    lipschitz: float
    rows: int
    epsilon: float
    repeats: int
    test_rows: int
    dimensions: Integers
    risk: Measured
    nearest_distance: Measured
    random_distance: Measured
    risk_bound: Floats
    log10_enough: Floats
    log10_too_few: Floats


def curse_of_dimensionality(
    dimensions: Steps = 100,
    rows: int = 1000,
    *,
    epsilon: float = 0.1,
    repeats: int = 20,
    test_rows: int = 500,
    seed: Seed = 0,
) -> CurseOfDimensionality:
    """Measure 1-NN on a fixed number of rows in the unit cube, as its dimension grows.

    The label depends on the first column alone, as in ``Wave(1)``. So the Bayes error and the
    Lipschitz constant stay the same, and any loss is due to the dimension.

    Parameters
    ----------
    dimensions : int or list of int, default=100
        The dimensions, or the largest of 1, 2, 5, 10, ...
    rows : int, default=1000
        The number of training rows.
    epsilon : float, default=0.1
        As for `theory.one_nn_sample_size`.
    repeats, test_rows, seed
        As for `one_nn_convergence`.

    Examples
    --------
    >>> curse_of_dimensionality([10, 100], repeats=5).risk.mean.round(1).tolist()
    [0.3, 0.4]
    """
    widths, rows = trials.checked_steps("dimensions", dimensions, 1), whole("rows", rows)
    repeats, test_rows = trials.checked_repeats(repeats), whole("test_rows", test_rows)
    epsilon, rng, line = check_margin(epsilon), generator(seed), Wave(1)
    trials.check_work(repeats, ((rows, d) for d in widths), test_rows)
    sources = [with_irrelevant_columns(line, d - 1) for d in widths]

    def trial(source: Classification) -> tuple[float, ...]:
        X, queries = source.sample_rows(rows, rng), source.sample_rows(test_rows, rng)
        to_any_row = np.linalg.norm(queries - rng.choice(X, test_rows), axis=1).mean()
        return *trials.one_nn_trial(source, X, queries), to_any_row

    risk, nearest, random = trials.repeated(
        "Measuring 1-NN", repeats, lambda: np.transpose([trial(each) for each in sources])
    )
    best, slope = line.bayes_error, line.lipschitz or 0.0
    return CurseOfDimensionality(
        bayes_error=best,
        one_nn_limit=line.one_nn_limit,
        lipschitz=slope,
        rows=rows,
        epsilon=epsilon,
        repeats=repeats,
        test_rows=test_rows,
        dimensions=widths,
        risk=risk,
        nearest_distance=nearest,
        random_distance=random,
        risk_bound=np.array(
            [theory.one_nn_risk_bound(best, slope, d, rows, sharp=True) for d in widths]
        ),
        log10_enough=np.array([theory.one_nn_log10_sample_size(slope, d, epsilon) for d in widths]),
        log10_too_few=np.array([log10_grid_points(slope, d) for d in widths]) - math.log10(2),
    )


@text_lines.register
def _curse_lines(record: CurseOfDimensionality) -> list[Line]:
    ratios = record.nearest_distance.mean / record.random_distance.mean
    columns = {
        "Risk": trials.estimates(record.risk),
        "Risk bound": [at_most(each, 1) for each in record.risk_bound],
        "Ratio": [f"{ratio:.2g}" for ratio in ratios],
        "Enough": [f"10^{math.ceil(10 * log) / 10:,.1f}" for log in record.log10_enough],
        "Too few": [f"10^{math.floor(10 * log + 1e-9) / 10:,.1f}" for log in record.log10_too_few],
    }
    method = trials.how_measured(record.repeats, record.test_rows)
    return [
        (
            "Source",
            f"{counted(record.rows, 'row')} in the unit cube, whose label depends on the first "
            "column alone. In every dimension the Bayes error is R* = "
            f"{quantity(record.bayes_error)} and the Lipschitz constant is "
            f"{quantity(record.lipschitz)}.",
        ),
        ("Estimate", f"1-NN's risk, and the ratio of nearest to average distance: {method}"),
        *table("Dimension", record.dimensions, columns),
        (
            "Textbook",
            f"With enough rows, 1-NN's risk is at most 2 R* + {record.epsilon:g} on every "
            "distribution with this Lipschitz constant. With too few, every learner has a risk of "
            "at least 1/4 on some such distribution whose Bayes error is 0.",
        ),
    ]
