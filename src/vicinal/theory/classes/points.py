"""Points as exact rational numbers, and their labelings as bit masks.

A float stands for the shortest decimal that prints as it, so 0.1 is one tenth, and
(0.1, 0.3), (0.2, 0.6), (0.3, 0.9) lie on a line. Nothing is rounded after that:
0.1 + 0.2 is 0.30000000000000004, and is off the line.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from numbers import Rational
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.wording import counted

Point = tuple[Fraction, ...]
Labeling = tuple[int, ...]

MOST_DIMENSION = 10**9
MOST_COORDINATES = 1_000_000
_LARGEST = int(np.finfo(float).max)
_WIDEST_EXPONENT = 400


class RankedAxis(NamedTuple):
    """One axis: its distinct values in order, and each point's rank among them."""

    values: list[Fraction]
    ranks: list[int]


class PointSet:
    """Points in order, with cached forms for the classes to compute on.

    Only the points of a `FiniteClass` have `names`.
    """

    def __init__(self, exact: Sequence[Point], dimension: int, names: Sequence[str] = ()) -> None:
        self.exact, self.dimension, self.names = tuple(exact), dimension, tuple(names)

    def __len__(self) -> int:
        return len(self.exact)

    def first(self, count: int) -> "PointSet":
        return PointSet(self.exact[:count], self.dimension, self.names[:count])

    def texts(self) -> list[str]:
        return list(self.names or map(point_text, self.exact))

    @cached_property
    def scale(self) -> int:
        return math.lcm(*{x.denominator for point in self.exact for x in point})

    @cached_property
    def grid(self) -> list[tuple[int, ...]]:
        """The points times `scale`, which makes them whole."""
        return [tuple(x.numerator * (self.scale // x.denominator) for x in p) for p in self.exact]

    @cached_property
    def floats(self) -> NDArray[np.float64]:
        return np.array(self.exact, float).reshape(len(self), self.dimension)

    @cached_property
    def spans(self) -> list[int]:
        """Each axis's extent on the grid, or 1 where it has none."""
        return [max(axis) - min(axis) or 1 for axis in zip(*self.grid, strict=True)]

    @cached_property
    def normalized(self) -> NDArray[np.float64]:
        """Each axis mapped onto [-1, 1] exactly, and then rounded once."""
        axes = zip(*self.grid, strict=True)
        lows = map(min, zip(*self.grid, strict=True))
        return np.array(
            [
                [(2 * (x - low) - span) / span for x in axis]
                for axis, low, span in zip(axes, lows, self.spans, strict=True)
            ]
        ).T

    @cached_property
    def ranked_axes(self) -> list[RankedAxis]:
        found = []
        for axis in zip(*self.grid, strict=True):
            rank = {x: i for i, x in enumerate(sorted(set(axis)))}
            found.append(
                RankedAxis([Fraction(x, self.scale) for x in rank], [rank[x] for x in axis])
            )
        return found


def exact_points(points: Any, dimension: int | None) -> PointSet:
    """Read one row for each point, or one number for each point on a line."""
    if isinstance(points, PointSet) and dimension in (None, points.dimension):
        return points
    rows = points.exact if isinstance(points, PointSet) else items_of(points)
    if rows is None or not (len(rows) or dimension):
        raise InputError("Give one or more points, as in [(0, 0), (1, 0)] or, on a line, [1, 2].")
    exact = []
    for number, row in enumerate(rows, 1):
        cells = items_of(row)
        cells = [row] if cells is None else cells
        dimension = dimension or len(cells) or 1
        check_point_count(len(rows), dimension)
        if len(cells) != dimension:
            raise InputError(
                f"Each point needs {counted(dimension, 'coordinate')}, "
                f"but point {number:,} has {len(cells):,}."
            )
        exact.append(tuple(map(exact_number, cells)))
    return PointSet(exact, dimension or 1)


def check_point_count(count: int, dimension: int) -> None:
    if count * dimension > MOST_COORDINATES:
        raise InputError(
            f"These points have {count * dimension:,} coordinates in all, and the limit is "
            f"{MOST_COORDINATES:,}. Give fewer."
        )


def items_of(value: Any) -> Any:
    """A collection's items, or None for a single value. A float32 stays one, to print as typed."""
    if hasattr(value, "columns"):  # as one array, a frame's columns would share one type
        return list(zip(*(np.asarray(value[name]) for name in value.columns), strict=True))
    if hasattr(value, "__array__"):
        return np.asarray(value) if np.ndim(value) else None
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return None
    return value if isinstance(value, Sequence) else list(value)


def exact_number(value: Any) -> Fraction:
    """Read an integer, a fraction, a float, or text such as "0.1" and "1/3"."""
    if isinstance(value, float) and math.isfinite(value):  # by far the commonest, so kept short
        return Fraction(*Decimal(str(value)).as_integer_ratio())
    number = None
    with suppress(ValueError, ArithmeticError):
        if isinstance(value, Rational):
            number = Fraction(int(value.numerator), int(value.denominator))
        elif isinstance(value, np.bool_):
            number = Fraction(int(value))
        elif isinstance(value, str) and "/" in value:
            number = Fraction(value)
        elif abs(Decimal(str(value)).adjusted()) <= _WIDEST_EXPONENT:
            number = Fraction(Decimal(str(value)))
    if number is None or abs(number.numerator) > _LARGEST * number.denominator:
        shown = "one so large" if number else repr(str(value)[:40])
        raise InputError(
            f"A coordinate must be a finite number within the range of floats, such as 2, 0.1 or "
            f"1/3, not {shown}."
        )
    return number


def number_text(number: Fraction | int) -> str:
    """Write a number exactly: as a decimal if it ends, and otherwise as a fraction."""
    places = number.denominator.bit_length() - 1
    scaled, rest = divmod(number.numerator * 10**places, number.denominator)
    if rest:
        return f"{Decimal(number.numerator)}/{Decimal(number.denominator)}"
    if not scaled:
        return "0"
    sign, digits, _ = Decimal(scaled).as_tuple()
    kept = tuple(bytes(digits).rstrip(b"\0"))
    exponent = len(digits) - len(kept) - places
    value = Decimal((sign, kept, exponent))
    return f"{value:f}" if value.adjusted() > -7 and exponent < 10 else f"{value:e}"


def point_text(point: Point) -> str:
    text = ", ".join(map(number_text, point))
    return text if len(point) == 1 else f"({text})"


def simplest_between(low: Fraction, high: Fraction) -> Fraction:
    """A short decimal in the middle half of a gap, so that it is clear of both ends."""
    middle, gap = (low + high) / 2, high - low
    step = Fraction(10) ** (math.ceil(math.log10(gap.numerator) - math.log10(gap.denominator)) + 1)
    while abs(round(middle / step) * step - middle) * 4 > gap:
        step /= 10
    return round(middle / step) * step


def checked_dimension(dimension: object) -> int:
    return whole("dimension", dimension, most=MOST_DIMENSION)


def mask_of(flags: Iterable[object]) -> int:
    """Set bit i wherever flag i is true."""
    return int("".join(["1" if flag else "0" for flag in flags])[::-1] or "0", 2)


def labels_of(mask: int, count: int) -> Labeling:
    return tuple(map(int, f"{mask:0{count}b}"[::-1][:count]))


def bits(mask: int) -> Iterator[int]:
    """Give the positions of the ones in a mask, from the lowest."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def masks_below(ranks: Sequence[int]) -> list[int]:
    """For each rank, and one past the last, the mask of the points of lower rank."""
    at = [0] * (max(ranks) + 1)
    for i, rank in enumerate(ranks):
        at[rank] |= 1 << i
    return list(accumulate(at, or_, initial=0))


def read_mask(labels: Any, count: int) -> int | None:
    """Read one label for each of `count` points, or give None."""
    items = labels if isinstance(labels, str) else items_of(labels)
    flags = [None] if items is None else [label_of(each) for each in items]
    return mask_of(flags) if len(flags) == count and None not in flags else None


def label_of(value: object) -> int | None:
    """Read 1 or 0 in any usual spelling, or give None."""
    text = str(value).strip().casefold().replace("\N{MINUS SIGN}", "-").removesuffix(".0")
    if text in ("1", "+1", "+", "true", "yes"):
        return 1
    return 0 if text in ("0", "-1", "-", "false", "no") else None
