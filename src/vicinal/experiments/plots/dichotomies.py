"""Dichotomies drawn on their points: one small panel each, with its hypothesis shaded."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise, product
from operator import mul

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon, Rectangle

from vicinal.base.errors import InputError
from vicinal.base.wording import counted
from vicinal.experiments.plots.marks import draw
from vicinal.experiments.wording import labelings_text
from vicinal.render.charts import FAINT, INK, MUTED, PALETTE, Chart, label
from vicinal.theory import Dichotomies, Hypothesis, ShatteredSet, Shattering
from vicinal.theory.classes.boxes import Box
from vicinal.theory.classes.convex import Hull
from vicinal.theory.classes.half_spaces import HalfSpace
from vicinal.theory.classes.points import Labeling, Point, PointSet, labels_of

Panel = tuple[Labeling, Hypothesis | None]

_MOST_PANELS = 32
_MOST_COLUMNS = 200
_PIXELS = 60
_ONE, _SHADE, _MISSING = PALETTE[0], "#d3e5f6", PALETTE[2]


@draw.register
def _dichotomies_plot(found: Dichotomies, figure: Chart) -> None:
    n = len(found.points)
    count = f"{'' if found.complete else 'at least '}{len(found):,}"
    claim = f"{count} of the {labelings_text(n)} labelings of {counted(n, 'point')}"
    _gallery(found, claim, figure)


@draw.register
def _witness_plot(witness: ShatteredSet, figure: Chart) -> None:
    if witness.dichotomies is None:
        figure.set_size_inches(6.4, 1)
        figure.suptitle(f"{label(witness.hypothesis_class.name, 40)}: no point was shattered")
    else:
        _gallery(witness.dichotomies, f"the VC dimension is at least {witness.lower_bound}", figure)


@draw.register
def _shattering_plot(answer: Shattering, figure: Chart) -> None:
    hypotheses, points = answer.hypothesis_class, answer.points
    if answer.missing:
        absent = "impossible" if answer.impossible else "not found"
        claim = f"a labeling that is {absent}"
        _draw_panels(points, [(answer.missing, None)], absent, figure)
    else:
        claim = f"{counted(len(points), 'point')} shattered{_sample_note(1 << len(points))}"
        labelings = [labels_of(mask, len(points)) for mask in _evenly_spaced(1 << len(points))]
        panels = [(labels, hypotheses.realize(points, labels)) for labels in labelings]
        _draw_panels(points, panels, "not found", figure)
    figure.suptitle(f"{label(hypotheses.name, 40)}: {claim}", wrap=True)


def _gallery(found: Dichotomies, claim: str, figure: Chart) -> None:
    n = len(found.points)
    title = f"{label(found.hypothesis_class.name, 40)}: {claim}{_sample_note(len(found))}"
    panels: list[Panel] = [found[i] for i in _evenly_spaced(len(found))]
    if 1 << n <= _MOST_PANELS:
        panels += [(labels_of(m, n), None) for m in range(1 << n) if m not in found.masks]
    _draw_panels(found.points, panels, "impossible" if found.complete else "not found", figure)
    figure.suptitle(title, wrap=True)


def _evenly_spaced(count: int) -> Sequence[int]:
    if count <= _MOST_PANELS:
        return range(count)
    return [(2 * i + 1) * count // (2 * _MOST_PANELS) for i in range(_MOST_PANELS)]


def _sample_note(count: int) -> str:
    return f" ({_MOST_PANELS} shown)" if count > _MOST_PANELS else ""


def _draw_panels(points: PointSet, panels: list[Panel], absent: str, figure: Chart) -> None:
    if not points:
        raise InputError("There are no points to draw. Give one or more.")
    if points.names or points.dimension > 2:
        _draw_table(points, panels, absent, figure)
        return
    window = _Window(points)
    columns = min(len(panels), 4 if len(panels) <= 16 or points.dimension == 1 else 8)
    rows = math.ceil(len(panels) / columns)
    inches = max(6.4, 1.3 * columns, 2 * columns * (points.dimension == 1))
    pitch = window.height + (0.24 if points.dimension == 2 else 0.16)
    side = min(inches / columns / 1.1, 3)
    rules_fit = all(len(str(hypothesis)) <= 17 * side for _, hypothesis in panels)
    figure.set_size_inches(inches, 0.9 + rows * pitch * side)
    axes = figure.subplots()
    for i, (labels, hypothesis) in enumerate(panels):
        corner = (1.1 * (i % columns), -pitch * (i // columns))
        window.draw(axes, corner, (labels, hypothesis))
        caption = absent if hypothesis is None else str(hypothesis) * rules_fit
        color = _MISSING if hypothesis is None else INK
        below = corner[0] + 0.5, corner[1] - 0.03
        axes.text(*below, caption, color=color, fontsize=8, ha="center", va="top")
    top = window.height + 0.02
    axes.set(xlim=(-0.05, 1.1 * columns - 0.05), ylim=(top - rows * pitch, top), aspect=1)
    axes.set_axis_off()
    keys: list[Line2D | Patch] = [
        Line2D([], [], marker="o", ls="", color=_ONE, label="labeled 1"),
        Line2D([], [], marker="o", ls="", color=INK, mfc="white", label="labeled 0"),
        Patch(color=_SHADE, label="where the hypothesis says 1"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=3)


class _Window:
    """The part of the plane around the points, mapped exactly onto a panel one unit wide."""

    def __init__(self, points: PointSet) -> None:
        ends = [(axis.values[0], axis.values[-1]) for axis in points.ranked_axes]
        spans = [high - low for low, high in ends]
        widest = max(spans) or Fraction(1)
        self.sizes = [(span if 0 < 4 * span < widest else widest) * 8 / 5 for span in spans]
        self.lows = [(a + b - size) / 2 for (a, b), size in zip(ends, self.sizes, strict=True)]
        self.height = 1.0 if points.dimension == 2 else 0.2
        self.places = np.array([self._place(point) for point in points.exact])

    def draw(self, axes: Axes, corner: tuple[float, float], panel: Panel) -> None:
        labels, hypothesis = panel
        edge = _MISSING if hypothesis is None else MUTED
        axes.add_patch(Rectangle(corner, 1, self.height, fill=False, ec=edge, lw=0.8, zorder=3))
        if isinstance(hypothesis, Box | HalfSpace | Hull):
            if outline := self._outline(hypothesis):
                axes.add_patch(Polygon(np.add(outline, corner), fc=_SHADE, ec=_ONE, lw=0.8))
        elif hypothesis is not None:
            extent = (corner[0], corner[0] + 1, corner[1], corner[1] + self.height)
            colors = ListedColormap(["white", _SHADE])
            axes.imshow(self._pixels(hypothesis), colors, vmin=0, vmax=1, extent=extent)
        x, y = (self.places + corner).T
        size, width = np.clip(300 / len(labels), 4, 36), 0.9 if len(labels) < 30 else 0.4
        faces, edges = np.where(labels, _ONE, "white"), np.where(labels, _ONE, INK)
        axes.scatter(x, y, size, faces, edgecolors=list(edges), linewidths=width, zorder=4)

    def _place(self, point: Point) -> tuple[float, float]:
        parts = zip(point, self.lows, self.sizes, strict=True)
        shares = [float((x - low) / size) for x, low, size in parts]
        return shares[0], shares[1] if len(shares) == 2 else self.height / 2

    def _outline(self, hypothesis: Box | HalfSpace | Hull) -> list[tuple[float, float]]:
        if isinstance(hypothesis, Hull):
            return list(map(self._place, hypothesis.corners))
        if isinstance(hypothesis, HalfSpace):
            walls = [(hypothesis.weights, hypothesis.threshold)]
        else:
            walls = [
                (tuple(sign * (i == axis) for i in range(2)), sign * end)
                for axis, side in enumerate(hypothesis.sides)
                for sign, end in zip((1, -1), side, strict=True)
                if end is not None
            ]
        shape = [(Fraction(u), Fraction(v)) for u, v in ((0, 0), (1, 0), (1, 1), (0, 1))]
        for weights, threshold in walls:
            slopes = list(map(mul, weights, self.sizes))
            shape = _clipped(shape, slopes, threshold - sum(map(mul, weights, self.lows)))
        return [(float(u), float(v) * self.height) for u, v in shape]

    def _pixels(self, hypothesis: Hypothesis) -> np.ndarray:
        steps = [Fraction(2 * i + 1, 2 * _PIXELS) for i in range(_PIXELS)]
        ticks = [
            [a + s * size for s in steps] for a, size in zip(self.lows, self.sizes, strict=True)
        ]
        try:
            answers = hypothesis(PointSet(list(product(*ticks)), len(ticks)))
        except (ValueError, ArithmeticError) as error:
            raise InputError(f"{hypothesis} fails around the points: {error}") from error
        return answers.reshape(_PIXELS, -1).T[::-1]


def _clipped(
    shape: list[tuple[Fraction, Fraction]], slopes: list[Fraction], threshold: Fraction
) -> list[tuple[Fraction, Fraction]]:
    """The part of a convex polygon where the weighted sum exceeds the threshold."""
    kept = []
    for start, end in pairwise(shape + shape[:1]):
        a, b = (sum(map(mul, slopes, each)) - threshold for each in (start, end))
        if a > 0:
            kept.append(start)
        if (a > 0) != (b > 0):
            u, v = (p + (q - p) * a / (a - b) for p, q in zip(start, end, strict=True))
            kept.append((u, v))
    return kept


def _draw_table(points: PointSet, panels: list[Panel], absent: str, figure: Chart) -> None:
    """Points with no place in the plane get a column each."""
    cells = np.array([labels[:_MOST_COLUMNS] for labels, _ in panels])
    figure.set_size_inches(7.2, 1.5 + 0.2 * len(panels))
    axes = figure.subplots()
    axes.pcolormesh(cells, cmap=ListedColormap([FAINT, _ONE]), vmin=0, vmax=1, ec="white")
    rules = [absent if rule is None else label(rule, 44) for _, rule in panels]
    axes.set_yticks(np.arange(len(panels)) + 0.5, rules, fontsize=8)
    for text, (_, rule) in zip(axes.get_yticklabels(), panels, strict=True):
        text.set_color(_MISSING if rule is None else INK)
    ticks = range(0, cells.shape[1], math.ceil(cells.shape[1] / 12))
    names = [label(points.names[i], 8) if points.names else str(i + 1) for i in ticks]
    axes.set_xticks(np.array(ticks) + 0.5, names)
    cut = f"; the first {_MOST_COLUMNS}" if len(points) > _MOST_COLUMNS else ""
    axes.set(xlabel=f"Point (dark is 1, light is 0{cut})", ylim=(len(panels), 0))
    axes.grid(False)
