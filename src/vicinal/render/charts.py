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
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec

import numpy as np
from matplotlib import color_sequences, style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, get_font_names
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogFormatter, MaxNLocator, PercentFormatter

from vicinal.base.arrays import Array, Floats
from vicinal.base.wording import shortened
from vicinal.data.spelling import natural_key
from vicinal.render.text import METRICS, capital, short_names

# Petroff's ten colors, which stay distinct under the common kinds of color blindness.
PALETTE = tuple(to_hex(color) for color in color_sequences["petroff10"])
INK, MUTED, FAINT, NO_LABEL = "#24292f", "#6e7781", "#e4e7eb", "#c8ccd1"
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
WIDTH, HEIGHT = 5.0, 3.3
_MOST_BARS = 40
_MARKERS = "os^Dv"
_PLAIN_POWERS = range(-4, 9)  # of ten, which an axis writes without an exponent

P = ParamSpec("P")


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


def report_chart(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Chart]:
    """Turn a function that draws on axes into one that gives a small chart with its legend."""

    def drawn(*arguments: P.args, **options: P.kwargs) -> Chart:
        with chart(WIDTH, HEIGHT) as figure:
            draw(axes := figure.subplots(), *arguments, **options)
            if count := len(axes.get_legend_handles_labels()[1]):
                columns = 2 if count > 3 else 3
                figure.legend(loc="outside lower center", ncols=columns, columnspacing=1.2)
        return figure

    return drawn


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


def light_dots(count: int) -> dict[str, Any]:
    """Options of `scatter` that give one image, which without smoothed edges compresses well."""
    return {"s": 5 if count > 300 else 14, "lw": 0, "antialiased": False, "rasterized": True}


def scatter_classes(
    axes: Axes, points: Floats, labels: Sequence[str], title: str, most: int, **style: Any
) -> list[str]:
    """Color the points of the `most` common classes, and return those. "" stands for no class."""
    counts = Counter(filter(None, labels))
    common = [name for name, _ in counts.most_common(most)]
    common.sort(key=lambda name: natural_key(shortened(name)))
    places = {name: place for place, name in enumerate(common)}
    ranks = np.array([places.get(each, -1) for each in labels])
    x, y = points.T
    keys = [
        (name, PALETTE[i % len(PALETTE)], _MARKERS[i // len(PALETTE)])
        for i, name in enumerate(short_names(common, 18))
    ]
    if (ranks < 0).any():
        axes.scatter(x[ranks < 0], y[ranks < 0], c=NO_LABEL, **style)
        keys.append(("(others)" if len(counts) > most else "(none)", NO_LABEL, "o"))
    shapes, tints = ranks // len(PALETTE), np.take(PALETTE, ranks, mode="wrap")
    for shape in np.unique(shapes[ranks >= 0]):
        own = shapes == shape
        axes.scatter(x[own], y[own], c=tints[own], marker=_MARKERS[shape], **style)
    axes.figure.legend(
        [Line2D([], [], color=color, marker=marker, linestyle="") for _, color, marker in keys],
        [name for name, _, _ in keys],
        title=label(title, 18),
        loc="outside right center",
        ncols=1 + (len(keys) > 26),
        fontsize=8.5,
        labelspacing=0.3,
        handletextpad=0.1,
        columnspacing=0.5,
    )
    return common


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


def scree_plot(axes: Axes, shares: Floats) -> None:
    """Draw each principal component's share of the variance, and their cumulative share."""
    numbers, few = np.arange(1, len(shares) + 1), len(shares) <= _MOST_BARS
    axes.plot(numbers, shares.cumsum(), marker="o" * few, markersize=4, label="Cumulative")
    if few:
        axes.bar(numbers, shares, 0.6, color=PALETTE[1], label="Each component")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlim(0.5, len(shares) + 0.5)
    else:
        axes.plot(numbers, shares, color=PALETTE[1], label="Each component")
        log_scale(axes)
    axes.set(xlabel="Principal component", ylabel="Explained variance", ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def pixel_range(rows: Array) -> tuple[float, float]:
    """The values to draw as black and white. Pixels may be on any scale, such as 0 to 16."""
    darkest, brightest = float(np.nanmin(rows[:1000])), float(np.nanmax(rows[:1000]))
    return (0, 255) if rows.dtype == np.uint8 and brightest > 63 else (darkest, brightest)


def as_image(row: Array, shape: tuple[int, ...], black: float, white: float) -> Floats:
    """A flat row as gray or RGB values from 0 to 1, with any channels last and no alpha."""
    image = np.nan_to_num((row.astype(np.float64) - black) / (white - black or 1))
    image = image.clip(0, 1).reshape(shape)
    if image.ndim == 2:
        return image
    channels = image if image.shape[2] in (1, 3, 4) else np.moveaxis(image, 0, 2)
    return channels[..., 0] if channels.shape[2] == 1 else channels[..., :3]


def error_axis(axes: Axes, metric: str, largest: float, along: str = "y") -> float:
    """Run an axis from 0 to past `largest`, and give the unit by which to divide errors."""
    name, power = capital(METRICS[metric]), 0
    axis = axes.yaxis if along == "y" else axes.xaxis
    if metric == "rmse":
        power = max(-300, math.floor(math.log10(largest or 1)))
        power *= power not in _PLAIN_POWERS
        axis.set_major_formatter("{x:,.10g}")
    else:
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    unit = 10.0**power
    axis.set_label_text(f"{name} / 1e{power}" if power else name)
    axes.set(**{f"{along}lim": (0, largest / unit * 1.08 or 0.01)})
    return unit
