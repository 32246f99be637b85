"""Telling a small variance from one that rounding alone would give.

A direction is judged by the columns that it mixes, not by the largest variance, so a column of
scale 1e-3 still counts beside one of 1e9.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats
from vicinal.learning.pca.centering import Moments, ShiftedRows

EPSILON = float(np.finfo(np.float64).eps)

_ARITHMETIC = 128 * EPSILON
# In steps of the rows' own type: a value is rounded once, but may have been computed in several.
_STORED_STEPS = 0.5
_COMPUTED_STEPS = 4
_PROBES = 4


def null_spreads(view: ShiftedRows, moments: Moments, directions: Floats) -> Floats:
    """The standard deviation along each row of `directions` up to which it counts as 0."""
    return mixed_spreads(_noise(view, moments), directions)


def exceed_rounding(
    view: ShiftedRows, moments: Moments, axes: Floats, spreads: Floats
) -> NDArray[np.bool_]:
    """Tell which principal axes, in descending order, vary by more than rounding."""
    noise = _noise(view, moments)
    real = spreads > mixed_spreads(noise, axes)
    # Codes are uncorrelated, so the rounding that fills one axis cannot explain a later one too.
    triangle: Any = np.linalg.qr((axes[~real] * np.sqrt(noise)).T, mode="r")
    real[~real] = spreads[~real] > np.abs(triangle.diagonal())
    return real


def _noise(view: ShiftedRows, moments: Moments) -> Floats:
    """The most variance that rounding gives each column."""
    n_rows, width = view.shape
    dtype = view.rows.dtype
    # float16 is a format for storage, and a few of its steps can be real variation.
    computed = _COMPUTED_STEPS if dtype.itemsize > 2 else _STORED_STEPS
    step = float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0
    means = moments.offset + view.shift / (1 if view.units is None else view.units)
    stored = np.where(moments.variances > 0, _STORED_STEPS * step * means, 0)
    noise = stored**2 + max(computed * step, _ARITHMETIC) ** 2 * moments.variances
    # The strongest direction of pure noise exceeds the average one by this factor.
    return (1 + np.sqrt(width / n_rows)) ** 2 * noise


def mixed_spreads(variances: Floats, directions: Floats) -> Floats:
    """The standard deviation along each direction, were the columns uncorrelated."""
    return np.sqrt(np.einsum("ij,ij,j->i", directions, directions, variances))


def rest_is_null(view: ShiftedRows, moments: Moments, components: Floats) -> bool:
    """Check in one pass, along random directions, that nothing varies outside the components."""
    spreads = np.sqrt(moments.variances)
    probes = np.random.default_rng(0).standard_normal((_PROBES, len(spreads)))
    probes /= np.where(spreads > 0, spreads, np.inf)
    slack = _ARITHMETIC * mixed_spreads(moments.variances, probes)
    for _ in range(2):
        probes -= probes @ components.T @ components
    squares = np.zeros(_PROBES)
    for block in view.centered_blocks(moments.offset, wide=False, shortest=1):
        squares += np.square(block @ probes.T).sum(axis=0)
    found = np.sqrt(squares / (view.shape[0] - 1))
    return bool((found <= slack + null_spreads(view, moments, probes)).all())
