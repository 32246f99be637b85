"""A binary partition of the rows into leaves, each with a box and its rows as panels of int8 codes.

A node splits at the mean of the column that varies most in a sample. The mean falls between
clusters and peels off outliers. Each split keeps the rows' order and keeps equal rows together, so
a large set of duplicates ends as one leaf, in index order. The partition never affects an answer.

Each leaf has its own center and scale, so its resolution follows its own rows.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Floats2D, Integers, Mask, aligned, integers, round_up
from vicinal.base.threads import run, spans
from vicinal.kernels import simd
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.rows import (
    Rows,
    factor_of,
    one_value,
    plain_rows,
    prefetch_row,
    read_row,
    rows_equal,
)
from vicinal.kernels.screen import tile as tiles
from vicinal.kernels.screen.tile import GROUP, LANE, LANE_VALUES, LIMIT, PANEL, Lanes, Tile

_DEPTH_OF_HALVING = 64  # from here on nodes are cut in half, which bounds the depth on any data
_GRID_SAMPLE = 16
# A leaf's scale decides only how many rows pass. These two keep most codes from being clipped,
# and most sums from wrapping around.
_TYPICAL_CODE = LIMIT / 1.9
_TYPICAL_SUM = 0.38 * LANE_VALUES


class Tree(NamedTuple):
    """Node 0 is the root, and children come after their parent."""

    order: Integers  # the row at each position
    starts: Integers  # a node holds the positions starts[node]:stops[node]
    stops: Integers
    children: Integers  # the left child, which the right one follows; 0 for a leaf
    columns: Integers  # a point goes left if its value in this column is below the pivot
    pivots: Floats
    uniform: Mask  # true for a leaf known to hold duplicates of one row
    depth: int
    leaf_size: int  # no other leaf is larger


def _guide_value(guides: Rows, row: int, column: int) -> float:
    return one_value(guides, row * guides.width + column) * factor_of(guides, row)


@subroutine
def _choose_split(guides: Rows, ids: Integers, scratch: Floats2D) -> tuple[int, float]:
    """A column and a pivot, or column -1 if the sample does not vary."""
    stride, count = scratch.shape[1], min(64, max(len(ids) // 8, min(8, len(ids))))
    origin, point, sums, squares = scratch[0], scratch[1], scratch[2], scratch[3]
    sums[:] = squares[:] = 0.0
    for i in range(count):
        prefetch_row(guides, ids[i * len(ids) // count])
    for i in range(count):
        read_row(guides, ids[i * len(ids) // count], scratch, stride if i else 0)
        for j in range(0, stride if i else 0, 8):
            gaps = simd.load(point, j, 8) - simd.load(origin, j, 8)
            simd.store(sums, j, simd.load(sums, j, 8) + gaps)
            simd.store(squares, j, simd.load(squares, j, 8) + gaps * gaps)
    column, most = -1, 0.0
    for j in range(guides.width):
        spread = squares[j] - sums[j] * (sums[j] / count)
        if spread > most:
            column, most = j, spread
    return column, origin[max(column, 0)] + sums[max(column, 0)] / count


def _append(ids: Integers, spare: Integers, left: int, right: int) -> None:
    for i in range(right):
        ids[left + i] = spare[i]


def _split_at(guides: Rows, column: int, pivot: float, ids: Integers, spare: Integers) -> int:
    left = right = 0
    for start in range(0, len(ids), 64):
        # Reading a block first lets its cache misses overlap.
        count, below = min(64, len(ids) - start), 0
        for i in range(count):
            below |= (_guide_value(guides, ids[start + i], column) < pivot) << i
        for i in range(count):
            ids[left] = spare[right] = ids[start + i]  # writing both sides needs no branch
            left, right = left + (below >> i & 1), right + (~below >> i & 1)
    _append(ids, spare, left, right)
    return left


def _split_off_duplicates(rows: Rows, ids: Integers, spare: Integers) -> int:
    left = right = 0
    first = ids[0]
    for row in ids:
        same = rows_equal(rows, first, row)
        ids[left] = spare[right] = row
        left, right = left + same, right + 1 - same
    _append(ids, spare, left, right)
    return left


@kernel
def _split_nodes(
    rows: Rows, guides: Rows, level: Tree, nodes: Integers, spare: Integers, scratch: Floats2D
) -> None:
    """Split each node, leaving the size of its left part in `children`."""
    for node in nodes:
        start, stop = level.starts[node], level.stops[node]
        ids, room = level.order[start:stop], spare[start:stop]
        column, pivot = _choose_split(guides, ids, scratch)
        left = 0
        if column >= 0 and level.depth < _DEPTH_OF_HALVING:
            if guides.itemsize == 4 and not len(guides.factors):
                left = _split_at(plain_rows(guides, 4), column, pivot, ids, room)
            else:
                left = _split_at(guides, column, pivot, ids, room)
            level.columns[node], level.pivots[node] = column, pivot
        if left == 0 or left == len(ids):
            left = _split_off_duplicates(rows, ids, room)
            if left < len(ids) // 2:
                left = len(ids) // 2
        level.uniform[node] = left == len(ids)
        level.children[node] = 0 if left == len(ids) else left


def _split_level(rows: Rows, guides: Rows, level: Tree, spare: Integers, threads: int) -> None:
    def split(nodes: Integers) -> None:
        scratch = np.zeros((4, round_up(guides.width, 8)))
        _split_nodes(rows, guides, level, nodes, spare, scratch)

    sizes = level.stops - level.starts
    large = np.flatnonzero(sizes > level.leaf_size)
    pieces = [large[span] for span in spans(len(large), -(-len(large) // (2 * threads)))]
    run(split, pieces, threads, seconds=3e-9 * sizes[large].sum())


def build_tree(rows: Rows, guides: Rows, leaf_size: int, threads: int) -> Tree:
    """Partition the rows by their guides: the rows themselves, or a few coordinates of each."""
    order, spare = np.arange(rows.size), integers(rows.size)
    starts, stops = np.array([0]), np.array([rows.size])
    levels: list[Tree] = []
    nodes = 0
    while count := len(starts):
        lefts, columns = np.zeros((2, count), np.int64)
        pivots, uniform = np.full(count, np.inf), np.zeros(count, bool)
        level = Tree(order, starts, stops, lefts, columns, pivots, uniform, len(levels), leaf_size)
        _split_level(rows, guides, level, spare, threads)
        parents = np.flatnonzero(lefts)
        middles = starts[parents] + lefts[parents]
        starts = np.column_stack([starts[parents], middles]).ravel()
        stops = np.column_stack([middles, stops[parents]]).ravel()
        nodes += count
        level.children[parents] = nodes + 2 * np.arange(len(parents))
        levels.append(level)
    by_node = Tree._fields[1:-2]
    fields = {name: np.concatenate([getattr(at, name) for at in levels]) for name in by_node}
    return Tree(order=order, depth=len(levels), leaf_size=leaf_size, **fields)


@kernel
def find_homes(tree: Tree, guides: Rows, first: int, homes: Integers) -> None:
    """The leaf that each point falls in, for the points from `first` on."""
    homes[:] = 0
    # A level at a time, so that the points' chains of loads overlap.
    for _ in range(tree.depth - 1):
        for i in range(len(homes)):
            node = homes[i]
            right = _guide_value(guides, first + i, tree.columns[node]) >= tree.pivots[node]
            homes[i] = tree.children[node] + right if tree.children[node] else node


def home_of(tree: Tree, guides: Floats, unit: float) -> int:
    """Give the leaf that one point falls in. Its guides are these values times `unit`."""
    node = 0
    while tree.children[node]:
        node = tree.children[node] + (guides[tree.columns[node]] * unit >= tree.pivots[node])
    return node


class Leaves(NamedTuple):
    """The arrays after `columns` have an entry for each node."""

    panels: Lanes
    groups: int  # of coordinates in a panel
    origin: Floats  # the middle of all rows
    columns: Integers  # the coordinates that boxes cover
    lows: Floats2D
    highs: Floats2D
    middles: Floats2D  # the mean of a leaf's rows in those coordinates
    bases: Integers  # where a leaf's panels start
    centers: Floats2D
    scales: Floats
    slacks: Floats  # the largest error of a row's codes, in units of the code


def sketched_sizes(tree: Tree) -> Integers:
    """How many rows each node sketches: none above the leaves, and one of a set of duplicates."""
    return np.where(tree.children, 0, np.where(tree.uniform, 1, tree.stops - tree.starts))


def new_leaves(tree: Tree, origin: Floats, used: int, columns: Integers) -> Leaves:
    """Coordinates past the first `used` are always 0. So is all that stays unwritten."""
    groups = -(-used // GROUP)
    nodes, width = len(tree.starts), len(origin)
    sizes = -(-sketched_sizes(tree) // PANEL) * PANEL * (1 + groups)
    panels, bases = aligned((int(sizes.sum()),), LANE), np.cumsum(sizes) - sizes
    lows, highs, middles = np.zeros((3, nodes, len(columns)))
    grids = np.zeros((nodes, width)), np.zeros(nodes), np.zeros(nodes)
    return Leaves(panels, groups, origin, columns, lows, highs, middles, bases, *grids)


def _median(values: Floats) -> float:
    everything, median = simd.load(values, 0, _GRID_SAMPLE), np.inf
    for value in values:
        if simd.count_bits(simd.bits(everything <= value)) > _GRID_SAMPLE // 2:
            median = min(median, value)
    return median


def _gap_sum_and_peak(point: Floats, center: Floats, manhattan: bool) -> tuple[float, float]:
    sums = peaks = simd.splat(0.0, 8)
    for j in range(0, len(center), 8):
        gaps = simd.absolute(simd.load(point, j, 8) - simd.load(center, j, 8))
        sums, peaks = sums + (gaps if manhattan else gaps * gaps), simd.maximum(peaks, gaps)
    return simd.total(sums), simd.largest(peaks)


@subroutine
def _center_on_sample(
    points: Floats2D, cutoff: float, manhattan: bool, center: Floats, sums: Floats, peaks: Floats
) -> None:
    """Center on the sampled rows whose sum is within `cutoff`, then measure each from there."""
    for j in range(0, len(center), 8):
        mean, count = simd.splat(0.0, 8), 0
        for i in range(_GRID_SAMPLE):
            if sums[i] <= cutoff:
                values = simd.load(points[i * len(points) // _GRID_SAMPLE], j, 8)
                mean, count = mean + values * (1 / _GRID_SAMPLE), count + 1
        simd.store(center, j, mean * (_GRID_SAMPLE / count))
    for i in range(_GRID_SAMPLE):
        point = points[i * len(points) // _GRID_SAMPLE]
        sums[i], peaks[i] = _gap_sum_and_peak(point, center, manhattan)


def _choose_grid(
    points: Floats2D, origin: Floats, manhattan: bool, center: Floats, scratch: Floats2D
) -> float:
    """Set a center that outliers do not move, and return the scale."""
    sums, peaks = scratch[0], scratch[1]
    sums[:] = 0.0
    for _ in range(2):
        _center_on_sample(points, 4 * _median(sums), manhattan, center, sums, peaks)
    # A leaf far from the rest of the data has visitors from farther away.
    apart, _ = _gap_sum_and_peak(center, origin, manhattan)
    by_sum = _TYPICAL_SUM / (_median(sums) + min(apart, 6 * _median(sums)))
    scale = min(by_sum if manhattan else np.sqrt(by_sum), _TYPICAL_CODE / _median(peaks))
    peak = simd.largest(simd.load(peaks, 0, _GRID_SAMPLE))
    if _median(peaks) <= 1e-9 * peak:  # most rows are duplicates
        scale = _TYPICAL_CODE / peak
    return min(max(scale, 2.0**-1000), 2.0**1000)


def _fill_box(leaves: Leaves, node: int, points: Floats2D, error: float) -> None:
    for g, column in enumerate(leaves.columns):
        low, high, summed = np.inf, -np.inf, 0.0
        for i in range(len(points)):
            value = points[i, column]
            low, high, summed = min(low, value), max(high, value), summed + value
        leaves.lows[node, g], leaves.highs[node, g] = low - error, high + error
        leaves.middles[node, g] = summed / len(points)


@kernel
def _fill_leaves(
    leaves: Leaves,
    nodes: Integers,
    sizes: Integers,
    coordinates: Floats2D,
    errors: Floats,
    manhattan: bool,
    tile: Tile,
    scratch: Floats2D,
) -> None:
    start = 0
    for node in nodes:
        points, center = coordinates[start : start + sizes[node]], leaves.centers[node]
        error = rounding = 0.0
        for i in range(start, start + len(points)):
            error = max(error, errors[i])
        start += len(points)
        _fill_box(leaves, node, points, error)
        scale = _choose_grid(points, leaves.origin, manhattan, center, scratch)
        for i in range((len(points) + PANEL - 1) & -PANEL):
            point = points[min(i, len(points) - 1)]
            at = leaves.bases[node] + tiles.term_place(tile, i)
            packed = tiles.pack_row(tile, point, center, scale, manhattan, leaves.panels, at)
            rounding = max(rounding, packed)
        leaves.scales[node], leaves.slacks[node] = scale, rounding + error * scale


def fill_leaves(
    leaves: Leaves,
    nodes: Integers,
    sizes: Integers,
    coordinates: Floats2D,
    errors: Floats,
    manhattan: bool,
) -> None:
    """Fill in these leaves from their rows' coordinates, given leaf after leaf."""
    tile = tiles.new_tile(leaves.centers.shape[1], leaves.groups, 0)
    scratch = np.empty((2, _GRID_SAMPLE))
    _fill_leaves(leaves, nodes, sizes, coordinates, errors, manhattan, tile, scratch)


@kernel
def fill_parents(children: Integers, lows: Floats2D, highs: Floats2D) -> None:
    for node in range(len(children) - 1, -1, -1):
        left = children[node]
        for g in range(lows.shape[1] if left else 0):
            lows[node, g] = min(lows[left, g], lows[left + 1, g])
            highs[node, g] = max(highs[left, g], highs[left + 1, g])
