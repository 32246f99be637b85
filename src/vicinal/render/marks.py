"""Dots, ranked bars, error axes and short names, as several charts show them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from vicinal.base.wording import printable
from vicinal.render.charts import INK, PALETTE, Chart, chart

METRICS = {"error_rate": "error", "balanced_error_rate": "balanced error", "rmse": "RMSE"}
WIDTH, HEIGHT = 5.0, 3.2
ON_AN_AXIS, IN_A_SENTENCE, IN_A_TABLE = 22, 40, 60  # the longest name, in characters
_PLAIN_POWERS = range(-4, 9)  # of ten, which an axis writes without an exponent


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def short(name: object, longest: int = IN_A_SENTENCE) -> str:
    """Cut a name's middle, since long names often differ only at the end."""
    text = printable(str(name))
    if len(text) <= longest:
        return text
    end = longest // 3
    return f"{text[: longest - end - 1]}\N{HORIZONTAL ELLIPSIS}{text[-end:]}"


def quoted(name: object) -> str:
    """A name for a sentence, where one such as 1 or no could be read as a part of it."""
    text = short(name)
    return f'"{text}"' if "'" in text else f"'{text}'"


def short_names(names: Sequence[object], longest: int) -> list[str]:
    """Shorten names, and number those that would then look alike."""
    shown = [short(name, longest) for name in names]
    uses = Counter(shown)
    return [text if uses[text] == 1 else f"{text} #{i}" for i, text in enumerate(shown, 1)]


def in_words(names: Sequence[str], most: int = 3) -> str:
    """Join as in "a, b and c", or "a, b, c and 4 more"."""
    parts = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def dots(axes: Axes, x: Any, y: Any, count: int, **style: Any) -> None:
    """Draw some of `count` dots as one light image: without smoothed edges it compresses well."""
    size = 5 if count > 300 else 14
    axes.scatter(x, y, size, linewidths=0, antialiased=False, rasterized=True, **style)


def ranked_bars(
    names: Sequence[str],
    shares: Sequence[float],
    measure: str,
    marks: Sequence[float | None] = (),
    legend: Sequence[str] = (),
) -> Chart:
    """A bar for each name from the top down, with a tick where it has a mark."""
    ticks = [(mark, place) for place, mark in enumerate(marks) if mark is not None]
    with chart(WIDTH, 0.8 + 0.3 * bool(ticks) + 0.21 * max(len(names), 4)) as figure:
        axes = figure.subplots()
        bars = axes.barh(range(len(names)), shares, 0.65, color=PALETTE[0])
        if ticks:
            (line,) = axes.plot(
                *zip(*ticks, strict=True), "|", color=INK, markersize=10, mew=1.6, clip_on=False
            )
            figure.legend([bars[0], line], legend, loc="outside lower center", ncols=2)
        largest = max([*shares, *(mark for mark, _ in ticks), 0.01])
        axes.set(xlabel=measure, xlim=(0, min(1, 1.05 * largest)), ylim=(len(names) - 0.4, -0.6))
        axes.set_yticks(range(len(names)), names)
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0 if largest > 0.05 else 1))
        axes.tick_params(axis="y", length=0)
        axes.grid(False, axis="y")
    return figure


def error_axis(axes: Axes, metric: str, largest: float, along: str = "y") -> float:
    """Run an axis from 0 to past `largest`, and give the unit by which to divide errors."""
    name, power = capital(METRICS[metric]), 0
    axis = axes.yaxis if along == "y" else axes.xaxis
    if metric == "rmse":
        power = max(-300, math.floor(math.log10(largest or 1)))
        power *= power not in _PLAIN_POWERS
        axis.set_major_formatter("{x:,.10g}")
    else:
        axis.set_major_formatter(PercentFormatter(1))
    unit = 10.0**power
    axis.set_label_text(f"{name} / 1e{power}" if power else name)
    axes.set(**{f"{along}lim": (0, largest / unit * 1.08 or 0.01)})
    return unit
