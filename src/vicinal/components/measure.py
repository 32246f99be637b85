"""The principal components of a data set, as a plain record."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.wording import counted
from vicinal.components.read import Measurements
from vicinal.learning.pca.centering import ALL, project
from vicinal.learning.pca.routes import CountOrShare, count_for
from vicinal.learning.pca.solvers import Decomposition, decompose

USUAL_SHARE = 0.95
MOST_BY_DEFAULT = 200

# Up to this many, all components cost little more than a few, and complete the variance curve.
_ALL_IF_FEWER = 1000


@dataclass(frozen=True)
class Components:
    """`found` has at least 2 axes, for the map, and often more than the `kept` ones."""

    data: Measurements
    found: Decomposition
    kept: int
    standardized: bool

    @property
    def rows(self) -> Integers:
        """The numbers of the rows that were decomposed."""
        usable = self.data.usable
        return np.arange(len(self.data.values)) if usable is None else np.flatnonzero(usable)

    @property
    def cumulative_shares(self) -> Floats:
        return np.minimum(np.cumsum(self.found.shares), 1)

    def codes(self, count: int, rows: Any = ALL) -> Floats:
        """Coordinates on the first axes: 0 along a null one, and NaN for a row with no numbers."""
        found = self.found
        axes = found.components[:count] * (found.spreads[:count, None] > 0) / found.scales
        codes = project(self.data.values[rows], found.mean, axes)
        if self.data.usable is not None:
            codes[~self.data.usable[rows]] = np.nan
        return codes

    def rebuilt(self, count: int, rows: Any) -> Floats:
        """The rows as their first codes describe them."""
        found = self.found
        return self.codes(count, rows) @ found.components[:count] * found.scales + found.mean


def find_components(
    data: Measurements, wanted: CountOrShare | None, standardize: bool | None
) -> Components:
    """`wanted` is a count, or a share of the variance, which is 1.0 for all components."""
    rows = data.values if data.usable is None else data.values[data.usable]
    name, most = data.origin.name, min(rows.shape)
    size = f"{name} has {counted(len(rows), 'row')} of {counted(rows.shape[1], 'number')}"
    if most < 2:
        raise InputError(f"{size}. Principal components need at least 2 rows of 2 numbers.")
    if isinstance(wanted, int) and wanted > most:
        raise InputError(
            f"{size}, so it has {most:,} components, not {wanted:,}. Ask for at most {most:,}, or "
            "for a share of the variance such as 95%."
        )
    if isinstance(wanted, float) and wanted == 1:
        wanted = most
    # A table's columns seldom share a unit, and the largest unit would decide the axes.
    standardize = data.is_table if standardize is None else standardize
    sought = most if most <= _ALL_IF_FEWER else wanted or MOST_BY_DEFAULT
    found = decompose(rows, sought, standardize=standardize)
    if not found.total_spread:
        raise InputError(f"All rows of {name} are the same. Give rows that differ.")
    if len(found.spreads) < 2:
        found = decompose(rows, 2, standardize=standardize)
    kept = count_for(wanted or USUAL_SHARE, found.shares, 1.0)
    kept = kept if wanted else max(2, min(kept, MOST_BY_DEFAULT))
    return Components(data, found, kept, standardize)
