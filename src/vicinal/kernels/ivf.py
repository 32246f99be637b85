"""The kernels of an inverted file: k-means sums, scores of centroids, and the choice of cells."""

from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Bytes2D, Floats, Floats2D, Integers, Singles, Singles2D
from vicinal.kernels import simd
from vicinal.kernels.library import kernel
from vicinal.kernels.quantized import Coder, encode, enter_query, set_center
from vicinal.kernels.rows import INT16_LENGTH, Rows, prefetch_row, read_row
from vicinal.kernels.screen import tile as tiles
from vicinal.kernels.screen.sketches import (
    AXES_IN_PANEL,
    STEP,
    Int16Panels,
    Int16Sketches,
    four_products,
)
from vicinal.kernels.screen.tile import PANEL, QUERIES, Lanes, Tile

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
            gaps = simd.load(point, j, 8) - simd.load(center, j, 8)
            gaps = simd.minimum(simd.maximum(gaps, -_LARGEST_SUMMAND), _LARGEST_SUMMAND)
            simd.store(sums[cell], j, simd.load(sums[cell], j, 8) + gaps)


class CentroidPanels(NamedTuple):
    codes: Int16Panels  # [panel, pair of columns, centroid, column of the pair]
    steps: Singles
    halves: Singles  # of the squared lengths
    unit: float


@kernel
def fill_int16_scores(panels: CentroidPanels, sketches: Int16Sketches, out: Singles2D) -> None:
    for start in range(0, len(out), _ROWS_IN_CACHE):
        for panel in range(len(panels.codes)):
            steps = simd.load(panels.steps, panel * AXES_IN_PANEL, AXES_IN_PANEL)
            halves = simd.load(panels.halves, panel * AXES_IN_PANEL, AXES_IN_PANEL)
            for first in range(start, min(start + _ROWS_IN_CACHE, len(out)), 4):
                products = four_products(panels.codes, panel, sketches.codes, first)
                for slot in range(4):
                    row = min(first + slot, len(out) - 1)
                    step = min(sketches.measures[row, STEP] / panels.unit, FARTHEST / INT16_LENGTH)
                    gains = simd.convert(products[slot], np.float32) * steps * np.float32(step)
                    simd.store(out[row], panel * AXES_IN_PANEL, halves - gains)


@kernel
def pack_centroids(
    points: Floats2D, origin: Floats, scale: float, tile: Tile, panels: Lanes
) -> None:
    for i in range(len(points)):
        tiles.pack_row(tile, points[i], origin, scale, False, panels, tiles.term_place(tile, i))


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
        tiles.fill_sums(tile, panels, 0, tile.sums.shape[1] - PANEL, False)
        for slot in range(used):
            for j in range(0, len(extras), 16):
                sums = simd.load(tile.sums[slot], j, 16)
                halves = simd.convert(sums, np.int32) - tiles.lane_limit(0.0)
                scores = simd.convert(halves, np.float32) + simd.load(extras, j, 16)
                simd.store(out[first + slot], j, scores)


def _threshold(scores: Singles, count: int) -> Any:
    """A value that the `count` least scores reach, and no others but those that tie with them."""
    lows, highs = simd.splat(np.float32(np.inf), 16), simd.splat(np.float32(-np.inf), 16)
    for start in range(0, len(scores), 16):
        values = simd.load(scores, start, 16)
        lows = simd.minimum(lows, values)
        highs = simd.maximum(highs, simd.select(values < np.inf, values, highs))
    low, high = np.nextafter(-simd.largest(lows * -1), np.float32(-np.inf)), simd.largest(highs)
    if count <= 16:
        high = min(high, simd.largest(lows))
    while True:
        middle, within = np.float32((np.float64(low) + high) / 2), 0
        if not low < middle < high:
            return high
        for start in range(0, len(scores), 16):
            within += simd.count_bits(simd.bits(simd.load(scores, start, 16) <= middle))
        if within == count:
            return middle
        low, high = (middle, high) if within < count else (low, middle)


@kernel
def mark_nearest(scores: Singles2D, sizes: Integers, probes: int, k: int, marks: Bytes2D) -> None:
    for query in range(len(marks)):
        most, rows = _threshold(scores[query], probes), 0
        for byte in range(marks.shape[1]):
            mask = marks[query, byte] = simd.bits(simd.load(scores[query], 8 * byte, 8) <= most)
            for bit in simd.set_bits(mask):
                rows += sizes[8 * byte + bit]
        if rows < k:
            marks[query] = 255


@kernel
def transpose_marks(marks: Bytes2D, members: Integers, masks: Bytes2D) -> None:
    for i, member in enumerate(members):
        for byte in range(marks.shape[1]):
            for bit in simd.set_bits(marks[member, byte]):
                masks[8 * byte + bit, i >> 3] |= 1 << (i & 7)
