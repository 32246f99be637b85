"""What the search knows of each node: a box, and for a leaf its rows as panels of byte codes.

Each leaf has its own center and scale, so its resolution follows its own rows.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, aligned
from vicinal.kernels.compiler import inline, kernel, subroutine
from vicinal.kernels.simd import (
    absolute,
    bits,
    count_bits,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
)
from vicinal.search.partition import Tree
from vicinal.search.tile import GROUP, LANE, LANE_VALUES, LIMIT, PANEL, pack_row

_SAMPLE = 16
# A leaf's scale decides only how many rows pass. These two keep most codes from being clipped,
# and most sums from wrapping around.
_TYPICAL_CODE = LIMIT / 1.9
_TYPICAL_SUM = 0.38 * LANE_VALUES


class Leaves(NamedTuple):
    """The arrays after `columns` have an entry for each node."""

    panels: Array
    groups: int  # of coordinates in a panel
    origin: Floats  # the middle of all rows
    columns: Integers  # the coordinates that boxes cover
    lows: Floats
    highs: Floats
    middles: Floats  # the mean of a leaf's rows in those coordinates
    bases: Integers  # where a leaf's panels start
    centers: Floats
    scales: Floats
    slacks: Floats  # the largest error of a row's codes, in units of the code


def sketched_sizes(tree: Tree) -> Integers:
    """How many rows each node sketches: none above the leaves, and one of a set of copies."""
    return np.where(tree.children, 0, np.where(tree.uniform, 1, tree.stops - tree.starts))


def new_leaves(tree: Tree, origin: Floats, used: int, columns: Integers) -> Leaves:
    """Coordinates past the first `used` are always 0."""
    groups = -(-used // GROUP)
    nodes, width = len(tree.starts), len(origin)
    sizes = -(-sketched_sizes(tree) // PANEL) * PANEL * (1 + groups)
    lows, highs, middles = np.empty((3, nodes, len(columns)))
    return Leaves(
        aligned((int(sizes.sum()),), LANE),
        groups,
        origin,
        columns,
        lows,
        highs,
        middles,
        np.cumsum(sizes) - sizes,
        np.empty((nodes, width)),
        *np.empty((2, nodes)),
    )


@inline
def _median(values: Floats) -> float:
    everything, median = load(values, 0, _SAMPLE), np.inf
    for value in values:
        if count_bits(bits(everything <= value)) > _SAMPLE // 2:
            median = min(median, value)
    return median


@subroutine
def _center_on_sample(
    points: Floats, cutoff: float, manhattan: bool, center: Floats, sums: Floats, peaks: Floats
) -> None:
    """Center on the sampled rows whose sum is within `cutoff`, then measure each from there."""
    for j in range(0, len(center), 8):
        mean, count = splat(0.0, 8), 0
        for i in range(_SAMPLE):
            if sums[i] <= cutoff:
                mean = mean + load(points[i * len(points) // _SAMPLE], j, 8) * (1 / _SAMPLE)
                count += 1
        store(center, j, mean * (_SAMPLE / count))
    for i in range(_SAMPLE):
        summed = peak = splat(0.0, 8)
        for j in range(0, len(center), 8):
            gaps = absolute(load(points[i * len(points) // _SAMPLE], j, 8) - load(center, j, 8))
            summed, peak = summed + (gaps if manhattan else gaps * gaps), maximum(peak, gaps)
        sums[i], peaks[i] = total(summed), largest(peak)


@inline
def _choose_grid(
    points: Floats, origin: Floats, manhattan: bool, center: Floats, scratch: Floats
) -> float:
    """Set a center that outliers do not move, and return the scale."""
    sums, peaks = scratch[0], scratch[1]
    for i in range(_SAMPLE):
        sums[i] = 0.0
    for _ in range(2):
        _center_on_sample(points, 4 * _median(sums), manhattan, center, sums, peaks)
    # A leaf far from the rest of the data has visitors from farther away.
    apart = splat(0.0, 8)
    for j in range(0, len(center), 8):
        gaps = absolute(load(center, j, 8) - load(origin, j, 8))
        apart = apart + (gaps if manhattan else gaps * gaps)
    by_sum = _TYPICAL_SUM / (_median(sums) + min(total(apart), 6 * _median(sums)))
    scale = min(by_sum if manhattan else np.sqrt(by_sum), _TYPICAL_CODE / _median(peaks))
    if _median(peaks) <= 1e-9 * largest(load(peaks, 0, _SAMPLE)):  # most rows are copies
        scale = _TYPICAL_CODE / largest(load(peaks, 0, _SAMPLE))
    return min(max(scale, 2.0**-1000), 2.0**1000)


@inline
def _fill_box(leaves: Leaves, node: int, points: Floats, error: float) -> None:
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
    coordinates: Floats,
    errors: Floats,
    manhattan: bool,
    codes: Array,
    scratch: Floats,
) -> None:
    start = 0
    for node in nodes:
        points, center = coordinates[start : start + sizes[node]], leaves.centers[node]
        error = rounding = 0.0
        for i in range(start, start + len(points)):
            error = max(error, errors[i])
        start += len(points)
        _fill_box(leaves, node, points, error)
        scale = leaves.scales[node] = _choose_grid(
            points, leaves.origin, manhattan, center, scratch
        )
        for i in range((len(points) + PANEL - 1) & -PANEL):
            at = leaves.bases[node] + (i & -PANEL) * (1 + leaves.groups) + i % PANEL
            point = points[min(i, len(points) - 1)]
            packed = pack_row(
                point, center, scale, manhattan, codes, leaves.groups, leaves.panels, at
            )
            rounding = max(rounding, packed)
        leaves.slacks[node] = rounding + error * scale


def fill_leaves(
    leaves: Leaves,
    nodes: Integers,
    sizes: Integers,
    coordinates: Floats,
    errors: Floats,
    manhattan: bool,
) -> None:
    """Fill in these leaves from their rows' coordinates, given leaf after leaf."""
    codes, scratch = np.empty(leaves.centers.shape[1], np.int8), np.empty((2, _SAMPLE))
    _fill_leaves(leaves, nodes, sizes, coordinates, errors, manhattan, codes, scratch)


@kernel
def fill_parents(children: Integers, lows: Floats, highs: Floats) -> None:
    for node in range(len(children) - 1, -1, -1):
        left = children[node]
        for g in range(lows.shape[1] if left else 0):
            lows[node, g] = min(lows[left, g], lows[left + 1, g])
            highs[node, g] = max(highs[left, g], highs[left + 1, g])
