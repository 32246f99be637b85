"""k-means centroids, and each row's order of them.

That order comes from exact integer products and unfused arithmetic, so it is the same on any
machine. Saved models depend on it: docs/approximate.md specifies it.
"""

from typing import NamedTuple

import numpy as np

from vicinal.search.arrays import Array, Floats, Integers, integers, round_up
from vicinal.search.axes import find_center
from vicinal.search.compiler import inline, kernel
from vicinal.search.projection import AXES_IN_PANEL, as_panels, four_products
from vicinal.search.rows import Rows, as_rows
from vicinal.search.sketches import SQUARED_LENGTH, STEP, WORD_LENGTH, Sketches, sketch_words
from vicinal.search.threads import run, spans
from vicinal.search.vectors import convert, load, splat, store

_ROWS_FOR_EACH, _ROUNDS = 48, 4
_ROWS_IN_CACHE = 64
_TASK_SCORES = 1 << 18
_FARTHEST = 2.0**40  # times the usual length. Its square still fits in float32.
_CELLS_IN_A_DISTRICT = 16


class Centroids(NamedTuple):
    """`points` are measured from `center`, and both are padded as sketches are. `unit` is a usual
    distance from the center."""

    center: Floats
    unit: float
    points: Floats


class _Panels(NamedTuple):
    words: Array  # [panel, pair of columns, centroid, column of the pair]
    steps: Array
    halves: Array  # of the squared lengths
    unit: float


class Ranking:
    """Orders the centroids by their distance from a row."""

    def __init__(self, centroids: Centroids) -> None:
        self.centroids, self.count = centroids, len(centroids.points)
        center, unit, points = centroids
        codes, measures = sketch_words(as_rows(points.copy()), np.arange(self.count), center * 0)
        padded = round_up(self.count, AXES_IN_PANEL)
        whole = np.zeros((padded, len(center)), np.int16)
        whole[: self.count] = codes
        steps, halves = np.zeros(padded, np.float32), np.full(padded, np.inf, np.float32)
        with np.errstate(over="ignore", under="ignore"):
            steps[: self.count] = np.minimum(measures[:, STEP] / unit, _FARTHEST / WORD_LENGTH)
            halves[: self.count] = (
                np.minimum(measures[:, SQUARED_LENGTH] / unit / unit, _FARTHEST**2) / 2
            )
        self._panels = _Panels(as_panels(whole), steps, halves, unit)

    def scores(self, rows: Rows, ids: Integers) -> Array:
        """For each of these rows, numbers that rise with the distance from each centroid.

        Infinite ones pad them to a multiple of 16.
        """
        return self.scores_of(sketch_words(rows, ids, self.centroids.center))

    def scores_of(self, words: Sketches) -> Array:
        scores = np.empty((len(words.codes), len(self._panels.steps)), np.float32)
        _fill_scores(self._panels, words, scores)
        return scores

    def nearest(self, rows: Rows, ids: Integers, threads: int) -> Integers:
        """Each of these rows' cell. Of equally near centroids, it is the first."""
        cells = integers(len(ids))

        def assign(span: slice) -> None:
            cells[span] = self.scores(rows, ids[span]).argmin(axis=1)

        tasks = spans(len(ids), _TASK_SCORES // max(self.count, rows.width))
        run(assign, tasks, threads, 1e-11 * len(ids) * self.count * rows.width)
        return cells


@inline
def _store_scores(
    panels: _Panels, panel: int, words: Sketches, row: int, products: Array, out: Array
) -> None:
    at = panel * AXES_IN_PANEL
    step = np.float32(min(words.measures[row, STEP] / panels.unit, _FARTHEST / WORD_LENGTH))
    gains = convert(products, np.float32) * load(panels.steps, at, AXES_IN_PANEL) * step
    store(out, row * out.shape[1] + at, load(panels.halves, at, AXES_IN_PANEL) - gains)


@kernel
def _fill_scores(panels: _Panels, words: Sketches, out: Array) -> None:
    last = len(out) - 1
    for start in range(0, len(out), _ROWS_IN_CACHE):
        for panel in range(len(panels.words)):
            for first in range(start, min(start + _ROWS_IN_CACHE, len(out)), 4):
                products = four_products(panels.words, panel, words.codes, first)
                for slot in range(4):
                    _store_scores(
                        panels, panel, words, min(first + slot, last), products[slot], out
                    )


@kernel
def _add_to_sums(words: Sketches, cells: Integers, sums: Floats) -> None:
    width = sums.shape[1]
    for row, cell in enumerate(cells):
        step = splat(words.measures[row, STEP], 8)
        for j in range(0, width, 8):
            values = convert(load(words.codes, row * width + j, 8), np.float64) * step
            store(sums, cell * width + j, load(sums, cell * width + j, 8) + values)


def teachers(rows: Rows, count: int, seed: int) -> Integers:
    """The rows from which `count` centroids are learned."""
    size = min(rows.size // 2, _ROWS_FOR_EACH * count)
    return np.random.default_rng([seed, 0]).choice(rows.size, size, replace=False)


def find_centroids(rows: Rows, count: int, seed: int, threads: int) -> Centroids:
    """At most `count` centroids, numbered so that those near each other mostly come together."""
    center, usual = find_center(rows)
    unit = usual if 2.0**-400 < usual < 2.0**400 else 1.0
    points = _lloyd(sketch_words(rows, teachers(rows, count, seed), center), count, unit, threads)
    as_words = sketch_words(as_rows(points.copy()), np.arange(len(points)), center * 0)
    districts = _lloyd(as_words, -(-len(points) // _CELLS_IN_A_DISTRICT), unit, threads)
    homes = Ranking(Centroids(center * 0, unit, districts)).scores_of(as_words).argmin(axis=1)
    return Centroids(center, unit, points[np.argsort(homes, kind="stable")])


def _lloyd(words: Sketches, count: int, unit: float, threads: int) -> Floats:
    """Start from the first rows. A centroid that is left with none is dropped."""
    points = words.codes[:count] * words.measures[:count, STEP, None]
    cells, origin = integers(len(words.codes)), np.zeros(points.shape[1])
    for _ in range(_ROUNDS):
        ranking = Ranking(Centroids(origin, unit, points))

        def assign(span: slice, ranking: Ranking = ranking) -> None:
            part = Sketches(words.codes[span], words.measures[span])
            cells[span] = ranking.scores_of(part).argmin(axis=1)

        tasks = spans(len(cells), _TASK_SCORES // max(len(points), len(origin)))
        run(assign, tasks, threads, 1e-11 * len(cells) * points.size)
        sums, sizes = np.zeros(points.shape), np.bincount(cells, minlength=len(points))
        _add_to_sums(words, cells, sums)
        points = sums[sizes > 0] / sizes[sizes > 0, None]
    return points
