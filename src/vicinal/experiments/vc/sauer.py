"""B(N, k) every way: by its sum, by its recursion, and by a table that attains it."""

import math
from dataclasses import dataclass
from typing import Any

from vicinal import theory
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, shortened
from vicinal.experiments.display import text_lines
from vicinal.experiments.magnitudes import Count, about, count_text
from vicinal.experiments.vc.growth import labelings, sauer_count
from vicinal.render.text import Line
from vicinal.theory.classes.counting import checked_break_point, checked_points
from vicinal.theory.classes.finite import LabelTable

_MOST_ADDITIONS = 2_000_000
_MOST_LABELS = 100_000
_MOST_ROWS = 32


@dataclass(frozen=True)
class SauerCounts:
    """Textbook formulas for N points and break point k, with d = k - 1.

    `by_recursion` is None where it would be slow, and the split where its table would be large.
    The rows `once` and the patterns `twice` are those of `split_by_last_point`, on the user's
    table if `given`, and otherwise on all rows with fewer than k ones.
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

    Parameters
    ----------
    n, break_point : int, optional
        N and k. By default 3 and 2.
    table : FiniteClass, array-like or the result of `dichotomies`, optional
        Dichotomies of your own to split. N and k are then its columns and its break point.

    Returns
    -------
    SauerCounts

    Examples
    --------
    >>> counts = sauer_counts(3, 2)
    >>> counts.bound.value, counts.by_recursion, counts.once, counts.twice
    (4, 4, ['010', '100'], ['00'])
    """
    rows = None
    if table is not None:
        if n is not None or break_point is not None:
            raise InputError("A table has its own N and break point. Give it, or those two.")
        finite = table if isinstance(table, theory.FiniteClass) else theory.FiniteClass(table)
        rows, n, break_point = finite.table, finite.table.shape[1], finite.break_point
        if break_point is None:
            raise InputError(
                f"A table of {len(rows):,} rows and {n:,} columns has too many sets of columns "
                "to search for its break point. Give a smaller one."
            )
    n = checked_points(3 if n is None else n, 1)
    k = checked_break_point(2 if break_point is None else break_point)
    bound = sauer_count(n, k)
    if rows is None and bound.value and bound.value * n <= _MOST_LABELS:
        rows = theory.sauer_dichotomies(n, k)
    split = None if rows is None else theory.split_by_last_point(rows)
    is_quick = bound.value is not None and n * min(k, n + 1) <= _MOST_ADDITIONS
    log_power, log_scaled = theory.log_polynomial_bounds(n, k - 1)
    return SauerCounts(
        n,
        k,
        bound,
        labelings(n),
        theory.sauer_recursion(n, k) if is_quick else None,
        sauer_count(n - 1, k),
        sauer_count(n - 1, k - 1) if k > 1 else None,
        Count.of(log_power, lambda: n ** (k - 1) + 1),
        None if log_scaled is None else log_scaled / math.log(10),
        table is not None,
        None if split is None else _as_digits(split.once),
        None if split is None else _as_digits(split.twice),
    )


def _as_digits(rows: LabelTable) -> list[str]:
    return [(row + ord("0")).tobytes().decode() for row in rows]


@text_lines.register
def _lines(record: SauerCounts) -> list[Line]:
    n, k = record.n, record.break_point
    name, fewer, lower = f"B({n}, {k})", f"B({n - 1}, {k})", f"B({n - 1}, {k - 1})"
    total, rest = count_text(record.bound), count_text(record.without_last_point)
    found = [
        (
            "Count",
            f"{name} = {total}: the most dichotomies on {counted(n, 'point')} that shatter no "
            f"{k:,} of them, out of {count_text(record.labelings)} labelings",
        ),
        ("Sum", f"binom({n}, i) summed over i < {k} gives {total}"),
    ]
    if record.with_lower_break_point:
        step = f"{name} = {fewer} + {lower} = {rest} + {count_text(record.with_lower_break_point)}"
        if record.by_recursion is not None:
            worked = count_text(record.by_recursion)
            step += f"; worked from the base cases, it gives {worked}"
        found.append(("Recursion", step))
    bounds = f"With d = {k - 1:,}, N^d + 1 is {count_text(record.power_bound)}"
    if record.log10_scaled_bound is not None:
        bounds += f", and (eN/d)^d is {about(record.log10_scaled_bound)}"
    found.append(("Bounds", bounds))
    if not record.given:
        found.append(("Attained", f"By all the dichotomies with fewer than {counted(k, 'one')}"))
    if record.once is None or record.twice is None:
        return found
    alpha, beta = len(record.once), len(record.twice)
    pairs = [pattern + last for pattern in record.twice for last in "01"]
    split = f"alpha + 2 beta = {alpha + 2 * beta:,}; alpha + beta = {alpha + beta:,} <= {fewer}"
    return [
        *found,
        (
            "One way",
            f"alpha = {alpha:,} take one label at the last point: {_rows_text(record.once)}",
        ),
        ("Both ways", f"beta = {beta:,} take both: {_rows_text(pairs)}"),
        ("Split", split + (f"; beta = {beta:,} <= {lower}" if k > 1 else "")),
    ]


def _rows_text(rows: list[str]) -> str:
    rest = f" and {len(rows) - _MOST_ROWS:,} more" if len(rows) > _MOST_ROWS else ""
    return (" ".join(shortened(row, 80) for row in rows[:_MOST_ROWS]) or "none") + rest
