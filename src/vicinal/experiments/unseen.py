"""The missing mass: how much probability lies in the cells that a sample has not reached."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.arrays import Floats
from vicinal.base.checks import number, whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.experiments import trials
from vicinal.experiments.trials import Counts, Measured, Steps
from vicinal.theory import nearest
from vicinal.theory.distributions.interface import Seed, generator

_MOST_CELLS = 10**7
_MOST_DRAWS = 10**9


@dataclass(frozen=True)
class MissingMass:
    """For each of `rows`: an estimate, and the textbook formulas for its mean and a bound on it."""

    cells: int
    masses: str
    repeats: int
    rows: Counts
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

    Returns
    -------
    MissingMass

    Examples
    --------
    >>> result = missing_mass(100, rows=[100])
    >>> result.exact.round(3), result.bound.round(3)
    (array([0.366]), array([0.368]))
    """
    masses, description = _masses(cells, number("skew", skew, most=10))
    sizes = trials.steps("rows", 10 * len(masses) if rows is None else rows, 1)
    repeats, rng = trials.checked_repeats(repeats), generator(seed)
    if (draws := repeats * len(sizes) * len(masses)) > _MOST_DRAWS:
        raise InputError(
            f"This would fill {draws:,} cells in all, and the limit is {_MOST_DRAWS:,}. "
            "Ask for fewer cells or repeats."
        )
    # The last cell is the rest of the space. Counts cost the same for any number of rows.
    chances = np.append(masses / max(1, masses.sum()), 0)
    missed = np.empty((repeats, len(sizes)))
    with task("Drawing rows", repeats) as advance:
        for repeat in range(repeats):
            empty = np.ones(len(masses), bool)
            for step, more in enumerate(np.diff(sizes, prepend=0)):
                empty &= rng.multinomial(more, chances)[:-1] == 0
                missed[repeat, step] = masses[empty].sum()
            advance(1)
    return MissingMass(
        cells=len(masses),
        masses=description,
        repeats=repeats,
        rows=sizes,
        measured=Measured.over(missed),
        exact=np.array([nearest.missing_mass(masses, n) for n in sizes]),
        bound=np.array([nearest.missing_mass_bound(len(masses), n) for n in sizes]),
    )


def _masses(cells: int | ArrayLike, skew: float) -> tuple[Floats, str]:
    if np.isscalar(cells):
        weights = np.arange(1.0, whole("cells", cells, most=_MOST_CELLS) + 1) ** -skew
        description = f"masses in proportion to 1/i^{skew:g}" if skew else "equal masses"
        return weights / weights.sum(), description
    masses = nearest.checked_masses(cells)
    if skew:
        raise InputError("Give either the cells' masses or a skew, not both.")
    if masses.sum() > 1 + 1e-6:
        raise InputError(f"The cells' masses sum to {masses.sum():g}. Scale them to at most 1.")
    return masses, "given masses"
