"""Growth functions, beside 2^N and Sauer's bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from vicinal.base.errors import InputError
from vicinal.experiments.display import plot, text_lines
from vicinal.experiments.magnitudes import Count, count_text, power_label
from vicinal.experiments.vc.inputs import usual_classes
from vicinal.render.text import Line
from vicinal.theory import HypothesisClass, log_sauer_bound, sauer_bound
from vicinal.theory.classes.counting import checked_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vicinal.render.charts import Chart


_MOST_SIZES = 50


@dataclass(frozen=True)
class GrowthCurve:
    """One class at each size. `growth` is an upper bound where it is not `exact`."""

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
    """Set growth functions beside 2^N and Sauer's bound, from 1 to `n` points.

    Parameters
    ----------
    classes : HypothesisClass or sequence of them, optional
        By default both kinds of rays, intervals, half-planes, rectangles and convex sets.
    n : int, default=12
        The most points. Above 50, the sizes are spaced by a constant factor.

    Returns
    -------
    GrowthCurves

    Examples
    --------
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
    return GrowthCurves(sizes, list(map(labelings, sizes)), [_curve(c, sizes) for c in chosen])


def labelings(n: int) -> Count:
    return Count.of(n * math.log(2), lambda: 1 << n)


def sauer_count(n: int, break_point: int) -> Count:
    return Count.of(log_sauer_bound(n, break_point), lambda: sauer_bound(n, break_point))


def _curve(hypotheses: HypothesisClass, sizes: list[int]) -> GrowthCurve:
    k = hypotheses.break_point
    return GrowthCurve(
        hypotheses.name,
        hypotheses.vc_dimension,
        hypotheses.vc_dimension == math.inf,
        k,
        [Count.of(hypotheses.log_growth(n), partial(hypotheses.growth, n)) for n in sizes],
        list(map(hypotheses.growth_is_exact, sizes)),
        None if k is None else [sauer_count(n, k) for n in sizes],
    )


@text_lines.register
def _lines(record: GrowthCurves) -> list[Line]:
    n = record.sizes[-1]
    found = [("Points", f"N = {n:,}, with 2^N = {count_text(record.labelings[-1])} labelings")]
    for curve in record.classes:
        relation = "=" if curve.exact[-1] else "is at most"
        growth = f"m(N) {relation} {count_text(curve.growth[-1])}"
        if curve.sauer:
            growth += f"; Sauer's bound is {count_text(curve.sauer[-1])}"
        found += [("Class", f"{curve.name}: {_capacity(curve)}"), ("", growth)]
        first = [
            f"{'' if exact else '<='}{count.value}"
            for i, (size, count, exact) in enumerate(
                zip(record.sizes[:12], curve.growth, curve.exact, strict=False), 1
            )
            if size == i
        ]
        if len(first) > 2:
            found.append(("", f"From N = 1: {', '.join(first)}"))
    return [*found, ("Status", "Exact counts, except those marked as bounds or rounded.")]


def _capacity(curve: GrowthCurve) -> str:
    if curve.shatters_any_number:
        return "infinite VC dimension, no break point"
    if curve.break_point is None:
        return "VC dimension not known"
    return f"VC dimension {curve.vc_dimension:,}, break point {curve.break_point:,}"


@plot.register(GrowthCurves)
def _plot(record: GrowthCurves) -> "Chart":
    from vicinal.render.charts import chart

    count = len(record.classes)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    with chart(max(6.4, 3.2 * columns), 1.3 + 2.7 * rows) as figure:
        panels = figure.subplots(rows, columns, squeeze=False).ravel()
        for axes, curve in zip(panels, record.classes, strict=False):
            _draw_growth(axes, record, curve)
        for axes in panels[count:]:
            axes.remove()
        keys = {line.get_label(): line for axes in panels[:count] for line in axes.lines}
        figure.legend(keys.values(), map(str, keys), loc="outside lower center", ncols=len(keys))
        figure.suptitle("A break point holds the growth function to a polynomial")
        for axes in panels[:count:columns]:
            axes.set_ylabel("Dichotomies")
    return figure


def _draw_growth(axes: "Axes", record: GrowthCurves, curve: GrowthCurve) -> None:
    from matplotlib.ticker import MaxNLocator

    from vicinal.render.charts import MUTED, PALETTE, label, log_scale

    sizes = list(map(float, record.sizes))
    heights = [count.log10 for count in record.labelings]
    axes.plot(sizes, heights, "--", color=MUTED, label="2ᴺ")
    top = heights[-1]
    if curve.sauer:
        bound = [count.log10 for count in curve.sauer]
        axes.plot(sizes, bound, color=PALETTE[1], linewidth=2.5, label="Sauer's bound")
        top = min(top, max(4, 1.6 * bound[-1]))
    for exact, fill, name in ((True, PALETTE[0], "m(N)"), (False, "white", "bound on m(N)")):
        shown = [i for i, each in enumerate(curve.exact) if each == exact]
        if shown:
            xs, ys = [sizes[i] for i in shown], [curve.growth[i].log10 for i in shown]
            axes.plot(xs, ys, "o", color=PALETTE[0], mfc=fill, markersize=4, label=name)
    if curve.break_point and curve.break_point <= sizes[-1]:
        axes.axvline(float(curve.break_point), ls=":", color=PALETTE[2], label="break point")
    if len(sizes) < sizes[-1]:
        log_scale(axes)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(power_label)
    axes.set(xlabel="Points, N", ylim=(0, max(1, top * 1.05)))
    axes.set_title(f"{label(curve.name, 38)}\n{_capacity(curve)}", fontsize=9.5)
