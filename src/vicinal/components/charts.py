"""Principal components as charts: variance, the map, and the axes as loadings or as pictures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.wording import counted, percent
from vicinal.components.measure import Components
from vicinal.data.columns.infer import read_as
from vicinal.data.columns.numbers import read_numbers
from vicinal.data.dataset import CategoryColumn
from vicinal.data.pictures.files import picture_shape
from vicinal.data.table import Cells
from vicinal.render.charts import (
    DIVERGING,
    INK,
    MUTED,
    NO_LABEL,
    PALETTE,
    as_image,
    chart,
    label,
    scatter_classes,
    scree_plot,
)

_MOST_POINTS = 20_000
_MOST_CLASSES = 50
_LETTER_SIZE = np.array([0.015, 0.03])  # as a share of the map's width and height
_MOST_COLUMNS, _MOST_AXES = 30, 8
_PICTURES_ACROSS = 8
_MOST_PICTURED_AXES = 24
_REBUILT_COUNTS = (2, 5, 10, 25, 50, 100, 250)
_MOST_REBUILT_COUNTS = 6
_PICTURE_INCHES = 0.9


def variance_curve(result: Components) -> Figure:
    kept, share = result.kept, result.cumulative_shares[result.kept - 1]
    with chart() as figure:
        scree_plot(axes := figure.subplots(), result.found.shares)
        axes.vlines(kept, 0, share, MUTED, ":", label="Last one kept")
        axes.plot(kept, share, "o", color=INK)
        axes.set_title(f"{percent(share)} of the variance in {counted(kept, 'component')}")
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
    style: dict[str, Any] = {"s": np.clip(30_000 / len(rows), 3, 24), "lw": 0}
    with chart(7.2, 5.4) as figure:
        axes, labels, (x, y) = figure.subplots(), result.data.labels, points.T
        if labels is None:
            axes.scatter(x, y, alpha=0.6, **style)
        elif (values := _color_values(labels)) is not None:
            missing = np.isnan(values[rows])
            axes.scatter(x[missing], y[missing], c=NO_LABEL, **style)
            dots = axes.scatter(x, y, c=values[rows], **style)
            figure.colorbar(dots, label=label(labels.name), shrink=0.7, aspect=30)
        else:
            column, codes = read_as(labels.take(rows), "category", [])
            assert isinstance(column, CategoryColumn)
            names = [column.levels[code] for code in codes]
            shown = scatter_classes(axes, points, names, labels.name, _MOST_CLASSES, **style)
            if len(shown) > len(PALETTE):
                _name_classes(axes, points, np.array(names, object), shown)
        first, second = (f"PC{i + 1} ({percent(result.found.shares[i])})" for i in range(2))
        noun = "picture" if picture_shape(result.data.row_shape) else "row"
        which = f"{len(rows):,} of " * (len(rows) < len(all_rows)) + counted(len(all_rows), noun)
        axes.set(xlabel=first, ylabel=second, title=f"The first two components of {which}")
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
        part = f" of the {len(shown)} most important columns" if len(shown) < len(loadings) else ""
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


def _name_classes(axes: Axes, points: Floats, labels: Array, classes: list[str]) -> None:
    """Where colors repeat, write each class at its median, if no other name is in the way."""
    outline = [withStroke(linewidth=2.5, foreground="white")]
    letter = np.ptp(points, 0) * _LETTER_SIZE
    written: list[tuple[Floats, Floats]] = []
    for each in classes:
        name, middle = label(each, 12), np.median(points[labels == each], axis=0)
        extent = letter * [len(name) + 1, 1] / 2
        if all((abs(middle - other) > extent + its_extent).any() for other, its_extent in written):
            axes.annotate(
                name, tuple(middle), ha="center", va="center", size=8, path_effects=outline
            )
            written.append((middle, extent))


def _example_rows(result: Components) -> Integers:
    return np.sort(np.random.default_rng(0).permutation(result.rows)[:_PICTURES_ACROSS])


def _gray_limits(result: Components) -> tuple[float, float]:
    """The values drawn as black and white. The type cannot tell: bytes may only go up to 16."""
    seen = np.vstack([result.data.values[_example_rows(result)], result.found.mean])
    return float(seen.min()), float(seen.max())


def _aspect(result: Components) -> float:
    height, width = picture_shape(result.data.row_shape) or (1, 1)
    return float(np.clip(height / width, 0.5, 2))


def _draw_picture(axes: Axes, result: Components, row: Array, limits: tuple[float, float]) -> None:
    axes.imshow(as_image(row, result.data.row_shape, *limits), cmap="gray", vmin=0, vmax=1)
    axes.set_axis_off()
