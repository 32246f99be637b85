"""The house style for charts, the marks that several share, and bytes that never vary.

>>> with chart() as figure:
...     bars = figure.subplots().bar([label("$5 to $10"), label("more")], [3, 4])
>>> "$5 to $10" in svg_text(figure)
True
"""

import io
import math
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib import color_sequences, style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, get_font_names
from matplotlib.rcsetup import cycler
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogFormatter, PercentFormatter

from vicinal.base.wording import shortened
from vicinal.render.text import METRICS, capital

# Petroff's ten colors, which stay distinct under the common kinds of color blindness.
PALETTE = tuple(to_hex(color) for color in color_sequences["petroff10"])
INK, MUTED, FAINT = "#24292f", "#6e7781", "#e4e7eb"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"

_WIDER_FONTS = {"Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"}
_STYLE: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.titlesize": 11,
    "font.family": ["sans-serif", *sorted(_WIDER_FONTS.intersection(get_font_names()))],
    "font.size": 9.5,
    "grid.color": FAINT,
    "image.cmap": SEQUENTIAL,
    "legend.frameon": False,
    "savefig.dpi": 150,
    "svg.fonttype": "none",
    "svg.hashsalt": "vicinal",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
}
# matplotlib reads its settings from one global table, so only one thread may style at a time.
_STYLE_LOCK = threading.RLock()
WIDTH, HEIGHT = 5.0, 3.2
_PLAIN_POWERS = range(-4, 9)  # of ten, which an axis writes without an exponent


class Chart(Figure):
    """A figure that keeps the house style when it is saved, or shown in a notebook."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _house_style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return png_bytes(self, 100)


@contextmanager
def chart(width: float = 6.4, height: float = 4.0) -> Iterator[Chart]:
    """Give a figure of that many inches. Draw on it inside the context, and save it at any time."""
    with _house_style():
        yield Chart((width, height), layout="constrained")


def label(text: object, longest: int = 32) -> str:
    """Make a user's text fit on one short line."""
    return shortened(text, longest)


def log_scale(axes: Axes, which: str = "x") -> None:
    """Make "x", "y" or "xy" logarithmic. matplotlib's own labels would need math parsing."""
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter(LogFormatter())


def log_ticks(axes: Axes, ticks: dict[int, str]) -> None:
    """Make the x axis logarithmic, with only these ticks and their labels."""
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(list(ticks), ticks.values())


def png_bytes(figure: Figure, dpi: int = 150) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=dpi, metadata={"Software": None})
    return stream.getvalue()


def svg_text(figure: Figure) -> str:
    """Return one <svg> element, to save or to put in a page. Its text stays text."""
    unsigned, stream = dict.fromkeys(["Creator", "Date", "Format", "Type"]), io.StringIO()
    canvas, dpi = figure.canvas, figure.dpi
    try:
        # `savefig` would go through the whole drawing twice, once only for the layout.
        with _house_style():
            figure.dpi = _STYLE["savefig.dpi"]
            FigureCanvasSVG(figure).print_svg(stream, metadata=unsigned)
    finally:
        figure.set_canvas(canvas)
        figure.dpi = dpi
    text = stream.getvalue()
    return text[text.index("<svg") :]


def text_widths(texts: Iterable[tuple[str, float, str]]) -> list[float]:
    """The points of room that a layout gives to each line of text, at its size and weight."""
    with _house_style():
        return [
            text_to_path.get_text_width_height_descent(
                text, FontProperties(size=size, weight=weight), ismath=False
            )[0]
            for text, size, weight in texts
        ]


@contextmanager
def _house_style() -> Iterator[None]:
    with _STYLE_LOCK, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not")
        yield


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
