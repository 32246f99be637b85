"""List the sign patterns that linear functions take on some vectors, exactly.

A table has one column for each vector, and its rows are a basis of the functions. Add the vectors
one at a time: the patterns that vector i splits in two are those of the functions that vanish on
it, which is the same problem with one row fewer. So each step of the recursion finds a new
pattern, however degenerate the vectors are, and two rows are finished by one sweep.
"""

import math
import random
from collections.abc import Iterator, Sequence
from statistics import median

from vicinal.base.progress import task
from vicinal.theory.classes.elimination import MatrixRow, eliminated
from vicinal.theory.classes.points import bits, mask_of

_PROBES = 5


def sign_patterns(table: list[MatrixRow]) -> Iterator[int]:
    """Give each pattern once, as the mask of its positive columns. No column may be zero."""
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


def turning_line(xs: Sequence[int], ys: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Turn a line about the origin through half a circle, and stop at each vector's direction.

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
        for left, ahead, back in turning_line(*table):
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
    return [eliminated(row, pivot, column, divisor) for row in table if row is not pivot], pivot


def _nonzero(table: list[MatrixRow]) -> int:
    return mask_of(map(any, zip(*table, strict=True)))


def _key(mask: int) -> str:
    # Python hashes an integer modulo 2^61 - 1, under which long runs of ones collide.
    return hex(mask)
