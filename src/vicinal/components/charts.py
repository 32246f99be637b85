"""Principal components as charts: variance, the map, and the axes as loadings or as pictures."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from vicinal.base.arrays import Floats
from vicinal.base.wording import counted, percent
from vicinal.components.measure import Components
from vicinal.data.columns.infer import read_as
from vicinal.data.columns.numbers import read_numbers
from vicinal.data.dataset import CategoryColumn
from vicinal.data.pictures.files import picture_shape
from vicinal.data.table import Cells
from vicinal.render.charts import DIVERGING, INK, MUTED, PALETTE, chart, label, log_scale

_MOST_BARS = 40
_MOST_POINTS = 20_000
_MOST_CLASSES = 50
_MARKERS = "os^Dv"
_LETTER_SIZE = np.array([0.015, 0.03])  # as a share of the map's width and height
_NO_LABEL = "#c8ccd1"
_MOST_COLUMNS, _MOST_AXES = 30, 8


_PICTURES_ACROSS = 8
_MOST_PICTURED_AXES = 24
_REBUILT_COUNTS = (2, 5, 10, 25, 50, 100, 250)
_MOST_REBUILT_COUNTS = 6
_PICTURE_INCHES = 0.9


def variance_curve(result: Components) -> Figure:
    shares, running, kept = result.found.shares, result.cumulative_shares, result.kept
    numbers = np.arange(1, len(shares) + 1)
    with chart() as figure:
        axes = figure.subplots()
        few = len(shares) <= _MOST_BARS
        axes.plot(numbers, running, marker="o" if few else "", markersize=4, label="Running total")
        if few:
            axes.bar(numbers, shares, color=PALETTE[1], width=0.6, label="Each component")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.set_xlim(0.5, len(shares) + 0.5)
        else:
            axes.plot(numbers, shares, color=PALETTE[1], label="Each component")
            log_scale(axes)
        axes.vlines(kept, 0, running[kept - 1], MUTED, ":", label="Last one kept")
        axes.plot(kept, running[kept - 1], "o", color=INK)
        axes.set(xlabel="Component", ylabel="Share of the variance", ylim=(0, 1.03))
        axes.set_title(
            f"{percent(running[kept - 1])} of the variance in {counted(kept, 'component')}"
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside lower center", ncols=3)
    return figure


def code_map(result: Components) -> Figure:
    """Plot the first two codes, in random order so that no class hides the others."""
    all_rows = result.rows
    rows = np.random.default_rng(0).permutation(all_rows)[:_MOST_POINTS]
    # In sorted pieces, which a memory map reads quickly and which stay small.
    points, order = np.empty((len(rows), 2)), np.argsort(rows)
    for piece in np.array_split(order, len(rows) // 500 + 1):
        points[piece] = result.codes(2, rows[piece])
    size = float(np.clip(30_000 / len(rows), 3, 24))
    with chart(7.2, 5.4) as figure:
        axes, labels = figure.subplots(), result.data.labels
        if labels is None:
            _dots(axes, points, size, alpha=0.6)
        elif (values := _color_values(labels)) is not None:
            _dots(axes, points[np.isnan(values[rows])], size, c=_NO_LABEL)
            dots = _dots(axes, points, size, c=values[rows])
            figure.colorbar(dots, label=label(labels.name), shrink=0.7, aspect=30)
        else:
            _scatter_classes(axes, points, size, labels.take(rows))
        first, second = (f"PC{i + 1} ({percent(result.found.shares[i])})" for i in range(2))
        noun = "picture" if picture_shape(result.data.row_shape) else "row"
        shown = counted(len(rows), noun)
        if len(rows) < len(all_rows):
            shown = f"{len(rows):,} random {noun}s of {len(all_rows):,}"
        axes.set(xlabel=first, ylabel=second, title=f"The first two components of {shown}")
    return figure


def loadings_chart(result: Components) -> Figure:
    """Show the first axes' weights on the columns that matter most to them."""
    loadings = result.found.components[: min(result.kept, _MOST_AXES)].T
    columns = np.sort(np.argsort(-np.abs(loadings).max(axis=1), kind="stable")[:_MOST_COLUMNS])
    shown, names = loadings[columns], result.data.names
    with chart(3 + 0.65 * shown.shape[1], 1.2 + 0.28 * len(shown)) as figure:
        axes = figure.subplots()
        axes.imshow(shown, cmap=DIVERGING, vmin=-1, vmax=1, aspect="auto")
        for (row, column), value in np.ndenumerate(shown):
            color = "white" if abs(value) > 0.6 else INK
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=color)
        heads = [f"PC{i + 1}\n{percent(result.found.shares[i])}" for i in range(shown.shape[1])]
        axes.set_xticks(range(len(heads)), heads)
        axes.set_yticks(range(len(shown)), [label(names[i] if names else i + 1) for i in columns])
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)
        axes.grid(False)
        part = f" of the {len(shown)} weightiest columns" if len(shown) < len(loadings) else ""
        figure.suptitle(f"Loadings{part}")
    return figure


def mean_picture(result: Components) -> Figure:
    with chart(3, 0.4 + 3 * _aspect(result)) as figure:
        axes = figure.subplots()
        _draw_picture(axes, result, result.found.mean, _gray_limits(result))
        axes.set_title(f"The mean of {counted(len(result.rows), 'picture')}")
    return figure


def component_pictures(result: Components) -> Figure:
    """Show each axis with 0 as middle gray, stretched to its own contrast."""
    count = min(result.kept, _MOST_PICTURED_AXES, int(np.count_nonzero(result.found.spreads)))
    across, down = min(count, _PICTURES_ACROSS), -(-count // _PICTURES_ACROSS)
    height = down * (1.1 * _aspect(result) + 0.25) + 0.4
    with chart(max(3, 1.1 * across), height) as figure:
        for i, axis in enumerate(result.found.components[:count]):
            axes, largest = figure.add_subplot(down, across, i + 1), np.abs(axis).max()
            _draw_picture(axes, result, axis, (-largest, largest))
            axes.set_title(f"PC{i + 1}, {percent(result.found.shares[i])}", size=8.5, pad=3)
        figure.suptitle("The leading components")
    return figure


def reconstructions(result: Components) -> Figure:
    """Show some pictures above what more and more components make of them."""
    rows, limits = _example_rows(result), _gray_limits(result)
    fewer = [count for count in _REBUILT_COUNTS if count < 0.8 * result.kept]
    lines = [("Original", result.data.values[rows])]
    for count in [*fewer, result.kept][-_MOST_REBUILT_COUNTS:]:
        share = percent(result.cumulative_shares[count - 1])
        lines.append((f"{counted(count, 'component')}\n{share}", result.rebuilt(count, rows)))
    height = 0.4 + _PICTURE_INCHES * _aspect(result) * len(lines)
    with chart(1.3 + _PICTURE_INCHES * max(len(rows), 4), height) as figure:
        grid = figure.subplots(len(lines), len(rows), squeeze=False)
        for line, (heading, pictures) in zip(grid, lines, strict=True):
            for axes, picture in zip(line, pictures, strict=True):
                _draw_picture(axes, result, picture, limits)
            line[0].text(-0.1, 0.5, heading, ha="right", va="center", transform=line[0].transAxes)
        figure.suptitle("Reconstructions, and the share of the variance that they hold")
    return figure


def _dots(axes: Axes, points: Floats, size: float, **style: Any) -> PathCollection:
    return axes.scatter(points[:, 0], points[:, 1], size, linewidths=0, **style)


def _color_values(labels: Cells) -> Floats | None:
    """Return the labels as numbers for a color scale, or None if they look like classes."""
    numbers = read_numbers(labels)
    if labels.declared_category or not numbers.is_number_column:
        return None
    values = np.where(np.isfinite(numbers.values), numbers.values, np.nan)
    distinct = np.unique(values[~np.isnan(values)])
    if not (distinct % 1).any():
        counts_up = len(distinct) > 1 and distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
        if len(distinct) <= (_MOST_CLASSES if counts_up else 3):
            return None
    return values


def _scatter_classes(axes: Axes, points: Floats, size: float, labels: Cells) -> None:
    column, codes = read_as(labels, "category", [])
    assert isinstance(column, CategoryColumn)
    levels = column.levels
    by_size = np.argsort(-np.bincount(codes, minlength=len(levels)), kind="stable")
    common = [code for code in by_size.tolist() if levels[code]][:_MOST_CLASSES]
    common.sort(key=lambda code: re.sub(r"\d+", lambda n: n[0].zfill(20), levels[code].casefold()))
    ranks = np.full(len(levels), -1)
    ranks[common] = range(len(common))
    ranks = ranks[codes]
    _dots(axes, points[ranks < 0], size, c=_NO_LABEL)
    shapes, colors = np.divmod(ranks, len(PALETTE))
    for shape, marker in enumerate(_MARKERS):
        dots = shapes == shape
        tints = np.array(PALETTE)[colors[dots]]
        _dots(axes, points[dots], size, c=tints, marker=marker, alpha=0.8)
    keys = [
        (label(levels[code], 20), PALETTE[i % len(PALETTE)], _MARKERS[i // len(PALETTE)])
        for i, code in enumerate(common)
    ]
    if len(common) > len(PALETTE):
        _name_classes(axes, points, ranks, [levels[code] for code in common])
    if (ranks < 0).any():
        has_more = len(levels) > len(common) + ("" in levels)
        keys.append(("(others)" if has_more else "(none)", _NO_LABEL, "o"))
    axes.figure.legend(
        [Line2D([], [], color=color, marker=marker, linestyle="") for _, color, marker in keys],
        [name for name, _, _ in keys],
        title=label(labels.name, 20),
        loc="outside right center",
        ncols=1 + (len(keys) > 26),
        fontsize=8.5,
        labelspacing=0.3,
        handletextpad=0.1,
        columnspacing=0.5,
    )


def _name_classes(axes: Axes, points: Floats, ranks: NDArray[np.intp], names: list[str]) -> None:
    """Where colors repeat, write each class at its median, if no other name is in the way."""
    outline = [withStroke(linewidth=2.5, foreground="white")]
    letter = np.ptp(points, 0) * _LETTER_SIZE
    written: list[tuple[Floats, Floats]] = []
    for rank, name in enumerate(label(name, 12) for name in names):
        if not (ranks == rank).any():
            continue
        middle, extent = np.median(points[ranks == rank], axis=0), letter * [len(name) + 1, 1] / 2
        if all((abs(middle - other) > extent + its_extent).any() for other, its_extent in written):
            axes.annotate(
                name, tuple(middle), ha="center", va="center", size=8, path_effects=outline
            )
            written.append((middle, extent))


def _example_rows(result: Components) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).permutation(result.rows)[:_PICTURES_ACROSS])


def _gray_limits(result: Components) -> tuple[float, float]:
    """The values drawn as black and white. The type cannot tell: bytes may only go up to 16."""
    seen = np.vstack([result.data.values[_example_rows(result)], result.found.mean])
    return float(seen.min()), float(seen.max())


def _aspect(result: Components) -> float:
    height, width = picture_shape(result.data.row_shape) or (1, 1)
    return float(np.clip(height / width, 0.5, 2))


def _draw_picture(
    axes: Axes, result: Components, row: NDArray[Any], limits: tuple[float, float]
) -> None:
    black, white = limits
    picture = ((row - black) / (white - black or 1)).clip(0, 1).reshape(result.data.row_shape)
    if picture.ndim == 3 and picture.shape[2] not in (1, 3):
        picture = np.moveaxis(picture, 0, 2)
    axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
    axes.set_axis_off()
