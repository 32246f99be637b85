"""Full-length integer copies of long rows, and the two bounds that come from them.

A sketch is a row less the data's center, in int16 or int8 codes. It has three measures: its own
step, the squared length of the codes times the step, and a bound on its distance from the row.
A row of bytes needs none. Less a center of whole numbers, it is its own sketch, with no error.

Projection never lengthens a distance: it gives coordinates on some axes, then the residual's
length. The axes are rounded to int16 and divided by a proven bound on their spectral norm, so they
need not be orthonormal, and the products are exact.

Refinement bounds a distance from both sides. Upper bounds shrink a query's search radius without a
look at the rows. Rows wait with their lower bounds, and are measured only if still in range.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    CACHE_LINE,
    Array,
    Floats,
    Floats2D,
    Integers,
    Integers2D,
    aligned,
    integers,
    round_up,
)
from vicinal.kernels import simd
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.rows import (
    INT16_LENGTH,
    ZERO_ROW_KEY,
    Rows,
    factor_of,
    prefetch_bytes,
    some_values,
    widened,
)
from vicinal.kernels.screen import tile as tiles
from vicinal.kernels.sorting import Pairs

STEP, SQUARED_LENGTH, ERROR = range(3)
_FLOAT_ERROR = 2.0**-20  # times a row's length, covers the float64 arithmetic done on its sketch
_SHORTEST, _LONGEST = 2.0**-450, 2.0**450
AXES_IN_PANEL = 16
_PANEL_WORDS = 2 * AXES_IN_PANEL
_ROWS_IN_CACHE = 64


class Sketches(NamedTuple):
    codes: Annotated[Array, 2]
    measures: Floats2D


Int8Sketches = Annotated[Sketches, np.int8]
Int16Sketches = Annotated[Sketches, np.int16]
Int16Panels = Annotated[Array, np.int16, 4]


def sketch_width(width: int) -> int:
    return round_up(width, 16)


def new_sketches(count: int, width: int, dtype: type) -> Sketches:
    return Sketches(aligned((count, sketch_width(width)), dtype), np.empty((count, 3)))


NO_INT16, NO_INT8 = new_sketches(0, 0, np.int16), new_sketches(0, 0, np.int8)


def new_row_sketches(rows: Rows) -> Sketches:
    """Allocate zeros, since sketches may be saved, and only one of equal rows is written."""
    if rows.itemsize == 1:
        return NO_INT8
    codes = aligned((rows.size, sketch_width(rows.width)), np.int8, zeros=True)
    return Sketches(codes, np.zeros((rows.size, 3)))


def _record(measures: Floats, step: float, squares: float, error: float) -> None:
    measures[STEP], measures[SQUARED_LENGTH], measures[ERROR] = step, squares * step * step, error


def _round_to_int16(point: Floats, center: Floats, scale: float, out: Array) -> float:
    squares = simd.splat(0.0, 16)
    for j in range(0, len(center), 16):
        nearest = simd.rounded((simd.load(point, j, 16) - simd.load(center, j, 16)) * scale)
        squares = simd.add_product(squares, nearest, nearest)  # of whole numbers, so it is exact
        simd.store(out, j, simd.convert(simd.convert(nearest, np.int32), np.int16))
    return simd.total(squares)


@kernel
def sketch_rows(
    rows: Rows,
    ids: Integers,
    center: Floats,
    point: Floats,
    int16s: Int16Sketches,
    int8s: Int8Sketches,
    positions: Integers,
) -> None:
    """Write row ids[i] to int16s[i], if there are any, and to int8s[positions[i]], likewise."""
    for i in range(len(ids)):
        squares = peaks = simd.splat(0.0, 16)
        row, ahead = ids[i], ids[min(i + 2, len(ids) - 1)] * rows.width
        for j in range(0, len(center), 16):
            simd.prefetch(rows.data, (ahead + j) * rows.itemsize)
            values = some_values(rows, row, j, simd.splat(0.0, 16)) * factor_of(rows, row)
            simd.store(point, j, values)
            gaps = values - simd.load(center, j, 16)
            squares, peaks = squares + gaps * gaps, simd.maximum(peaks, simd.absolute(gaps))
        # A row too long to sketch, or one with no direction, rules nothing out.
        length = peak = _LONGEST
        source, error = center, np.inf
        if simd.total(squares) < _LONGEST * _LONGEST and factor_of(rows, row) != 0:
            length = max(np.sqrt(simd.total(squares)), _SHORTEST)
            source, error, peak = point, length * _FLOAT_ERROR, max(simd.largest(peaks), _SHORTEST)
        if len(int16s.codes):
            step = length / INT16_LENGTH
            squared = _round_to_int16(source, center, 1 / step, int16s.codes[i])
            _record(int16s.measures[i], step, squared, error + step * np.sqrt(rows.width) / 2)
        if len(positions):
            step, out = peak / 127, int8s.codes[positions[i]]
            rounding, _, summed = tiles.round_to_bytes(source, center, 1 / step, 127, False, out)
            _record(int8s.measures[positions[i]], step, float(summed), error + step * rounding)


def int16_sketches(rows: Rows, ids: Integers, center: Floats) -> Sketches:
    int16s = new_sketches(len(ids), rows.width, np.int16)
    sketch_rows(rows, ids, center, np.empty(len(center)), int16s, NO_INT8, ids[:0])
    return int16s


class Projection(NamedTuple):
    panels: Int16Panels  # [panel, pair of columns, axis, column of the pair]
    shrink: float  # one over the bound on the norm
    width: int  # the axes, and the residual


def new_projection(axes: Floats) -> Projection:
    """Take axes as rows, one fewer than a multiple of AXES_IN_PANEL."""
    width, columns = len(axes) + 1, sketch_width(axes.shape[1])
    whole = np.zeros((width, columns))
    unit = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    whole[:-1, : axes.shape[1]] = np.rint(unit * INT16_LENGTH)
    # Sums of such integers are exact in float64, and no eigenvalue exceeds the largest row sum.
    norm = np.sqrt(np.abs(whole @ whole.T).sum(axis=1).max()) * (1 + 2.0**-40)
    return Projection(as_panels(whole), 1 / float(norm), width)


def as_panels(whole: Array) -> Array:
    """Lay out rows of whole numbers, a multiple of AXES_IN_PANEL of them, for `four_products`."""
    count, columns = whole.shape
    panels = aligned((count // AXES_IN_PANEL, columns // 2, AXES_IN_PANEL, 2), np.int16)
    panels[:] = whole.reshape(-1, AXES_IN_PANEL, columns // 2, 2).transpose(0, 2, 1, 3)
    return panels


def _step(sums: Any, axes: Any, codes: Array, at: int) -> Any:
    pair = simd.total(simd.reinterpret(simd.load(codes, at, 2), np.int32))
    pairs = simd.reinterpret(simd.splat(pair, AXES_IN_PANEL), np.int16)
    return simd.add_word_products(sums, axes, pairs)


def four_products(panels: Int16Panels, panel: int, codes: Array, first: int) -> Any:
    """A panel's products with four rows from `first` on. The last row stands in for later ones."""
    last, columns = len(codes) - 1, codes.shape[1]
    rows = (first, min(first + 1, last), min(first + 2, last), min(first + 3, last))
    # Two sets of sums take turns, so that no product waits for the one before it.
    a = b = c = d = e = f = g = h = simd.splat(np.int32(0), AXES_IN_PANEL)
    for j in range(0, columns, 2):
        axes = simd.load(panels, (panel * columns + j) * AXES_IN_PANEL, _PANEL_WORDS)
        a, e = e, _step(a, axes, codes, rows[0] * columns + j)
        b, f = f, _step(b, axes, codes, rows[1] * columns + j)
        c, g = g, _step(c, axes, codes, rows[2] * columns + j)
        d, h = h, _step(d, axes, codes, rows[3] * columns + j)
    return a + e, b + f, c + g, d + h


@kernel
def project(projection: Projection, int16s: Int16Sketches, out: Floats2D, column: int) -> None:
    """Write each row's image to `out`, from `column` on. Its error is that of the sketch."""
    for start in range(0, len(out), _ROWS_IN_CACHE):
        stop = min(start + _ROWS_IN_CACHE, len(out))
        for panel in range(len(projection.panels)):
            for first in range(start, stop, 4):
                products = four_products(projection.panels, panel, int16s.codes[: len(out)], first)
                for slot, sums in enumerate(products):
                    row, at = min(first + slot, len(out) - 1), column + panel * AXES_IN_PANEL
                    unit = int16s.measures[row, STEP] * projection.shrink
                    simd.store(out[row], at, simd.convert(sums, np.float64) * unit)
        for row in range(start, stop):
            squares = simd.splat(0.0, 8)
            for j in range(column, column + projection.width, 8):
                squares = squares + simd.load(out[row], j, 8) * simd.load(out[row], j, 8)
            residual = max(0.0, int16s.measures[row, SQUARED_LENGTH] - simd.total(squares))
            out[row, column + projection.width - 1] = np.sqrt(residual)


NO_PROJECTION = Projection(np.empty((0, 0, 0, 0), np.int16), 0.0, 0)


class Coordinates(NamedTuple):
    """How a screen sees a row: by its own values, or by its images under both projections."""

    center: Floats = np.empty(0)  # of the sketches, if there are any
    mixed: Projection = NO_PROJECTION  # for the codes
    leading: Projection = NO_PROJECTION  # for the tree and its boxes
    unit: float = 1.0  # the tree's pivots are for the leading coordinates times this


def projected_width(coordinates: Coordinates) -> int:
    return coordinates.mixed.width + coordinates.leading.width


@kernel
def locate(coordinates: Coordinates, int16s: Int16Sketches, out: Floats2D, errors: Floats) -> None:
    """Write both images of each row, and how far each may be from the true one."""
    project(coordinates.mixed, int16s, out, 0)
    project(coordinates.leading, int16s, out, coordinates.mixed.width)
    for row in range(len(out)):
        errors[row] = int16s.measures[row, ERROR]


class Refiner(NamedTuple):
    queries: Int16Sketches
    whole_center: Floats  # for rows of bytes. It is 0 if they have factors.
    center_codes: Annotated[Array, np.int16]  # the same
    ceilings: Floats2D  # for each query, a heap of the k least upper bounds
    ceiling_ids: Integers2D
    waiting: Integers2D  # for each query, the rows that its search radius has not ruled out
    floors: Floats2D  # their lower bounds
    counts: Integers


def new_refiner(queries: int, rows: Rows, center: Floats, k: int) -> Refiner:
    """Allocate the refinement's memory for some queries. k is 0 in a search by radius."""
    whole, heaps, lists = aligned(center.shape, np.int16), (queries, k), (queries, 4 * k + 128)
    whole[:] = np.rint(center) if rows.itemsize == 1 and not len(rows.factors) else 0
    int16s, ceilings = new_sketches(queries, rows.width, np.int16), np.empty(heaps)
    waiting = integers(*lists), np.empty(lists), integers(queries)
    return Refiner(int16s, whole.astype(np.float64), whole, ceilings, integers(*heaps), *waiting)


def _squared_distance_to_bytes(rows: Rows, row: int, refiner: Refiner, query: int) -> float:
    """Summing the row's squares is quicker than fetching a stored sum, and they fit in int32."""
    codes, center, first = refiner.queries.codes[query], refiner.center_codes, row * rows.width
    sums = squares = simd.splat(np.int32(0), 16)
    for j in range(0, rows.width & -32, 32):
        raw = simd.load(rows.data, first + j, 32)
        values = widened(rows, raw, np.int16) - simd.load(center, j, 32)
        sums = simd.add_word_products(sums, values, simd.load(codes, j, 32))
        squares = simd.add_word_products(squares, values, values)
    product, squared, zeros = simd.total(sums), simd.total(squares), simd.splat(np.int32(0), 8)
    for j in range(rows.width & -32, rows.width, 16):
        raw = simd.load_some(rows.data, first + j, rows.width - j, simd.splat(np.uint8(0), 16))
        last = widened(rows, raw, np.int16) - simd.load(center, j, 16)
        product += simd.total(simd.add_word_products(zeros, last, simd.load(codes, j, 16)))
        squared += simd.total(simd.add_word_products(zeros, last, last))
    factor, other = factor_of(rows, row), refiner.queries.measures[query]
    own = factor * (factor * squared - 2 * other[STEP] * product)
    return own + other[SQUARED_LENGTH] if factor else ZERO_ROW_KEY


def _squared_distance(rows: Sketches, position: int, queries: Sketches, query: int) -> float:
    width = rows.codes.shape[1]
    sums, last = simd.splat(np.int32(0), 16), simd.splat(np.int32(0), 8)
    for j in range(0, width - 16, 32):
        row = simd.convert(simd.load(rows.codes[position], j, 32), np.int16)
        sums = simd.add_word_products(sums, row, simd.load(queries.codes[query], j, 32))
    for j in range(width & -32, width, 16):
        row = simd.convert(simd.load(rows.codes[position], j, 16), np.int16)
        last = simd.add_word_products(last, row, simd.load(queries.codes[query], j, 16))
    one, other = rows.measures[position], queries.measures[query]
    product = (simd.total(sums) + simd.total(last)) * one[STEP] * other[STEP]
    return one[SQUARED_LENGTH] + other[SQUARED_LENGTH] - 2 * product


def prefetch_sketch(sketches: Sketches, rows: Rows, order: Integers, position: int) -> None:
    width = sketches.codes.shape[1]
    if width:
        simd.prefetch(sketches.measures, 3 * position)
        prefetch_bytes(sketches.codes, position * width, min(width, 16 * CACHE_LINE))
    else:
        first = order[position] * rows.width
        prefetch_bytes(rows.data, first, min(rows.width, 16 * CACHE_LINE))
        simd.prefetch(rows.data, first + rows.width - 1)


@subroutine
def measure_hits(
    sketches: Sketches, rows: Rows, order: Integers, refiner: Refiner, hits: Pairs, count: int
) -> None:
    """Set each hit's key to the distance between the sketches. The hits' ids are positions."""
    for at in range(count):
        position, query = hits.ids[at], hits.owners[at]
        if len(sketches.codes):
            squared = _squared_distance(sketches, position, refiner.queries, query)
        else:
            squared = _squared_distance_to_bytes(rows, order[position], refiner, query)
        hits.keys[at] = np.sqrt(max(0.0, squared))


def hit_error(rows: Sketches, refiner: Refiner, hits: Pairs, at: int) -> float:
    """How far a measured hit's key can be from the true distance."""
    own = rows.measures[hits.ids[at], ERROR] if len(rows.codes) else hits.keys[at] * _FLOAT_ERROR
    return own + refiner.queries.measures[hits.owners[at], ERROR]
