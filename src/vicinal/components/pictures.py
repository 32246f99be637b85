"""Principal components of pictures, as pictures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from vicinal.base.wording import counted, percent
from vicinal.components.measure import Components
from vicinal.data.pictures.shapes import picture_shape
from vicinal.render.charts import chart

_ACROSS = 8
_MOST_AXES = 24
_SIZES = (2, 5, 10, 25, 50, 100, 250)
_MOST_SIZES = 6
_INCHES = 0.9


def mean_picture(result: Components) -> Figure:
    with chart(3, 0.4 + 3 * _aspect(result)) as figure:
        axes = figure.subplots()
        _show(axes, result, result.found.mean, _black_and_white(result))
        axes.set_title(f"The mean of {counted(len(result.rows), 'picture')}")
    return figure


def component_pictures(result: Components) -> Figure:
    """Show each axis with 0 as middle gray, stretched to its own contrast."""
    count = min(result.kept, _MOST_AXES, int(np.count_nonzero(result.found.spreads)))
    across, down = min(count, _ACROSS), -(-count // _ACROSS)
    height = down * (1.1 * _aspect(result) + 0.25) + 0.4
    with chart(max(3, 1.1 * across), height) as figure:
        for i, axis in enumerate(result.found.components[:count]):
            axes, reach = figure.add_subplot(down, across, i + 1), np.abs(axis).max()
            _show(axes, result, axis, (-reach, reach))
            axes.set_title(f"PC{i + 1}, {percent(result.found.shares[i])}", size=8.5, pad=3)
        figure.suptitle("The leading components")
    return figure


def reconstructions(result: Components) -> Figure:
    """Show some pictures above what more and more components make of them."""
    rows, limits = _examples(result), _black_and_white(result)
    sizes = [*(size for size in _SIZES if size < 0.8 * result.kept), result.kept][-_MOST_SIZES:]
    lines = [("Original", result.data.values[rows])]
    for size in sizes:
        share = percent(result.cumulative_shares[size - 1])
        lines.append((f"{counted(size, 'component')}\n{share}", result.rebuilt(size, rows)))
    height = 0.4 + _INCHES * _aspect(result) * len(lines)
    with chart(1.3 + _INCHES * max(len(rows), 4), height) as figure:
        grid = figure.subplots(len(lines), len(rows), squeeze=False)
        for line, (heading, pictures) in zip(grid, lines, strict=True):
            for axes, picture in zip(line, pictures, strict=True):
                _show(axes, result, picture, limits)
            line[0].text(-0.1, 0.5, heading, ha="right", va="center", transform=line[0].transAxes)
        figure.suptitle("Reconstructions, and the share of the variance that they hold")
    return figure


def _examples(result: Components) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).permutation(result.rows)[:_ACROSS])


def _black_and_white(result: Components) -> tuple[float, float]:
    """Go by the values, since digits from 0 to 16 may be stored as bytes too."""
    seen = np.vstack([result.data.values[_examples(result)], result.found.mean])
    return float(seen.min()), float(seen.max())


def _aspect(result: Components) -> float:
    height, width = picture_shape(result.data.row_shape) or (1, 1)
    return float(np.clip(height / width, 0.5, 2))


def _show(axes: Axes, result: Components, row: NDArray[Any], limits: tuple[float, float]) -> None:
    black, white = limits
    picture = ((row - black) / (white - black or 1)).clip(0, 1).reshape(result.data.row_shape)
    if picture.ndim == 3 and picture.shape[2] not in (1, 3):
        picture = np.moveaxis(picture, 0, 2)
    axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
    axes.set_axis_off()
