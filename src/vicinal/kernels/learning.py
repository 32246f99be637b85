"""The inner loops of learning a distance and a vote."""

import numpy as np

from vicinal.base.arrays import (
    Floats,
    Floats2D,
    Integers,
    Integers2D,
    Singles,
    Singles2D,
)
from vicinal.kernels.library import kernel
from vicinal.kernels.simd import absolute, bits, load, lowest_bit, select, splat, store


@kernel
def pairwise_sums(queries: Singles2D, columns: Singles2D, squared: bool, out: Singles2D) -> None:
    """Sum the absolute or squared differences of each query and voter.

    `columns` has one voter a column, padded to a multiple of 32.
    """
    count = columns.shape[1]
    for first in range(0, count, 32):
        for i in range(len(queries)):
            sums = splat(np.float32(0), 32)
            for j in range(len(columns)):
                gaps = absolute(load(columns, j * count + first, 32) - queries[i, j])
                sums = sums + (gaps * gaps if squared else gaps)
            store(out, i * count + first, sums)


@kernel
def add_gradients(
    vectors: Singles2D,
    pulls: Singles2D,
    floors: Singles,
    distances: Singles2D,
    squared: bool,
    out: Singles2D,
) -> None:
    """Turn `pulls`, the derivatives by each pair's distance, into gradients by both its vectors.

    `vectors` holds the queries and then the voters, padded to multiples of 32 voters and of 8
    coordinates. A pull that is no stronger than its query's entry in `floors` is skipped.
    """
    (count, voters), width, zeros = pulls.shape, vectors.shape[1], splat(np.float32(0), 8)
    for i in range(count):
        for first in range(0, voters, 32):
            strong = bits(splat(floors[i], 32) < absolute(load(pulls, i * voters + first, 32)))
            while strong:
                voter, strong = first + lowest_bit(strong), strong & (strong - 1)
                pull = pulls[i, voter] / distances[i, voter] if squared else pulls[i, voter]
                own, theirs = i * width, (count + voter) * width
                for j in range(0, width, 8):
                    gaps = load(vectors, own + j, 8) - load(vectors, theirs + j, 8)
                    if not squared:
                        gaps = select(zeros < gaps, zeros + 1, select(gaps < 0, zeros - 1, zeros))
                    store(out, own + j, load(out, own + j, 8) + gaps * pull)
                    store(out, theirs + j, load(out, theirs + j, 8) - gaps * pull)


@kernel
def fill_brier_scores(
    labels: Integers2D,
    own: Integers,
    weights: Floats2D,
    ks: Integers,
    totals: Floats,
    out: Floats2D,
) -> None:
    """Each query's Brier score at each of the `ks`, of which the last takes all neighbors.

    `totals` is scratch space, with a zero for each class.
    """
    for i in range(labels.shape[0]):
        total, squares, column = 0.0, 0.0, 0
        for rank in range(labels.shape[1]):
            label, weight = labels[i, rank], weights[i, rank]
            squares += weight * (2 * totals[label] + weight)
            totals[label] += weight
            total += weight
            if rank + 1 == ks[column]:
                out[i, column] = max(0.0, 1 - 2 * totals[own[i]] / total + squares / total**2)
                column += 1
        for rank in range(labels.shape[1]):
            totals[labels[i, rank]] = 0.0
