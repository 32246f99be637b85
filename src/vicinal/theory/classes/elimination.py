"""Exact linear algebra on rows of integers, by Bareiss's fraction-free elimination."""

from collections.abc import Iterator

from vicinal.base.errors import InputError

MatrixRow = list[int]

_MOST_WORK = 4e9


def eliminated(row: MatrixRow, pivot: MatrixRow, column: int, divisor: int) -> MatrixRow:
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
    of the simplex method looks for that average, and where it fails, its prices are w.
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
        gains = eliminated(gains, pivot, entering, divisor)
        table = [r if r is pivot else eliminated(r, pivot, entering, divisor) for r in table]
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
        row, divisor = eliminated(row, pivot, column, divisor), pivot[column]
    return row


def _unit(position: int, length: int) -> MatrixRow:
    return [int(i == position) for i in range(length)]


def _check_work(rows: list[MatrixRow], steps: int) -> None:
    """Entries grow with each step, and a product costs the square of their length in words."""
    words = steps * max(abs(x) for row in rows for x in row).bit_length() / 60
    updates = steps * len(rows) * len(rows[0])
    if updates * (30 + words**2) > _MOST_WORK:
        raise InputError(
            f"Floats cannot settle this for {len(rows):,} points in {len(rows[0]) - 1:,} "
            f"dimensions, and exact arithmetic would take about {updates:,} steps on long "
            "numbers. Give fewer points, dimensions or digits."
        )
