"""A map that never lengthens a distance: coordinates on some axes, then the residual's length.

The axes are rounded to int16 and divided by a proven bound on their spectral norm, so they need
not be orthonormal, and the products are exact.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, aligned
from vicinal.kernels.compiler import inline, kernel
from vicinal.kernels.simd import add_word_products, convert, load, reinterpret, splat, store, total
from vicinal.search.sketches import SQUARED_LENGTH, STEP, WORD_LENGTH, Sketches, sketch_width

AXES_IN_PANEL = 16
_PANEL_WORDS = 2 * AXES_IN_PANEL
_ROWS_IN_CACHE = 64


class Projection(NamedTuple):
    panels: Array  # [panel, pair of columns, axis, column of the pair]
    shrink: float  # one over the bound on the norm
    width: int  # the axes, and the residual


def new_projection(axes: Floats) -> Projection:
    """Take axes as rows, one fewer than a multiple of AXES_IN_PANEL."""
    width, columns = len(axes) + 1, sketch_width(axes.shape[1])
    whole = np.zeros((width, columns))
    unit = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    whole[:-1, : axes.shape[1]] = np.rint(unit * WORD_LENGTH)
    # Sums of such integers are exact in float64, and no eigenvalue exceeds the largest row sum.
    norm = np.sqrt(np.abs(whole @ whole.T).sum(axis=1).max()) * (1 + 2.0**-40)
    return Projection(as_panels(whole), 1 / float(norm), width)


def as_panels(whole: Array) -> Array:
    """Lay out rows of whole numbers, a multiple of AXES_IN_PANEL of them, for `four_products`."""
    count, columns = whole.shape
    panels = aligned((count // AXES_IN_PANEL, columns // 2, AXES_IN_PANEL, 2), np.int16)
    panels[:] = whole.reshape(-1, AXES_IN_PANEL, columns // 2, 2).transpose(0, 2, 1, 3)
    return panels


@inline
def _step(sums: Any, axes: Any, codes: Array, at: int) -> Any:
    pair = total(reinterpret(load(codes, at, 2), np.int32))
    return add_word_products(sums, axes, reinterpret(splat(pair, AXES_IN_PANEL), np.int16))


@inline
def four_products(panels: Array, panel: int, codes: Array, first: int) -> Any:
    """A panel's products with four rows from `first` on. The last row stands in for later ones."""
    last, columns = len(codes) - 1, codes.shape[1]
    rows = (first, min(first + 1, last), min(first + 2, last), min(first + 3, last))
    a = b = c = d = splat(np.int32(0), AXES_IN_PANEL)
    for j in range(0, columns, 2):
        axes = load(panels, (panel * columns + j) * AXES_IN_PANEL, _PANEL_WORDS)
        a = _step(a, axes, codes, rows[0] * columns + j)
        b = _step(b, axes, codes, rows[1] * columns + j)
        c = _step(c, axes, codes, rows[2] * columns + j)
        d = _step(d, axes, codes, rows[3] * columns + j)
    return a, b, c, d


@inline
def _project_four(
    projection: Projection, panel: int, words: Sketches, first: int, out: Floats, column: int
) -> None:
    for slot, sums in enumerate(four_products(projection.panels, panel, words.codes, first)):
        row = min(first + slot, len(out) - 1)
        unit = words.measures[row, STEP] * projection.shrink
        store(out[row], column + panel * AXES_IN_PANEL, convert(sums, np.float64) * unit)


@kernel
def project(projection: Projection, words: Sketches, out: Floats, column: int) -> None:
    """Write each row's image to `out`, from `column` on. Its error is the words' error."""
    for start in range(0, len(out), _ROWS_IN_CACHE):
        stop = min(start + _ROWS_IN_CACHE, len(out))
        for panel in range(len(projection.panels)):
            for first in range(start, stop, 4):
                _project_four(projection, panel, words, first, out, column)
        for row in range(start, stop):
            squares = splat(0.0, 8)
            for j in range(column, column + projection.width, 8):
                squares = squares + load(out[row], j, 8) * load(out[row], j, 8)
            residual = max(0.0, words.measures[row, SQUARED_LENGTH] - total(squares))
            out[row, column + projection.width - 1] = np.sqrt(residual)
