"""The inner loops of learning a distance and a vote."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Floats2D, Integers, Integers2D, Singles, Singles2D
from vicinal.kernels import simd
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.rows import add_gaps

TILE, LANES = 4, 32  # the queries and the voters that a soft vote takes at a time
PLANE_LANES = 16  # the neighbors that a local linear fit takes at a time
_VOTERS_IN_CACHE = 1056
_ROWS_TALLIED_TOGETHER = 8
# Keeps one mislabeled row from dominating a batch.
_LEAST_SHARE = np.float32(0.01)
_SIGN_BIT, _BITS_OF_ONE = -(1 << 31), 127 << 23


class SoftBallots(NamedTuple):
    """The queries or the voters of a soft vote. Only other groups' earlier periods may vote."""

    targets: Singles  # values or class numbers
    weights: Singles
    groups: Annotated[Array, np.int32]
    periods: Annotated[Array, np.int32]


class SoftVoteBuffers(NamedTuple):
    """Each has a row for each query of a tile, and a column for each voter."""

    distances: Singles2D
    pulls: Singles2D


@kernel
def add_soft_vote_gradients(
    queries: Singles2D,
    asking: SoftBallots,
    columns: Singles2D,
    voting: SoftBallots,
    squared: bool,
    classify: bool,
    buffers: SoftVoteBuffers,
    votes: Singles,
    on_queries: Singles2D,
    on_columns: Singles2D,
) -> None:
    """Cast the `votes`, and add the gradients of their summed losses by both sides' vectors.

    A vote is the true class's share, whose loss is its negative log, or a mean value, whose loss is
    half its squared error. `columns` has one voter a column. The voters are padded to a multiple of
    `LANES` and the queries to one of `TILE`, by rows whose periods bar them.
    """
    distances, pulls = buffers
    for first in range(0, len(queries), TILE):
        tile, on_tile = queries[first : first + TILE], on_queries[first : first + TILE]
        if squared:
            _measure(True, tile, columns, distances)
        else:
            _measure(False, tile, columns, distances)
        for i, query in enumerate(range(first, first + TILE)):
            votes[query] = _pull(asking, query, voting, squared, classify, distances[i], pulls[i])
        if squared:
            _spread(True, tile, columns, pulls, on_tile, on_columns)
        else:
            _spread(False, tile, columns, pulls, on_tile, on_columns)


def _measure(squared: bool, tile: Singles2D, columns: Singles2D, out: Singles2D) -> None:
    """Sum the absolute or squared differences of each query and voter."""
    count = columns.shape[1]
    for at in range(0, count, LANES):
        a = b = c = d = simd.splat(np.float32(0), LANES)
        for j in range(len(columns)):
            values = simd.load(columns, j * count + at, LANES)
            a = add_gaps(a, values - tile[0, j], not squared)
            b = add_gaps(b, values - tile[1, j], not squared)
            c = add_gaps(c, values - tile[2, j], not squared)
            d = add_gaps(d, values - tile[3, j], not squared)
        for i, sums in enumerate((a, b, c, d)):
            simd.store(out[i], at, sums)


def _exp(powers: Any) -> Any:
    """For powers from -80 to 0, to within 1e-5 of the result."""
    twos = simd.rounded(powers * 1.4426950408889634)
    rest = powers - twos * 0.6931471805599453
    series = simd.splat(np.float32(1 / 120), LANES)
    for term in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = simd.add_product(simd.splat(np.float32(term), LANES), series, rest)
    exponents = simd.convert(twos, np.int32) * (1 << 23) + _BITS_OF_ONE
    return series * simd.reinterpret(exponents, np.float32)


@subroutine
def _pull(
    asking: SoftBallots,
    query: int,
    voting: SoftBallots,
    squared: bool,
    classify: bool,
    distances: Singles,
    pulls: Singles,
) -> Any:
    """Return a query's vote, and fill `pulls` with its loss's slope by each pair's sum of gaps.

    For squares, that is twice the slope.
    """
    own, group, period = asking.targets[query], asking.groups[query], asking.periods[query]
    zeros, far = simd.splat(np.float32(0), LANES), np.float32(1e30)
    for i in range(len(pulls)):
        if squared:
            distances[i] = np.sqrt(distances[i] + np.float32(1e-6))
        may_vote = (voting.groups[i] != group) & (voting.periods[i] < period)
        pulls[i] = -distances[i] if may_vote else -far
    peaks = zeros - far
    for at in range(0, len(pulls), LANES):
        peaks = simd.maximum(peaks, simd.load(pulls, at, LANES))
    peak, shares, sums = simd.largest(peaks), zeros, zeros
    for at in range(0, len(pulls), LANES):
        powers, values = simd.load(pulls, at, LANES), simd.load(voting.targets, at, LANES)
        # The floor keeps clear of subnormal numbers, which are slow.
        share = _exp(simd.maximum(powers - peak, -30)) * simd.load(voting.weights, at, LANES)
        share = simd.select(powers <= -far, zeros, share)
        simd.store(pulls, at, share)
        agree = simd.absolute(values - own) < 0.5
        shares = shares + share
        sums = sums + (simd.select(agree, share, zeros) if classify else share * values)
    scale = np.float32(1) / simd.total(shares) if peak > -far else np.float32(0)
    vote = simd.total(sums) * scale
    scale *= np.float32(1) / (vote + _LEAST_SHARE) if classify else own - vote
    for i in range(len(pulls)):
        value = np.float32(voting.targets[i] == own) if classify else voting.targets[i]
        pulls[i] *= (value - vote) * (scale / distances[i] if squared else scale)
    return vote


def _add_pulls(squared: bool, gaps: Any, pulls: Any, own: Any, theirs: Any) -> tuple[Any, Any]:
    """A gap of 0 takes the sign +. Its two sides' pulls then cancel in what is being learned."""
    if not squared:
        signs = simd.reinterpret(gaps, np.int32) & _SIGN_BIT | _BITS_OF_ONE
        gaps = simd.reinterpret(signs, np.float32)
    return simd.add_product(own, gaps, pulls), simd.add_product(theirs, gaps, pulls)


def _spread(
    squared: bool,
    tile: Singles2D,
    columns: Singles2D,
    pulls: Singles2D,
    on_tile: Singles2D,
    on_columns: Singles2D,
) -> None:
    """Turn each pair's pull, the slope that `_pull` gave it, into gradients by both its vectors."""
    count = columns.shape[1]
    for start in range(0, count, _VOTERS_IN_CACHE):
        for j in range(len(columns)):
            a = b = c = d = simd.splat(np.float32(0), 16)
            p, q, r, s = tile[0, j], tile[1, j], tile[2, j], tile[3, j]
            for at in range(start, min(count, start + _VOTERS_IN_CACHE), 16):
                values = simd.load(columns, j * count + at, 16)
                sums = simd.load(on_columns, j * count + at, 16)
                a, sums = _add_pulls(squared, values - p, simd.load(pulls[0], at, 16), a, sums)
                b, sums = _add_pulls(squared, values - q, simd.load(pulls[1], at, 16), b, sums)
                c, sums = _add_pulls(squared, values - r, simd.load(pulls[2], at, 16), c, sums)
                d, sums = _add_pulls(squared, values - s, simd.load(pulls[3], at, 16), d, sums)
                simd.store(on_columns, j * count + at, sums)
            for i, sums in enumerate((a, b, c, d)):
                on_tile[i, j] -= simd.total(sums)


@kernel
def fill_plane_shifts(
    queries: Floats2D,
    points: Annotated[Array, 2, (np.float32, np.float64)],
    indices: Integers2D,
    targets: Floats2D,
    weights: Floats,
    ridge: float,
    near: Floats2D,
    system: Floats2D,
    out: Floats2D,
) -> None:
    """Fit each query's neighbors by ridge regression, and give its rise from each to the query.

    `weights` has one for each rank that is fitted, and zeros up to a multiple of `PLANE_LANES`. It
    sums to 1. `near` and `system` are scratch space, of the shapes (width + 1, len(weights)) and
    (width, width + 1).
    """
    width = points.shape[1]
    for i in range(len(queries)):
        unit = _gather(points, indices[i], targets[i], weights, near)
        variance = 0.0
        for a in range(width):
            for b in range(a, width + 1):
                system[a, b] = _dot(near[a], near[b])
            variance += system[a, a] / width
        for a in range(width):
            system[a, a] += ridge * variance + 1e-12
        _solve(system)
        for rank in range(indices.shape[1]):
            point, rise = points[indices[i, rank]], 0.0
            for j in range(width):
                rise += (queries[i, j] - point[j]) * system[j, width]
            out[i, rank] = rise / unit


def _gather(
    points: Array, indices: Integers, targets: Floats, weights: Floats, near: Floats2D
) -> float:
    """Fill a row for each coordinate and one for the targets, centered and scaled by weight.

    Return the unit of the coordinates, in which none of their squares overflows.
    """
    (width, count), nearest = (points.shape[1], len(weights)), points[indices[0]]
    for rank in range(count):
        # Measured from the nearest, so that neighbors in one spot have a spread of exactly 0.
        own = rank if weights[rank] else 0
        point = points[indices[own]]
        for j in range(width):
            near[j, rank] = np.float64(point[j]) - nearest[j]
        near[width, rank] = targets[own] - targets[0]
    peaks = simd.splat(0.0, PLANE_LANES)
    for at in range(0, width * count, PLANE_LANES):
        peaks = simd.maximum(peaks, simd.absolute(simd.load(near, at, PLANE_LANES)))
    unit = simd.largest(peaks) if simd.largest(peaks) else 1.0
    for j in range(width + 1):
        values = near[j]
        for rank in range(count if j < width else 0):
            values[rank] /= unit
        mean = _dot(weights, values)
        for rank in range(count):
            values[rank] = (values[rank] - mean) * np.sqrt(weights[rank])
    return unit


def _dot(left: Floats, right: Floats) -> Any:
    sums = simd.splat(0.0, PLANE_LANES)
    for at in range(0, len(left), PLANE_LANES):
        sums = sums + simd.load(left, at, PLANE_LANES) * simd.load(right, at, PLANE_LANES)
    return simd.total(sums)


def _solve(system: Floats2D) -> None:
    """Solve for the last column in place, by the upper half of a positive definite matrix."""
    width = len(system)
    for a in range(width):
        for b in range(a + 1, width):
            factor, pivots, row = system[a, b] / system[a, a], system[a, b:], system[b, b:]
            for j in range(len(row)):
                row[j] -= factor * pivots[j]
    for a in range(width - 1, -1, -1):
        rest = system[a, width]
        for b in range(a + 1, width):
            rest -= system[a, b] * system[b, width]
        system[a, width] = rest / system[a, a]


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


@kernel
def add_by_bin(bins: Integers2D, weights: Floats2D, totals: Floats2D) -> bool:
    """Add each row's weights to its totals, left to right. Tell whether all the bins exist."""
    # Down the columns, so that no sum waits for the one before it.
    for first in range(0, len(bins), _ROWS_TALLIED_TOGETHER):
        for j in range(bins.shape[1]):
            for i in range(first, min(len(bins), first + _ROWS_TALLIED_TOGETHER)):
                if not 0 <= bins[i, j] < totals.shape[1]:
                    return False
                totals[i, bins[i, j]] += weights[i, j]
    return True
