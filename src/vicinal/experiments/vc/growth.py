"""Growth functions beside 2^N and Sauer's bound, and that bound B(N, k) worked out every way."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from vicinal import theory
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, shortened
from vicinal.experiments.vc.inputs import usual_classes
from vicinal.experiments.wording import Count, about, count_text, text_lines
from vicinal.render.text import Line
from vicinal.theory import FiniteClass, HypothesisClass
from vicinal.theory.classes.counting import checked_break_point, checked_points
from vicinal.theory.classes.finite import LabelTable

_MOST_SIZES, _MOST_ROWS = 50, 32
_MOST_ADDITIONS, _MOST_LABELS = 2_000_000, 100_000


@dataclass(frozen=True)
class GrowthCurve:
    """One class's `growth` at each size, which is an upper bound where it is not `exact`.

    `sauer` is Sauer's bound at each size, or None for a class with no known break point.
    """

    name: str
    vc_dimension: float | None
    shatters_any_number: bool
    break_point: int | None
    growth: list[Count]
    exact: list[bool]
    sauer: list[Count] | None


@dataclass(frozen=True)
class GrowthCurves:
    """The growth of each of the `classes`, and the 2^N `labelings`, at each of `sizes`."""

    sizes: list[int]
    labelings: list[Count]
    classes: list[GrowthCurve]


def growth_curves(
    classes: HypothesisClass | Sequence[HypothesisClass] | None = None, n: int = 12
) -> GrowthCurves:
    """Compare growth functions with 2^N and Sauer's bound, from 1 to `n` points.

    The default `classes` are both kinds of rays, intervals, half-planes, rectangles and convex
    sets. Above 50 points, the sizes are spaced by a constant factor.

    >>> from vicinal.theory import HalfSpaces
    >>> [count.value for count in growth_curves(HalfSpaces(2), 5).classes[0].growth]
    [2, 4, 8, 14, 22]
    """
    n = checked_points(n, 1)
    classes = usual_classes() if classes is None else classes
    chosen = list(classes) if isinstance(classes, Sequence) else [classes]
    if not chosen or not all(isinstance(each, HypothesisClass) for each in chosen):
        raise InputError("Give one or more hypothesis classes, such as theory.Intervals().")
    spaced = {min(n, round(n ** (i / _MOST_SIZES))) for i in range(_MOST_SIZES)} | {n}
    sizes = sorted(spaced if n > _MOST_SIZES else range(1, n + 1))
    return GrowthCurves(sizes, list(map(_labelings, sizes)), [_curve(c, sizes) for c in chosen])


def _labelings(n: int) -> Count:
    return Count.of(n * math.log(2), lambda: 1 << n)


def _sauer_count(n: int, break_point: int) -> Count:
    return Count.of(
        theory.log_sauer_bound(n, break_point), lambda: theory.sauer_bound(n, break_point)
    )


def _curve(hypotheses: HypothesisClass, sizes: list[int]) -> GrowthCurve:
    k = hypotheses.break_point
    return GrowthCurve(
        name=hypotheses.name,
        vc_dimension=hypotheses.vc_dimension,
        shatters_any_number=hypotheses.vc_dimension == math.inf,
        break_point=k,
        growth=[Count.of(hypotheses.log_growth(n), partial(hypotheses.growth, n)) for n in sizes],
        exact=list(map(hypotheses.growth_is_exact, sizes)),
        sauer=None if k is None else [_sauer_count(n, k) for n in sizes],
    )


@text_lines.register
def _growth_lines(record: GrowthCurves) -> list[Line]:
    n = record.sizes[-1]
    found = [("Points", f"N = {n:,}, with 2^N = {count_text(record.labelings[-1])} labelings")]
    for curve in record.classes:
        relation = "=" if curve.exact[-1] else "is at most"
        growth = f"m(N) {relation} {count_text(curve.growth[-1])}"
        if curve.sauer:
            growth += f"; Sauer's bound is {count_text(curve.sauer[-1])}"
        found += [("Class", f"{curve.name}: {capacity_text(curve)}"), ("", growth)]
        counts = zip(record.sizes, range(1, 13), curve.growth, curve.exact, strict=False)
        first = [f"{'<=' * (not exact)}{m.value}" for size, i, m, exact in counts if size == i]
        if len(first) > 2:
            found.append(("", f"From N = 1: {', '.join(first)}"))
    return [*found, ("Status", "Exact counts, except those marked as bounds or rounded.")]


def capacity_text(curve: GrowthCurve) -> str:
    if curve.shatters_any_number:
        return "infinite VC dimension, no break point"
    if curve.break_point is None:
        return "VC dimension not known"
    return f"VC dimension {curve.vc_dimension:,}, break point {curve.break_point:,}"


@dataclass(frozen=True)
class SauerCounts:
    """The result of `sauer_counts`, for N points and break point k, with d = k - 1.

    Attributes
    ----------
    bound, labelings, without_last_point, with_lower_break_point : Count
        B(N, k), 2^N, B(N - 1, k) and B(N - 1, k - 1). The last is None if k is 1.
    by_recursion : int or None
        B(N, k) again, from its recursion, unless that would be slow.
    power_bound, log10_scaled_bound
        N^d + 1 and the logarithm of (eN/d)^d, as in `theory.log_polynomial_bounds`.
    once, twice : list of str or None
        The parts of `theory.split_by_last_point`, for your table if one was `given`, and otherwise
        for `theory.sauer_dichotomies` unless that is large.
    """

    n: int
    break_point: int
    bound: Count
    labelings: Count
    by_recursion: int | None
    without_last_point: Count
    with_lower_break_point: Count | None
    power_bound: Count
    log10_scaled_bound: float | None
    given: bool
    once: list[str] | None
    twice: list[str] | None


def sauer_counts(
    n: int | None = None, break_point: int | None = None, *, table: Any = None
) -> SauerCounts:
    """Work out B(N, k), its polynomial bounds, and the split that proves its recursion.

    N and k are `n` and `break_point`, by default 3 and 2. Or give a `table` of dichotomies to
    split, as a `theory.FiniteClass` or anything that one accepts; it has its own N and k.

    >>> counts = sauer_counts(3, 2)
    >>> counts.bound.value, counts.by_recursion, counts.once, counts.twice
    (4, 4, ['010', '100'], ['00'])
    """
    rows = None
    if table is not None:
        if n is not None or break_point is not None:
            raise InputError("A table has its own N and break point. Give it, or those two.")
        finite = table if isinstance(table, FiniteClass) else FiniteClass(table)
        rows, n, break_point = finite.table, finite.table.shape[1], finite.break_point
        if break_point is None:
            raise InputError(
                f"A table of {len(rows):,} rows and {n:,} columns has too many sets of columns "
                "to search for its break point. Give a smaller one."
            )
    n = checked_points(3 if n is None else n, 1)
    k = checked_break_point(2 if break_point is None else break_point)
    bound = _sauer_count(n, k)
    if rows is None and bound.value and bound.value * n <= _MOST_LABELS:
        rows = theory.sauer_dichotomies(n, k)
    split = None if rows is None else theory.split_by_last_point(rows)
    is_quick = bound.value is not None and n * min(k, n + 1) <= _MOST_ADDITIONS
    log_power, log_scaled = theory.log_polynomial_bounds(n, k - 1)
    return SauerCounts(
        n=n,
        break_point=k,
        bound=bound,
        labelings=_labelings(n),
        by_recursion=theory.sauer_recursion(n, k) if is_quick else None,
        without_last_point=_sauer_count(n - 1, k),
        with_lower_break_point=_sauer_count(n - 1, k - 1) if k > 1 else None,
        power_bound=Count.of(log_power, lambda: n ** (k - 1) + 1),
        log10_scaled_bound=None if log_scaled is None else log_scaled / math.log(10),
        given=table is not None,
        once=None if split is None else _as_digits(split.once),
        twice=None if split is None else _as_digits(split.twice),
    )


def _as_digits(rows: LabelTable) -> list[str]:
    return [(row + ord("0")).tobytes().decode() for row in rows]


@text_lines.register
def _sauer_lines(record: SauerCounts) -> Iterator[Line]:
    n, k = record.n, record.break_point
    name, fewer, lower = f"B({n}, {k})", f"B({n - 1}, {k})", f"B({n - 1}, {k - 1})"
    total, rest = count_text(record.bound), count_text(record.without_last_point)
    yield (
        "Count",
        f"{name} = {total}: the most dichotomies on {counted(n, 'point')} that shatter no "
        f"{k:,} of them, out of {count_text(record.labelings)} labelings",
    )
    yield "Sum", f"binom({n}, i) summed over i < {k} gives {total}"
    if record.with_lower_break_point:
        step = f"{name} = {fewer} + {lower} = {rest} + {count_text(record.with_lower_break_point)}"
        if record.by_recursion is not None:
            step += f"; worked from the base cases, it gives {count_text(record.by_recursion)}"
        yield "Recursion", step
    bounds = f"With d = {k - 1:,}, N^d + 1 is {count_text(record.power_bound)}"
    if record.log10_scaled_bound is not None:
        bounds += f", and (eN/d)^d is {about(record.log10_scaled_bound)}"
    yield "Bounds", bounds
    if not record.given:
        yield "Attained", f"By all the dichotomies with fewer than {counted(k, 'one')}"
    if record.once is not None and record.twice is not None:
        alpha, beta, once = len(record.once), len(record.twice), _rows_text(record.once)
        pairs = [pattern + last for pattern in record.twice for last in "01"]
        split = f"alpha + 2 beta = {alpha + 2 * beta:,}; alpha + beta = {alpha + beta:,} <= {fewer}"
        yield "One way", f"alpha = {alpha:,} take one label at the last point: {once}"
        yield "Both ways", f"beta = {beta:,} take both: {_rows_text(pairs)}"
        yield "Split", split + (f"; beta = {beta:,} <= {lower}" if k > 1 else "")


def _rows_text(rows: list[str]) -> str:
    rest = f" and {len(rows) - _MOST_ROWS:,} more" if len(rows) > _MOST_ROWS else ""
    return (" ".join(shortened(row, 80) for row in rows[:_MOST_ROWS]) or "none") + rest
