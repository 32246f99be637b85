"""The kernels of an inverted file: k-means sums, scores of centroids, and the choice of cells."""

from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Bytes2D,
    Floats,
    Floats2D,
    Integers,
    Singles,
    Singles2D,
)
from vicinal.kernels.library import inline, kernel
from vicinal.kernels.quantized import Coder, encode, enter_query, set_center
from vicinal.kernels.rows import INT16_LENGTH, Rows, prefetch_row, read_row
from vicinal.kernels.screen.sketches import (
    AXES_IN_PANEL,
    STEP,
    Int16Panels,
    Int16Sketches,
    four_products,
)
from vicinal.kernels.screen.tile import PANEL, QUERIES, Lanes, Tile, fill_sums, lane_limit, pack_row
from vicinal.kernels.simd import (
    bits,
    convert,
    count_bits,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    select,
    splat,
    store,
    without_lowest_bit,
)

_LARGEST_SUMMAND = 2.0**450  # from the center, in any column, so that no sum overflows
_ROWS_IN_CACHE = 64
FARTHEST = 2.0**40  # times the usual length. Its square still fits in float32.
# In codes. These lengths keep a 16-bit lane from wrapping around.
LONGEST_CENTROID, _LONGEST_ROW = 115, 230
_MOST_SHRINKINGS = 40


@kernel
def add_to_cell_sums(
    rows: Rows, cells: Integers, center: Floats, point: Floats, sums: Floats2D
) -> None:
    for row, cell in enumerate(cells):
        read_row(rows, row, point, 0)
        for j in range(0, len(center), 8):
            gaps = minimum(
                maximum(load(point, j, 8) - load(center, j, 8), -_LARGEST_SUMMAND), _LARGEST_SUMMAND
            )
            store(sums[cell], j, load(sums[cell], j, 8) + gaps)


class CentroidPanels(NamedTuple):
    codes: Int16Panels  # [panel, pair of columns, centroid, column of the pair]
    steps: Singles
    halves: Singles  # of the squared lengths
    unit: float


@inline
def _store_scores(
    panels: CentroidPanels,
    panel: int,
    sketches: Int16Sketches,
    row: int,
    products: Any,
    out: Singles2D,
) -> None:
    at = panel * AXES_IN_PANEL
    step = np.float32(min(sketches.measures[row, STEP] / panels.unit, FARTHEST / INT16_LENGTH))
    gains = convert(products, np.float32) * load(panels.steps, at, AXES_IN_PANEL) * step
    store(out, row * out.shape[1] + at, load(panels.halves, at, AXES_IN_PANEL) - gains)


@kernel
def fill_int16_scores(panels: CentroidPanels, sketches: Int16Sketches, out: Singles2D) -> None:
    last = len(out) - 1
    for start in range(0, len(out), _ROWS_IN_CACHE):
        for panel in range(len(panels.codes)):
            for first in range(start, min(start + _ROWS_IN_CACHE, len(out)), 4):
                products = four_products(panels.codes, panel, sketches.codes, first)
                for slot in range(4):
                    _store_scores(
                        panels, panel, sketches, min(first + slot, last), products[slot], out
                    )


@kernel
def pack_centroids(
    points: Floats2D, origin: Floats, scale: float, tile: Tile, panels: Lanes
) -> None:
    for i in range(len(points)):
        at = (i & -PANEL) * (1 + tile.groups) + i % PANEL
        pack_row(points[i], origin, scale, False, tile.codes, tile.groups, panels, at)


@kernel
def fill_int8_scores(
    rows: Rows,
    ids: Integers,
    center: Floats,
    scale: float,
    panels: Lanes,
    extras: Singles,
    coder: Coder,
    out: Singles2D,
) -> None:
    tile = coder.tile
    set_center(coder, center)
    for first in range(0, len(ids), QUERIES):
        used = min(QUERIES, len(ids) - first)
        for slot in range(used):
            prefetch_row(rows, ids[min(first + slot + QUERIES, len(ids) - 1)])
            for shrinking in range(_MOST_SHRINKINGS):  # A far row is drawn in toward the center.
                encode(coder, rows, ids[first + slot], scale * 0.7**shrinking)
                if enter_query(coder, slot) <= _LONGEST_ROW**2:
                    break
        fill_sums(tile, panels, 0, tile.sums.shape[1] - PANEL, False)
        for slot in range(used):
            for j in range(0, len(extras), 16):
                halves = convert(load(tile.sums[slot], j, 16), np.int32) - lane_limit(0.0)
                store(out[first + slot], j, convert(halves, np.float32) + load(extras, j, 16))


@inline
def _threshold(scores: Singles, count: int) -> Any:
    """A value that the `count` least scores reach, and no others but those that tie with them."""
    lows, highs = splat(np.float32(np.inf), 16), splat(np.float32(-np.inf), 16)
    for start in range(0, len(scores), 16):
        values = load(scores, start, 16)
        lows = minimum(lows, values)
        highs = maximum(highs, select(values < np.inf, values, highs))
    low, high = np.nextafter(-largest(lows * -1), np.float32(-np.inf)), largest(highs)
    if count <= 16:
        high = min(high, largest(lows))
    while True:
        middle, within = np.float32((np.float64(low) + high) / 2), 0
        if not low < middle < high:
            return high
        for start in range(0, len(scores), 16):
            within += count_bits(bits(load(scores, start, 16) <= middle))
        if within == count:
            return middle
        low, high = (middle, high) if within < count else (low, middle)


@kernel
def mark_nearest(scores: Singles2D, sizes: Integers, probes: int, k: int, marks: Bytes2D) -> None:
    for query in range(len(marks)):
        most, rows = _threshold(scores[query], probes), 0
        for byte in range(marks.shape[1]):
            mask = marks[query, byte] = bits(load(scores[query], 8 * byte, 8) <= most)
            while mask:
                rows += sizes[8 * byte + lowest_bit(mask)]
                mask = without_lowest_bit(mask)
        for byte in range(marks.shape[1] if rows < k else 0):
            marks[query, byte] = 255


@kernel
def transpose_marks(marks: Bytes2D, members: Integers, masks: Bytes2D) -> None:
    for i, member in enumerate(members):
        for byte in range(marks.shape[1]):
            mask = np.int64(marks[member, byte])
            while mask:
                masks[8 * byte + lowest_bit(mask), i >> 3] |= 1 << (i & 7)
                mask = without_lowest_bit(mask)
