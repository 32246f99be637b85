"""The inner loops of an ensemble: its boosted trees, and the weights that its distances give.

A tree is complete. Its root is node 1, and the children of node i are 2 i and 2 i + 1.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Array,
    Bytes,
    Bytes2D,
    Floats,
    Floats2D,
    Integers,
    Integers2D,
    Singles,
    Singles2D,
)
from vicinal.kernels import simd
from vicinal.kernels.library import kernel

DEPTH = 6
LEAVES = 1 << DEPTH
LANES = 16
COLUMNS_TOGETHER = 4
_ROWS_TOGETHER = 64
_MOST_RATIO = 1e3  # whose powers stay within float64

Singles3D = Annotated[Singles, 3]


class TreeSample(NamedTuple):
    """What one tree may split on. `noise` is added to each column's gains, with a row a level."""

    rows: Integers
    columns: Integers
    gradients: Singles
    hessians: Singles
    noise: Singles2D


class TreeBuffers(NamedTuple):
    """Each of the `histograms` has `LEAVES` values for each bin, and `best` has three such rows."""

    bins: Bytes2D  # of the sample, with rows of zeros up to a multiple of `COLUMNS_TOGETHER`
    nodes: Bytes  # of each sampled row, counted within the level
    histograms: Singles2D
    best: Singles2D


@kernel
def grow_tree(
    bins: Bytes2D,
    bin_counts: Integers,
    sample: TreeSample,
    penalty: float,
    buffers: TreeBuffers,
    splits: Integers2D,
) -> None:
    """Fill `splits` with each node's column and its last bin on the left, level by level.

    `bins` has a row for each column.
    """
    rows, columns, _, _, noise = sample
    sampled, nodes, histograms, best = buffers
    for place in range(len(columns)):
        source, own = bins[columns[place]], sampled[place]
        for i in range(len(rows)):
            own[i] = source[rows[i]]
    nodes[:] = 0
    for level in range(DEPTH):
        first = 1 << level
        width = max(first, LANES)
        best[0, :] = -np.inf
        best[1:, :] = 0
        for start in range(0, len(columns), COLUMNS_TOGETHER):
            stop = min(start + COLUMNS_TOGETHER, len(columns))
            for place in range(start, stop):
                histograms[place - start, : 2 * width * bin_counts[columns[place]]] = 0
            _tally(sampled[start : start + COLUMNS_TOGETHER], nodes, sample, width, histograms)
            for place in range(start, stop):
                sums, count = histograms[place - start], bin_counts[columns[place]]
                for at in range(0, width, LANES):
                    _try_splits(sums, count, width, at, penalty, noise[level, place], place, best)
        for node in range(first):
            splits[0, first + node] = columns[np.int64(best[1, node])]
            splits[1, first + node] = np.int64(best[2, node])
        for i in range(len(rows)):
            own_node = nodes[i]
            is_right = sampled[np.int64(best[1, own_node]), i] > best[2, own_node]
            nodes[i] = 2 * own_node + is_right


def _tally(
    bins: Bytes2D, nodes: Bytes, sample: TreeSample, width: int, histograms: Singles2D
) -> None:
    """Sum the gradients by bin and node, and after them the hessians.

    With several columns at once, rows that share a bin do not wait for each other.
    """
    for i in range(len(nodes)):
        node, gradient, hessian = np.int64(nodes[i]), sample.gradients[i], sample.hessians[i]
        for j in range(COLUMNS_TOGETHER):
            cell = 2 * width * np.int64(bins[j, i]) + node
            histograms[j, cell] += gradient
            histograms[j, cell + width] += hessian


def _try_splits(
    histogram: Singles,
    count: int,
    width: int,
    at: int,
    penalty: float,
    noise: Any,
    place: int,
    best: Singles2D,
) -> None:
    """For `LANES` nodes, keep the gain, column and bin of any split that beats their best."""
    zeros, ridge = simd.splat(np.float32(0), LANES), np.float32(penalty)
    gradient, hessian = zeros, zeros
    for last in range(count):
        gradient = gradient + simd.load(histogram, 2 * width * last + at, LANES)
        hessian = hessian + simd.load(histogram, 2 * width * last + width + at, LANES)
    gains, places = simd.load(best, at, LANES), simd.load(best, LEAVES + at, LANES)
    lasts, left, left_size = simd.load(best, 2 * LEAVES + at, LANES), zeros, zeros
    for last in range(count - 1):
        left = left + simd.load(histogram, 2 * width * last + at, LANES)
        left_size = left_size + simd.load(histogram, 2 * width * last + width + at, LANES)
        right, right_size = gradient - left, hessian - left_size
        gain = left * left / (left_size + ridge) + right * right / (right_size + ridge) + noise
        is_better = gains < gain
        gains = simd.select(is_better, gain, gains)
        places = simd.select(is_better, simd.splat(np.float32(place), LANES), places)
        lasts = simd.select(is_better, simd.splat(np.float32(last), LANES), lasts)
    simd.store(best, at, gains)
    simd.store(best, LEAVES + at, places)
    simd.store(best, 2 * LEAVES + at, lasts)


@kernel
def take_newton_step(
    bins: Bytes2D,
    splits: Integers2D,
    gradients: Singles2D,
    hessians: Singles2D,
    penalty: float,
    rate: float,
    nodes: Bytes,
    sizes: Singles2D,
    leaves: Singles2D,
    scores: Singles2D,
) -> None:
    """Set the `leaves` from the rows that have gradients, which are first, and add them to all.

    `leaves` and the scratch space `sizes` start as zeros.
    """
    nodes[:] = 1
    for _ in range(DEPTH):
        for i in range(len(nodes)):
            node = nodes[i]
            nodes[i] = 2 * node + (bins[splits[0, node], i] > splits[1, node])
    outputs = scores.shape[1]
    for i in range(len(gradients)):
        for j in range(outputs):
            leaves[np.int64(nodes[i]) - LEAVES, j] += gradients[i, j]
            sizes[np.int64(nodes[i]) - LEAVES, j] += hessians[i, j]
    for leaf in range(LEAVES):
        for j in range(outputs):
            leaves[leaf, j] *= rate / (sizes[leaf, j] + penalty)
    for i in range(len(nodes)):
        for j in range(outputs):
            scores[i, j] += leaves[np.int64(nodes[i]) - LEAVES, j]


@kernel
def add_trees(
    rows: Singles2D,
    columns: Annotated[Array, 2, np.uint16],
    thresholds: Singles2D,
    leaves: Singles3D,
    nodes: Bytes,
    scores: Floats2D,
) -> None:
    """Add each row's leaves to its scores, in the order of the trees. `nodes` is scratch space."""
    for first in range(0, len(rows), _ROWS_TOGETHER):
        count = min(_ROWS_TOGETHER, len(rows) - first)
        for tree in range(len(columns)):
            asks, limits, values = columns[tree], thresholds[tree], leaves[tree]
            nodes[:count] = 1
            # A level at a time, so that no row waits for its own last step.
            for _ in range(DEPTH):
                for i in range(count):
                    node = nodes[i]
                    nodes[i] = 2 * node + (rows[first + i, asks[node]] > limits[node])
            for i in range(count):
                for j in range(scores.shape[1]):
                    scores[first + i, j] += values[np.int64(nodes[i]) - LEAVES, j]


@kernel
def add_neural_weights(
    queries: Singles3D,
    voters: Singles3D,
    indices: Integers2D,
    factors: Floats2D,
    offset: float,
    squarings: int,
    k: int,
    own: Floats,
    weights: Floats2D,
) -> None:
    """Add the weight that each distance gives each neighbor, where the first `k` have 1 in all.

    A row has a vector for each distance, whose width is a multiple of `LANES`. A weight is in
    proportion to its factor over (distance + offset) ** 2 ** squarings. `own` is scratch space.
    """
    _, members, width = queries.shape
    for i in range(len(indices)):
        for member in range(members):
            query, nearest, whole = queries[i, member], np.inf, 0.0
            for rank in range(len(own)):
                voter, sums = voters[indices[i, rank], member], simd.splat(np.float32(0), LANES)
                for at in range(0, width, LANES):
                    gaps = simd.load(query, at, LANES) - simd.load(voter, at, LANES)
                    sums = sums + gaps * gaps
                own[rank] = simd.total(sums)
            for rank in range(len(own)):
                own[rank] = np.sqrt(own[rank]) + offset
            for rank in range(k):
                nearest = min(nearest, own[rank])
            for rank in range(len(own)):
                own[rank] = min(max(nearest / own[rank], 1 / _MOST_RATIO), _MOST_RATIO)
            for _ in range(squarings):
                for rank in range(len(own)):
                    own[rank] *= own[rank]
            for rank in range(k):
                whole += own[rank] * factors[i, rank]
            for rank in range(len(own)):
                weights[i, rank] += own[rank] * factors[i, rank] / whole
