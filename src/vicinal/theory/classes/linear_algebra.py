"""Exact linear algebra on rows of integers, by Bareiss's fraction-free elimination."""

import math
import random
from collections.abc import Iterator, Sequence
from statistics import median

from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.theory.classes.points import bits, mask_of

MatrixRow = list[int]

_MOST_WORK = 4e9
_PROBES = 5


def _eliminated(row: MatrixRow, pivot: MatrixRow, column: int, divisor: int) -> MatrixRow:
    """Clear one entry of a row. `divisor`, the previous pivot's entry, leaves no remainder."""
    keep, remove = pivot[column], row[column]
    return [(keep * a - remove * b) // divisor for a, b in zip(row, pivot, strict=True)]


def independent_rows(rows: list[MatrixRow]) -> Iterator[int]:
    """Give the position of each row that those before it do not span."""
    pivots: list[tuple[MatrixRow, int]] = []
    for position, row in enumerate(rows):
        if len(pivots) == len(row):
            return
        reduced = _reduced(row, pivots)
        if any(reduced):
            pivots.append((reduced, next(i for i, x in enumerate(reduced) if x)))
            yield position


def linear_dependence(rows: list[MatrixRow]) -> MatrixRow | None:
    """Find weights, not all zero, under which the rows sum to zero."""
    _check_work(rows, min(len(rows), len(rows[0])))
    width = len(rows[0])
    pivots: list[tuple[MatrixRow, int]] = []
    for position, row in enumerate(rows):
        reduced = _reduced(row + _unit(position, len(rows)), pivots)
        if not any(reduced[:width]):
            return reduced[width:]
        pivots.append((reduced, next(i for i, x in enumerate(reduced) if x)))
    return None


def positive_direction(vectors: list[MatrixRow]) -> MatrixRow | None:
    """Find w with w . v > 0 for every vector v, if there is one.

    By Gordan's theorem, there is one unless some average of the vectors is zero. The first phase
    of the simplex method looks for that average, and if it fails, its dual solution is w.
    """
    count, height = len(vectors), len(vectors[0]) + 1
    _check_work(vectors, min(count, height))
    equations = [*map(list, zip(*vectors, strict=True)), [1] * count]
    table = [[*row, *_unit(i, height), int(i == height - 1)] for i, row in enumerate(equations)]
    gains = [sum(column) for column in zip(*table, strict=True)]
    divisor = 1
    while gains[-1]:
        entering = max(range(count), key=gains.__getitem__)
        if gains[entering] <= 0:
            return [-price for price in gains[count : count + height - 1]]
        pivot = _leaving(table, entering, count)
        gains = _eliminated(gains, pivot, entering, divisor)
        table = [r if r is pivot else _eliminated(r, pivot, entering, divisor) for r in table]
        divisor = pivot[entering]
    return None


def _leaving(table: list[MatrixRow], entering: int, count: int) -> MatrixRow:
    """The ratio test, with ties broken lexicographically so that the method cannot cycle."""
    best, *others = (row for row in table if row[entering] > 0)
    for row in others:
        for column in (-1, *range(count, len(row) - 1)):
            difference = row[column] * best[entering] - best[column] * row[entering]
            if difference:
                best = row if difference < 0 else best
                break
    return best


def _reduced(row: MatrixRow, pivots: list[tuple[MatrixRow, int]]) -> MatrixRow:
    divisor = 1
    for pivot, column in pivots:
        row, divisor = _eliminated(row, pivot, column, divisor), pivot[column]
    return row


def _unit(position: int, length: int) -> MatrixRow:
    return [int(i == position) for i in range(length)]


def _check_work(rows: list[MatrixRow], steps: int) -> None:
    """Entries grow with each step, and a product costs the square of their length in words."""
    words = steps * max(abs(x) for row in rows for x in row).bit_length() / 60
    updates = steps * len(rows) * len(rows[0])
    if updates * (30 + words**2) > _MOST_WORK:
        raise InputError(
            f"Floating point cannot decide this for {len(rows):,} points in {len(rows[0]) - 1:,} "
            f"dimensions, and exact arithmetic would take about {updates:,} steps on long "
            "numbers. Give fewer points, dimensions or digits."
        )


def sign_patterns(table: list[MatrixRow]) -> Iterator[int]:
    """List the sign patterns that linear functions take on some vectors, as masks of the positives.

    The table has one column for each nonzero vector, and its rows are a basis of the functions. Add
    the vectors one at a time: the patterns that vector i splits in two are those of the functions
    that vanish on it, which is the same problem with one row fewer. So each step of the recursion
    finds a new pattern, however degenerate the vectors are, and two rows are finished by one sweep.
    """
    count = len(table[0])
    seen = set()
    with task("Listing dichotomies", count) as advance:
        for batch in _batches(table, count, 1):
            for mask in batch:
                if (key := _key(mask)) not in seen:
                    seen.add(key)
                    yield mask
            advance(1)


def generic_share(table: list[MatrixRow]) -> float:
    """Estimate the patterns of distinct columns, as a share of those in general position.

    A hyperplane through a random choice of columns may hold others too, and then many choices
    give the same one.
    """
    rng = random.Random(0)
    shares = []
    for _ in range(_PROBES):
        rows, divisor = table, 1
        while len(rows) > 1:
            column = rng.choice(list(bits(_nonzero(rows))))
            rows, pivot = _vanishing_on(rows, column, divisor)
            divisor = pivot[column]
        shares.append(1 / math.comb(rows[0].count(0), len(table) - 1))
    return median(shares)


def rotating_line(xs: Sequence[int], ys: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Rotate a line about the origin through half a circle, and stop at each vector's direction.

    Each stop gives three masks: the vectors to the left of the line, those on it that point
    ahead, and those on it that point back. Zero vectors are in none.
    """
    # Unequal slopes differ by at least 1 / widest^2, so this many binary places tell them apart.
    places = 2 * max(map(abs, xs)).bit_length()
    stops: dict[tuple[bool, int], list[int]] = {}
    left = 0
    for i, (x, y) in enumerate(zip(xs, ys, strict=True)):
        if x or y:
            backward = x < 0 if x else y < 0
            slope = (False, (y << places) // x) if x else (True, 0)
            stops.setdefault(slope, [0, 0])[backward] |= 1 << i
            left |= (not backward) << i
    for slope in sorted(stops):
        ahead, back = stops[slope]
        left ^= ahead
        yield left, ahead, back
        left |= back


def _patterns(table: list[MatrixRow], count: int, divisor: int) -> list[int]:
    """One pattern over all columns for each pattern on the first `count`."""
    first = (1 << count) - 1
    batches = _batches(table, count, divisor)
    return list({_key(mask & first): mask for batch in batches for mask in batch}.values())


def _batches(table: list[MatrixRow], count: int, divisor: int) -> Iterator[list[int]]:
    live = _nonzero(table)
    waiting = live & ((1 << count) - 1)
    if len(table) == 2 and waiting:
        for left, ahead, back in rotating_line(*table):
            if (ahead | back) & waiting:
                yield [left | ahead, live ^ (left | ahead)]
        return
    if not waiting:
        yield [mask_of(next(filter(None, column), 0) > 0 for column in zip(*table, strict=True))]
    while waiting:
        column = next(bits(waiting))
        rows, pivot = _vanishing_on(table, column, divisor)
        parallel = live ^ _nonzero(rows)
        up = parallel & mask_of(x > 0 for x in pivot)
        split = _patterns(rows, column, pivot[column])
        yield [mask | side for mask in split for side in (up, parallel ^ up)]
        waiting &= ~parallel


def _vanishing_on(
    table: list[MatrixRow], column: int, divisor: int
) -> tuple[list[MatrixRow], MatrixRow]:
    pivot = next(row for row in table if row[column])
    return [_eliminated(row, pivot, column, divisor) for row in table if row is not pivot], pivot


def _nonzero(table: list[MatrixRow]) -> int:
    return mask_of(map(any, zip(*table, strict=True)))


def _key(mask: int) -> str:
    # Python hashes an integer modulo 2^61 - 1, under which long runs of ones collide.
    return hex(mask)
