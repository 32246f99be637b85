"""The missing mass: how much probability lies in the cells that a sample has not reached."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import number, whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import counted, quantity
from vicinal.experiments.display import plot, text_lines
from vicinal.experiments.magnitudes import at_most
from vicinal.experiments.nearest import trials
from vicinal.experiments.nearest.trials import Measured, Steps
from vicinal.render.text import Line
from vicinal.theory.bounds.nearest import checked_masses
from vicinal.theory.distributions.base import Seed, generator

if TYPE_CHECKING:
    from vicinal.render.charts import Chart


_MOST_CELLS = 10**7
_MOST_DRAWS = 10**9


@dataclass(frozen=True)
class MissingMass:
    """For each of `rows`: an estimate, and the textbook formulas for its mean and a bound on it."""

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
    sizes = trials.checked_steps("rows", 10 * len(masses) if rows is None else rows, 1)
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
def _lines(record: MissingMass) -> list[Line]:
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
        *trials.table("Rows", record.rows, columns),
        (
            "Textbook",
            "The exact mean is the sum of w (1 - w)^m over the masses w. It is at most r / (e m), "
            "whatever they are.",
        ),
    ]


@plot.register(MissingMass)
def _plot(record: MissingMass) -> "Chart":
    from vicinal.experiments.nearest import plotting
    from vicinal.render.charts import chart

    with chart() as figure:
        axes, rows = figure.subplots(), record.rows
        smooth = np.geomspace(float(rows[0]), float(rows[-1]), 200)
        bound = record.bound[0] * rows[0] / smooth
        axes.plot(smooth, bound, color=plotting.BOUND, label="Bound r / (em)")
        axes.plot(rows, record.exact, color=plotting.SHARP, label="Exact mean")
        plotting.draw_measured(axes, rows, record.measured, linestyle="", label="Measured")
        axes.set_title(f"The missing mass of r = {counted(record.cells, 'cell')}, {record.masses}")
        axes.set(ylabel="Mass of the cells that no row hit", ylim=(0, 1.15))
        plotting.shade_vacuous(axes, 1)
        plotting.log_steps(axes, "Rows m")
        figure.legend(loc="outside lower center", ncols=3)
    return figure
