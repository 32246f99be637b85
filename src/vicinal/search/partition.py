"""A binary partition of space, which orders the rows into leaves. It never affects an answer.

A node splits at the mean of the column that varies most in a sample. The mean falls between
clusters and peels off outliers. Each split keeps the rows' order and keeps equal rows together, so
a large set of equal rows ends as one leaf, in index order.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers, round_up
from vicinal.base.threads import run, spans
from vicinal.kernels.compiler import inline, kernel, subroutine
from vicinal.kernels.simd import load, store
from vicinal.search.rows import Rows, factor_of, one_value, prefetch_row, read_row, rows_equal

_DEPTH_OF_HALVING = 64  # from here on nodes are cut in half, which bounds the depth on any data


class Tree(NamedTuple):
    """Node 0 is the root, and children come after their parent."""

    order: Integers  # the row at each position
    starts: Integers  # a node holds the positions starts[node]:stops[node]
    stops: Integers
    children: Integers  # the left child, which the right one follows; 0 for a leaf
    columns: Integers  # a point goes left if its value in this column is below the pivot
    pivots: Floats
    uniform: Array  # true for a leaf known to hold copies of one row
    depth: int
    leaf_size: int  # no other leaf is larger


@inline
def _guide_value(guides: Rows, row: int, column: int) -> float:
    return one_value(guides, row * guides.width + column) * factor_of(guides, row)


@subroutine
def _choose_split(guides: Rows, ids: Integers, scratch: Floats) -> tuple[int, float]:
    """A column and a pivot, or column -1 if the sample does not vary."""
    stride, count = scratch.shape[1], min(64, max(len(ids) // 8, min(8, len(ids))))
    origin, point, sums, squares = scratch[0], scratch[1], scratch[2], scratch[3]
    for j in range(stride):
        sums[j] = squares[j] = 0.0
    for i in range(count):
        prefetch_row(guides, ids[i * len(ids) // count])
    for i in range(count):
        read_row(guides, ids[i * len(ids) // count], scratch, stride if i else 0)
        for j in range(0, stride if i else 0, 8):
            gaps = load(point, j, 8) - load(origin, j, 8)
            store(sums, j, load(sums, j, 8) + gaps)
            store(squares, j, load(squares, j, 8) + gaps * gaps)
    column, most = -1, 0.0
    for j in range(guides.width):
        spread = squares[j] - sums[j] * (sums[j] / count)
        if spread > most:
            column, most = j, spread
    return column, origin[max(column, 0)] + sums[max(column, 0)] / count


@inline
def _append(ids: Integers, spare: Integers, left: int, right: int) -> None:
    for i in range(right):
        ids[left + i] = spare[i]


@inline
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


@inline
def _split_off_copies(rows: Rows, ids: Integers, spare: Integers) -> int:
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
    rows: Rows, guides: Rows, level: Tree, nodes: Integers, spare: Integers, scratch: Floats
) -> None:
    """Split each node, leaving the size of its left part in `children`."""
    for node in nodes:
        ids = level.order[level.starts[node] : level.stops[node]]
        room = spare[level.starts[node] : level.stops[node]]
        column, pivot = _choose_split(guides, ids, scratch)
        left = 0
        if column >= 0 and level.depth < _DEPTH_OF_HALVING:
            left = _split_at(guides, column, pivot, ids, room)
            level.columns[node], level.pivots[node] = column, pivot
        if left == 0 or left == len(ids):
            left = _split_off_copies(rows, ids, room)
            if left < len(ids) // 2:
                left = len(ids) // 2
        level.uniform[node] = left == len(ids)
        level.children[node] = 0 if left == len(ids) else left


def _split_level(
    rows: Rows, guides: Rows, level: Tree, leaf_size: int, spare: Integers, threads: int
) -> None:
    def split(nodes: Integers) -> None:
        scratch = np.zeros((4, round_up(guides.width, 8)))
        _split_nodes(rows, guides, level, nodes, spare, scratch)

    sizes = level.stops - level.starts
    large = np.flatnonzero(sizes > leaf_size)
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
        _split_level(rows, guides, level, leaf_size, spare, threads)
        parents = np.flatnonzero(lefts)
        middles = starts[parents] + lefts[parents]
        starts = np.column_stack([starts[parents], middles]).ravel()
        stops = np.column_stack([middles, stops[parents]]).ravel()
        nodes += count
        level.children[parents] = nodes + 2 * np.arange(len(parents))
        levels.append(level)
    fields = {
        name: np.concatenate([getattr(at, name) for at in levels]) for name in Tree._fields[1:-2]
    }
    return Tree(order=order, depth=len(levels), leaf_size=leaf_size, **fields)


@kernel
def find_homes(tree: Tree, guides: Rows, first: int, homes: Integers) -> None:
    """The leaf that each point falls in, for the points from `first` on."""
    for i in range(len(homes)):
        homes[i] = 0
    # A level at a time, so that the points' chains of loads overlap.
    for _ in range(tree.depth - 1):
        for i in range(len(homes)):
            node = homes[i]
            right = _guide_value(guides, first + i, tree.columns[node]) >= tree.pivots[node]
            homes[i] = tree.children[node] + right if tree.children[node] else node
