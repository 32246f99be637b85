"""Principal axes of rows in memory or in a memory map, by the quickest route that is accurate.

- "covariance", for tall data, and "gram", for wide, take the eigenvectors of a small square matrix.
- "randomized" iterates, for a few axes of data that is large both ways. It is approximate: it
  stops once each variance is proven to lie within 0.1% of a true one.
- "svd" squares nothing. It takes over from any other route that lost a variance to rounding.
"""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.learning.pca import krylov, routes
from vicinal.learning.pca.centering import OutOfRange, ShiftedRows, shifted
from vicinal.learning.pca.routes import CountOrShare, Eigenpairs

SOLVERS = ("auto", "covariance", "gram", "svd", "randomized")
TOLERANCE = 1e-3
MOST_EXACT_SIDE = 20_000

_EQUAL_LOADINGS = 1e-4
_FIRST_GUESS = 32
# Costs in multiplications. An exact answer is always worth the first, a second or two.
_AFFORDABLE = 2e11
_EIGENVALUES_PER_CUBE = 8
_USUAL_PASSES = 12


class Decomposition(NamedTuple):
    """The leading principal axes of (rows - mean) / scales, as orthonormal rows.

    A spread is a standard deviation (ddof=1), which stays in range where a variance overflows or
    vanishes. It is exactly 0 where rounding alone could explain it. `rest_spread` is that of all
    the axes left out, and `solver` is the route taken.
    """

    mean: Floats
    scales: Floats
    components: Floats
    spreads: Floats
    rest_spread: float
    total_spread: float
    solver: str

    @property
    def variances(self) -> Floats:
        with np.errstate(over="ignore", under="ignore"):
            return self.spreads**2

    @property
    def shares(self) -> Floats:
        """Each axis's share of the total variance."""
        return (self.spreads / (self.total_spread or 1)) ** 2

    def leading(self, count: int) -> "Decomposition":
        return self._replace(
            components=self.components[:count].copy(),
            spreads=self.spreads[:count],
            rest_spread=float(np.hypot.reduce(self.spreads[count:], initial=self.rest_spread)),
        )


def decompose(
    rows: Any,
    wanted: CountOrShare,
    *,
    standardize: bool = False,
    solver: str = "auto",
    tolerance: float = TOLERANCE,
    seed: int = 0,
) -> Decomposition:
    """Find the directions along which the rows vary most.

    `rows` is an array or a sparse matrix of any real type. It is read in blocks, so a memory map is
    never copied whole. `standardize` first divides each column by its standard deviation. `solver`
    is the route to try first, and the randomized one stops at the relative error `tolerance`. Each
    axis has its largest loading positive, or the first of several equal ones.

    >>> axes = decompose(np.array([[0, 0], [3, 4], [6, 8]]), 2)
    >>> axes.components[0].round(6), axes.variances.round(6)
    (array([0.6, 0.8]), array([25.,  0.]))
    """
    view = shifted(rows)
    wanted = _checked(wanted, view.shape)
    if solver not in SOLVERS:
        raise InputError(f"There is no solver {solver!r}. Choose from {', '.join(SOLVERS)}.")
    # Overflow and NaN are looked for in the sums, which spares a pass over the rows.
    with task("Finding the principal axes"), np.errstate(all="ignore"):
        if standardize:
            view = view.standardized()
        elif not routes.is_small(view):
            view = view.unshifted_if_near_zero()
        try:
            found = _solve(view, wanted, solver, tolerance, seed)
        except OutOfRange:
            view = view.rescaled()
            found = _solve(view, wanted, solver, tolerance, seed)
    units = np.ones(view.shape[1]) if view.units is None else view.units
    unit = 1.0 if standardize else float(units[0])
    return Decomposition(
        mean=view.shift + found.moments.offset * units,
        scales=units / unit,
        components=_signed(_completed(found.components, len(found.variances))),
        spreads=np.sqrt(found.variances) * unit,
        rest_spread=float(np.sqrt(found.rest)) * unit,
        total_spread=float(np.sqrt(found.moments.variances.sum())) * unit,
        solver=found.solver,
    )


def _checked(wanted: Any, shape: tuple[int, int]) -> CountOrShare:
    if isinstance(wanted, Integral) and 0 <= int(wanted) <= min(shape):
        return int(wanted)
    if isinstance(wanted, float | np.floating) and 0 < wanted < 1:
        return float(wanted)
    raise InputError(
        f"Cannot keep {wanted} components of {shape[0]:,} rows and {shape[1]:,} columns. "
        f"Give a whole number up to {min(shape):,}, or a share of the variance such as 0.95."
    )


def _solve(
    view: ShiftedRows, wanted: CountOrShare, solver: str, tolerance: float, seed: int
) -> Eigenpairs:
    count = wanted if isinstance(wanted, int) else _FIRST_GUESS
    while _should_iterate(view, count, solver):
        found = routes.by_krylov(view, count, tolerance, seed)
        if found is None:
            solver = "svd"
            break
        variances, total = found.variances, float(found.moments.variances.sum())
        if isinstance(wanted, int) or variances.sum() > wanted * total or not found.rest:
            count = routes.count_for(wanted, variances, total)
            rest = found.rest + float(variances[count:].sum())
            kept = found.components[:count]
            return found._replace(variances=variances[:count], components=kept, rest=rest)
        # No later axis has more variance than the last one found.
        count = max(2 * count, count + int((wanted * total - variances.sum()) / variances[-1]))
    return _solve_exactly(view, wanted, solver)


def _solve_exactly(view: ShiftedRows, wanted: CountOrShare, solver: str) -> Eigenpairs:
    n_rows, width = view.shape
    if min(view.shape) > MOST_EXACT_SIDE:
        raise InputError(
            f"These components of {n_rows:,} rows and {width:,} columns need an exact solver, "
            f"whose limit is {MOST_EXACT_SIDE:,} for the smaller number. Ask for fewer components "
            "with the default solver, and standardize columns of very different scales."
        )
    if solver == "svd":
        return routes.by_svd(view, wanted)
    named_side = {"covariance": width, "gram": n_rows}.get(solver, np.inf)
    wide = solver == "gram" if named_side <= MOST_EXACT_SIDE else width > n_rows
    found = routes.by_gram(view, wanted) if wide else routes.by_covariance(view, wanted)
    return found or routes.by_svd(view, wanted)


def _should_iterate(view: ShiftedRows, count: int, solver: str) -> bool:
    """Whether to try the randomized route, by a count of each route's multiplications."""
    short, long = sorted(view.shape)
    if solver not in ("auto", "randomized") or not krylov.has_room(short, count):
        return False
    exact = short**2 * (long + _EIGENVALUES_PER_CUBE * short)
    block = krylov.block_size(count)
    one_pass = view.stored_cells * (4 * block + routes.READING_A_CELL) + 200 * short * block**2
    cheaper = exact > max(_AFFORDABLE, 2 * _USUAL_PASSES * one_pass)
    return solver == "randomized" or cheaper or short > MOST_EXACT_SIDE


def _completed(components: Floats, count: int) -> Floats:
    """Add null directions. Any will do that are orthogonal to the others."""
    if len(components) == count:
        return components
    shape = (components.shape[1], count - len(components))
    added = krylov.orthogonal_to(components.T, np.random.default_rng(0).standard_normal(shape))
    return np.vstack([components, added.T])


def _signed(components: Floats) -> Floats:
    """Loadings that differ by rounding count as equal, so that rounding cannot flip a sign."""
    sizes = np.abs(components)
    leading = (sizes >= (1 - _EQUAL_LOADINGS) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    signs = np.sign(components[np.arange(len(components)), leading])
    return np.multiply(components, signs[:, None], order="C")
