"""Growth functions and B(N, k), as text and as a plot."""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from vicinal.base.wording import counted
from vicinal.experiments.growth import GrowthCurve, GrowthCurves
from vicinal.experiments.sauer import SauerCounts
from vicinal.experiments.shown.exhibit import lines, plot
from vicinal.experiments.shown.magnitudes import about, count_text, power_label
from vicinal.render.charts import MUTED, PALETTE, Chart, chart, label, log_scale
from vicinal.render.lines import Line

_MOST_ROWS = 32


@lines.register
def _growth_lines(record: GrowthCurves) -> list[Line]:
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


@plot.register
def _growth_plot(record: GrowthCurves) -> Chart:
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


def _draw_growth(axes: Axes, record: GrowthCurves, curve: GrowthCurve) -> None:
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


@lines.register
def _sauer_lines(record: SauerCounts) -> list[Line]:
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
        ("One way", f"alpha = {alpha:,} take one label at the last point: {_rows(record.once)}"),
        ("Both ways", f"beta = {beta:,} take both: {_rows(pairs)}"),
        ("Split", split + (f"; beta = {beta:,} <= {lower}" if k > 1 else "")),
    ]


def _rows(rows: list[str]) -> str:
    rest = f" and {len(rows) - _MOST_ROWS:,} more" if len(rows) > _MOST_ROWS else ""
    return (" ".join(label(row, 80) for row in rows[:_MOST_ROWS]) or "none") + rest
