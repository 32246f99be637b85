"""The probability in the cells that a sample misses, and the distance bound that it gives."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import number, whole
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, quantity
from vicinal.experiments import trials
from vicinal.experiments.trials import Measured, Steps
from vicinal.experiments.wording import at_most, table, text_lines
from vicinal.render.text import Line
from vicinal.theory.bounds.nearest import checked_masses, most_slices
from vicinal.theory.distributions.base import Seed, generator

_MOST_CELLS = 10**7
_MOST_DRAWS = 10**9
_MOST_DOTS, _MOST_SLICES = 100_000, 100


@dataclass(frozen=True)
class MissingMass:
    """The result of `missing_mass`. `masses` describes the probabilities of the `cells` in words.

    For each of `rows` it has the `measured` missing mass, its `exact` mean, and the `bound` r/(em).
    """

    cells: int
    masses: str
    repeats: int
    rows: Integers
    measured: Measured
    exact: Floats
    bound: Floats


def missing_mass(
    cells: int | ArrayLike = 100,
    rows: Steps | None = None,
    *,
    skew: float = 0,
    repeats: int = 200,
    seed: Seed = 0,
) -> MissingMass:
    """Draw rows into disjoint cells, and add up the probability of those that stay empty.

    Parameters
    ----------
    cells : int or array-like, default=100
        The number of cells, or their probabilities, which sum to at most 1.
    rows : int or list of int, optional
        The numbers of rows, or the largest of 1, 2, 5, 10, ... The default is 10 for each cell.
    skew : float, default=0
        With a number of cells, cell i has a mass in proportion to ``i ** -skew``. 1 is Zipf's law.
    repeats, seed
        As for `one_nn_convergence`.

    Examples
    --------
    >>> result = missing_mass(100, rows=[100])
    >>> result.exact.round(3), result.bound.round(3)
    (array([0.366]), array([0.368]))
    """
    masses, description = _masses(cells, number("skew", skew, most=10))
    sizes = trials.checked_steps("rows", 10 * len(masses) if rows is None else rows, 1)
    repeats, rng = trials.checked_repeats(repeats), generator(seed)
    if (draws := repeats * len(sizes) * len(masses)) > _MOST_DRAWS:
        raise InputError(
            f"This would fill {draws:,} cells in all, and the limit is {_MOST_DRAWS:,}. "
            "Ask for fewer cells or repeats."
        )
    # The last cell is the rest of the space. Counts cost the same for any number of rows.
    chances = np.append(masses / max(1, masses.sum()), 0)

    def trial() -> list[list[float]]:
        empty, missed = np.ones(len(masses), bool), []
        for more in np.diff(sizes, prepend=0):
            empty &= rng.multinomial(more, chances)[:-1] == 0
            missed.append(masses[empty].sum())
        return [missed]

    return MissingMass(
        cells=len(masses),
        masses=description,
        repeats=repeats,
        rows=sizes,
        measured=trials.repeated("Drawing rows", repeats, trial)[0],
        exact=np.array([theory.missing_mass(masses, n) for n in sizes]),
        bound=np.array([theory.missing_mass_bound(len(masses), n) for n in sizes]),
    )


def _masses(cells: int | ArrayLike, skew: float) -> tuple[Floats, str]:
    if np.isscalar(cells):
        weights = np.arange(1.0, whole("cells", cells, most=_MOST_CELLS) + 1) ** -skew
        description = f"masses in proportion to 1/i^{skew:g}" if skew else "equal masses"
        return weights / weights.sum(), description
    masses = checked_masses(cells)
    if skew:
        raise InputError("Give either the cells' masses or a skew, not both.")
    if masses.sum() > 1 + 1e-6:
        raise InputError(f"The cells' masses sum to {masses.sum():g}. Scale them to at most 1.")
    return masses, "given masses"


@text_lines.register
def _missing_mass_lines(record: MissingMass) -> list[Line]:
    columns = {
        "Measured": trials.estimates(record.measured),
        "Exact": [quantity(each) for each in record.exact],
        "Bound": [at_most(each, 1) for each in record.bound],
    }
    return [
        ("Source", f"r = {counted(record.cells, 'cell')} with {record.masses}."),
        (
            "Estimate",
            f"The total mass of the cells that m rows all miss: the mean of {record.repeats:,} "
            "samples, with its standard error.",
        ),
        *table("Rows", record.rows, columns),
        (
            "Textbook",
            "The exact mean is the sum of w (1 - w)^m over the masses w. It is at most r / (e m), "
            "whatever they are.",
        ),
    ]


@dataclass(frozen=True)
class EmptyCells:
    """The result of `empty_cells`, for m `rows` in T by T cells, where T is `slices`.

    Attributes
    ----------
    points, counts, sample_mass
        The first sample, the number of its rows in each cell (indexed by column 1, then column 2),
        and the total probability of its empty cells.
    empty_mass, distance : Measured
        Estimates of that probability and of the distance from a new row to its nearest neighbor.
    exact_mass, mass_bound, distance_bound : float
        The exact mean of that probability, its bound T^2 / (e m), and the resulting bound
        sqrt(2) (1/T + T^2 / (e m)) on the mean distance.
    """

    rows: int
    slices: int
    skew: float
    repeats: int
    test_rows: int
    points: Floats
    counts: Integers
    sample_mass: float
    empty_mass: Measured
    distance: Measured
    exact_mass: float
    mass_bound: float
    distance_bound: float


def empty_cells(
    rows: int = 50,
    slices: int | None = None,
    *,
    skew: float = 0,
    repeats: int = 200,
    test_rows: int = 200,
    seed: Seed = 0,
) -> EmptyCells:
    """Cut the unit square into cells, as the proof of `theory.nn_distance_bound` does.

    A new row either shares a cell with a training row, and is then within the cell's diagonal of
    it, or falls in an empty cell. Smaller cells have shorter diagonals, but more of them are empty.

    Parameters
    ----------
    rows : int, default=50
        The number of training rows m, up to 100,000.
    slices : int, optional
        The number of cells along each side, up to 100. The default is the proof's, (e m)^(1/3)
        rounded down. That about balances the bound's two terms, but need not minimize their sum.
    skew : float, default=0
        Each coordinate is a uniform number to the power 1 + `skew`, which crowds the rows into a
        corner. The bound does not depend on it.
    repeats, test_rows, seed
        As for `one_nn_convergence`.

    Examples
    --------
    >>> result = empty_cells(50, repeats=5)
    >>> result.slices, round(result.exact_mass, 3), round(result.distance_bound, 3)
    (5, 0.13, 0.543)
    """
    from vicinal.search.index import Index

    rows, skew = whole("rows", rows, most=_MOST_DOTS), number("skew", skew, most=10)
    slices = most_slices(2, rows) if slices is None else whole("slices", slices, most=_MOST_SLICES)
    repeats, test_rows = trials.checked_repeats(repeats), whole("test_rows", test_rows)
    trials.check_work(repeats, [(rows, 2)], test_rows)
    rng, cuts = generator(seed), np.linspace(0, 1, slices + 1)
    widths = np.diff(cuts ** (1 / (1 + skew)))
    masses, first = np.outer(widths, widths), list[tuple[Floats, Integers]]()

    def trial() -> list[list[float]]:
        X, queries = (rng.random((n, 2)) ** (1 + skew) for n in (rows, test_rows))
        counts = np.histogram2d(X[:, 0], X[:, 1], [cuts, cuts])[0].astype(np.int64)
        if not first:
            first.append((X, counts))
        return [[masses[counts == 0].sum()], [Index(X).query(queries, k=1)[0].mean()]]

    empty_mass, distance = trials.repeated("Drawing rows", repeats, trial)
    (points, counts), mass_bound = first[0], theory.missing_mass_bound(slices**2, rows)
    return EmptyCells(
        rows=rows,
        slices=slices,
        skew=skew,
        repeats=repeats,
        test_rows=test_rows,
        points=points,
        counts=counts,
        sample_mass=float(masses[counts == 0].sum()),
        empty_mass=empty_mass,
        distance=distance,
        exact_mass=theory.missing_mass(masses.ravel(), rows),
        mass_bound=mass_bound,
        distance_bound=math.sqrt(2) * (1 / slices + mass_bound),
    )


@text_lines.register
def _empty_cells_lines(record: EmptyCells) -> list[Line]:
    (mass,), (distance,) = trials.estimates(record.empty_mass), trials.estimates(record.distance)
    spread = "crowded into a corner of" if record.skew else "drawn uniformly from"
    return [
        (
            "Sample",
            f"m = {counted(record.rows, 'row')} {spread} the unit square, with T = "
            f"{counted(record.slices, 'cell')} along each side. The empty cells, "
            f"{(record.counts == 0).sum():,} of {record.counts.size:,}, have a total probability "
            f"of {quantity(record.sample_mass)}.",
        ),
        (
            "Textbook",
            f"Over all samples, that probability has the mean {quantity(record.exact_mass)}. For "
            f"any distribution the mean is at most T^2 / (e m) = {at_most(record.mass_bound, 1)}. "
            "A new row is within sqrt(2) / T of a training row if its cell is occupied, and within "
            "sqrt(2) otherwise. So the mean distance to the nearest row is at most sqrt(2) (1/T + "
            f"T^2 / (e m)) = {at_most(record.distance_bound, math.sqrt(2))}.",
        ),
        (
            "Estimate",
            f"The empty cells' probability is {mass} and the distance is {distance}: "
            f"{trials.how_measured(record.repeats, record.test_rows)}",
        ),
    ]
