"""Charts of the rows in the model's space: distances, the spectrum and the map."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from vicinal.base.wording import percent
from vicinal.data.columns.spelling import natural_key
from vicinal.data.dataset import Target
from vicinal.findings.dimension.measure import Concentration
from vicinal.findings.dimension.spectrum import MOST_OF_THE_VARIANCE, Map, Spectrum
from vicinal.render.charts import HEIGHT, INK, MUTED, PALETTE, WIDTH, Chart, chart, dots
from vicinal.render.text import short, short_names

# The palette without its grays, which would look like the classes that get no color.
_COLORS = tuple(PALETTE[i] for i in (0, 1, 2, 4, 5, 6, 7, 9))
_MOST_BARS = 30
_FAR_OUT = 3


def distances(concentration: Concentration, unit: str) -> Chart:
    edges = concentration.edges
    with chart(WIDTH, HEIGHT - 0.2) as figure:
        axes = figure.subplots()
        for shares, color, name in (
            (concentration.nearest, PALETTE[0], f"To the nearest {unit}"),
            (concentration.random, PALETTE[1], f"To a random {unit}"),
        ):
            axes.stairs(shares, edges, fill=True, color=color, alpha=0.7, label=name)
        axes.set(xlabel="Distance (1 is the median between random pairs)", xlim=(0, edges[-1]))
        axes.set_ylabel(f"Share of {unit}s")
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def variance_curve(spectrum: Spectrum) -> Chart:
    shares = spectrum.shares
    numbers, few = np.arange(1, len(shares) + 1), len(shares) <= _MOST_BARS
    with chart(WIDTH, HEIGHT - 0.2) as figure:
        axes = figure.subplots()
        axes.plot(numbers, shares.cumsum(), marker="o" * few, markersize=3, label="Running total")
        if few:
            axes.bar(numbers, shares, 0.6, color=PALETTE[1], label="Each component")
        else:
            edges = np.arange(len(shares) + 1) + 0.5
            axes.stairs(shares, edges, fill=True, color=PALETTE[1], label="Each component")
        axes.axhline(MOST_OF_THE_VARIANCE, color=MUTED, linestyle=":")
        axes.set(xlabel="Principal component", ylabel="Share of the variance")
        axes.set(xlim=(0.5, len(shares) + 0.5), ylim=(0, 1.03))
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def in_view(found: Map) -> NDArray[np.bool_]:
    """Leave out the few points so far out that they would squeeze all others into a corner."""
    low, high = np.quantile(found.points, [0.02, 0.98], axis=0)
    margin = np.where(high > low, _FAR_OUT * (high - low), np.inf)
    return ((found.points >= low - margin) & (found.points <= high + margin)).all(axis=1)


def row_map(found: Map, spectrum: Spectrum, target: Target) -> Chart:
    colors, keys = _class_colors(found) if target.classes else _value_colors(found)
    shown = in_view(found)
    points, colors = found.points[shown], colors[shown]
    with chart(WIDTH, HEIGHT + 0.2) as figure:
        axes = figure.subplots()
        for part, alpha in ((colors == MUTED, 0.35), (colors != MUTED, 1.0)):
            if part.any():
                x, y = points[part].T
                dots(axes, x, y, len(points), c=colors[part], alpha=alpha)
        first, second = (f"Component {i + 1} ({percent(spectrum.shares[i])})" for i in range(2))
        axes.set(xlabel=first, ylabel=second, xticks=[], yticks=[])
        _legend(axes, keys, target.name)
    return figure


def _class_colors(found: Map) -> tuple[NDArray[np.str_], list[tuple[str, str]]]:
    counts = Counter(label for label in found.targets if label is not None)
    common = [label for label, _ in counts.most_common(len(_COLORS))]
    common.sort(key=lambda label: natural_key(str(label)))
    tints = dict(zip(common, _COLORS, strict=False))
    colors = np.array([MUTED if each is None else tints.get(each, MUTED) for each in found.targets])
    keys = list(zip(short_names(common, 14), _COLORS, strict=False))
    return colors, keys + [("(others)", MUTED)] * bool((colors == MUTED).any())


def _value_colors(found: Map) -> tuple[NDArray[np.str_], list[tuple[str, str]]]:
    values = np.array(found.targets)
    low, high = np.sort(values)[[len(values) // 3, 2 * len(values) // 3]]
    low_side = values <= low if low == values.min() < values.max() else values < low
    high_side = values >= high if low < high == values.max() else values > high
    keys = [("High", PALETTE[2]), ("Middle", PALETTE[1]), ("Low", PALETTE[0])]
    colors = np.where(low_side, PALETTE[0], np.where(high_side, PALETTE[2], PALETTE[1]))
    return colors, [key for key in keys if key[1] in colors]


def _legend(axes: Axes, keys: list[tuple[str, str]], title: str) -> None:
    axes.figure.legend(
        [Line2D([], [], color=color, marker="o", linestyle="") for _, color in keys],
        [name for name, _ in keys],
        title=short(title, 18),
        loc="outside right center",
        labelcolor=INK,
        handletextpad=0.1,
    )
