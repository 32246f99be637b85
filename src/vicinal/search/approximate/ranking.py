"""Each row's order of the centroids.

`WordRanking` uses exact integer products and unfused arithmetic, so it is the same on any machine.
Saved models depend on it: docs/approximate.md specifies it.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers, round_up
from vicinal.base.threads import run, spans
from vicinal.kernels.compiler import inline, kernel
from vicinal.kernels.simd import convert, load, store
from vicinal.search.projection import AXES_IN_PANEL, as_panels, four_products
from vicinal.search.rows import Rows, as_rows
from vicinal.search.sketches import SQUARED_LENGTH, STEP, WORD_LENGTH, Sketches, sketch_words

_ROWS_IN_CACHE = 64
_TASK_SCORES = 1 << 18
_FARTHEST = 2.0**40  # times the usual length. Its square still fits in float32.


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


class Ranking(ABC):
    """Orders the centroids by their distance from a row."""

    def __init__(self, centroids: Centroids) -> None:
        self.centroids, self.count = centroids, len(centroids.points)

    @abstractmethod
    def scores(self, rows: Rows, ids: Integers) -> Array:
        """For each of these rows, float32 numbers that rise with the distance from each centroid.

        Infinite ones pad them to a multiple of 16.
        """

    def nearest(self, rows: Rows, ids: Integers, threads: int) -> Integers:
        """Each of these rows' cell. Of equally near centroids, it is the first."""
        cells = integers(len(ids))

        def assign(span: slice) -> None:
            cells[span] = self.scores(rows, ids[span]).argmin(axis=1)

        tasks = spans(len(ids), _TASK_SCORES // max(self.count, rows.width))
        run(assign, tasks, threads, 1e-11 * len(ids) * self.count * rows.width)
        return cells


class WordRanking(Ranking):
    def __init__(self, centroids: Centroids) -> None:
        super().__init__(centroids)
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
        words = sketch_words(rows, ids, self.centroids.center)
        scores = np.empty((len(words.codes), len(self._panels.steps)), np.float32)
        _fill_scores(self._panels, words, scores)
        return scores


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
