"""The coarse quantizer: centroids from k-means on a sample, and each row's order of them.

Any centroids give true distances, and good ones give speed.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, aligned, integers, round_up
from vicinal.base.threads import run, spans
from vicinal.kernels import ivf
from vicinal.kernels.ivf import FARTHEST, LONGEST_CENTROID
from vicinal.kernels.quantized import new_coder
from vicinal.kernels.rows import INT16_LENGTH, Rows, as_rows, some_rows
from vicinal.kernels.screen.sketches import (
    AXES_IN_PANEL,
    SQUARED_LENGTH,
    STEP,
    as_panels,
    int16_sketches,
)
from vicinal.kernels.screen.tile import LANE, PANEL
from vicinal.search.exact.axes import find_center

_TASK_SCORES = 1 << 18
_LARGEST_CODE = 70
_LEAST_SPACING = 8
_ROWS_FOR_EACH, _ROUNDS = 48, 3
_CELLS_IN_A_CLUSTER = 16


class Centroids(NamedTuple):
    """`points` are measured from `center`, and both are padded as sketches are. `unit` is a usual
    distance from the center."""

    center: Floats
    unit: float
    points: Floats


class CoarseQuantizer(ABC):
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


class Int16Quantizer(CoarseQuantizer):
    """Exact integer products and unfused arithmetic, so that it is the same on any machine.

    Saved models depend on every bit of it. A row less the center, and each centroid, is rounded to
    int16 at a length of 32,000. A score is half the centroid's squared length less the integer
    product of the two, in float32 and in terms of `unit`.
    """

    def __init__(self, centroids: Centroids) -> None:
        super().__init__(centroids)
        center, unit, points = centroids
        codes, measures = int16_sketches(as_rows(points.copy()), np.arange(self.count), center * 0)
        padded = round_up(self.count, AXES_IN_PANEL)
        whole = np.zeros((padded, len(center)), np.int16)
        whole[: self.count] = codes
        steps, halves = np.zeros(padded, np.float32), np.full(padded, np.inf, np.float32)
        with np.errstate(over="ignore", under="ignore"):
            steps[: self.count] = np.minimum(measures[:, STEP] / unit, FARTHEST / INT16_LENGTH)
            squares = measures[:, SQUARED_LENGTH] / unit / unit
            halves[: self.count] = np.minimum(squares, FARTHEST**2) / 2
        self._panels = ivf.CentroidPanels(as_panels(whole), steps, halves, unit)

    def scores(self, rows: Rows, ids: Integers) -> Array:
        sketches = int16_sketches(rows, ids, self.centroids.center)
        scores = np.empty((len(sketches.codes), len(self._panels.steps)), np.float32)
        ivf.fill_int16_scores(self._panels, sketches, scores)
        return scores


class Int8Quantizer(CoarseQuantizer):
    """A quicker order, from codes on one grid, for searches that are not stored."""

    def __init__(self, centroids: Centroids, width: int) -> None:
        super().__init__(centroids)
        self._center = centroids.center[: round_up(width, 8)]
        points = np.ascontiguousarray(centroids.points[:, : len(self._center)] / centroids.unit)
        with np.errstate(all="ignore"):
            longest = np.sqrt(np.einsum("ij,ij->i", points, points).max())
            scale = min(LONGEST_CENTROID / longest, _LARGEST_CODE / np.abs(points).max())
        scale = float(np.clip(scale, 2.0**-400, 2.0**400))
        self._scale, self._width = scale / centroids.unit, width
        tile = new_coder(width, 0).tile
        self._panels = aligned((round_up(self.count, PANEL) * (1 + tile.groups),), LANE, zeros=True)
        ivf.pack_centroids(points, self._center * 0, scale, tile, self._panels)
        # Fractions that break most ties, and infinities that pad.
        self._extras = np.full(round_up(self.count, 16), np.inf, np.float32)
        self._extras[: self.count] = np.arange(self.count) % 128 / 128

    def scores(self, rows: Rows, ids: Integers) -> Array:
        scores = np.empty((len(ids), len(self._extras)), np.float32)
        coder = new_coder(self._width, self.count)
        ivf.fill_int8_scores(
            rows, ids, self._center, self._scale, self._panels, self._extras, coder, scores
        )
        return scores

    def tells_centroids_apart(self) -> bool:
        center, _, points = self.centroids
        some = np.arange(0, self.count, -(-self.count // 64))
        with np.errstate(over="ignore"):
            rows = as_rows(np.ascontiguousarray((points[some] + center)[:, : self._width]))
        least = np.sort(self.scores(rows, np.arange(len(some))), axis=1)
        return bool(np.mean(least[:, 1] - least[:, 0] >= _LEAST_SPACING**2 / 2) >= 0.9)


def quickest_quantizer(centroids: Centroids, width: int) -> CoarseQuantizer:
    """Use int8 codes, unless outliers or tight clusters would make many centroids look alike."""
    quantizer = Int8Quantizer(centroids, width)
    return quantizer if quantizer.tells_centroids_apart() else Int16Quantizer(centroids)


def kmeans_sample(rows: Rows, count: int, seed: int) -> Integers:
    """The rows from which `count` centroids are learned."""
    size = min(rows.size // 2, _ROWS_FOR_EACH * count)
    return np.random.default_rng([seed, 0]).choice(rows.size, size, replace=False)


def find_centroids(
    rows: Rows, count: int, seed: int, threads: int, held_out: Array | None = None
) -> Centroids:
    """At most `count` centroids, numbered so that those near each other mostly come together."""
    sample = kmeans_sample(rows, count, seed)
    sample = sample if held_out is None else sample[~held_out[sample]]
    center, usual = find_center(rows)
    unit = usual if 2.0**-400 < usual < 2.0**400 else 1.0
    cells, _ = _lloyd(some_rows(rows, sample), count, center, unit, threads)
    clusters = -(-len(cells.points) // _CELLS_IN_A_CLUSTER)
    _, homes = _lloyd(as_rows(cells.points.copy()), clusters, center * 0, unit, threads)
    return cells._replace(points=cells.points[np.argsort(homes, kind="stable")])


def _lloyd(
    rows: Rows, count: int, center: Floats, unit: float, threads: int
) -> tuple[Centroids, Integers]:
    """Run k-means from the first rows. A centroid that is left with no rows is dropped."""
    cells = np.arange(min(count, rows.size))
    for _ in range(_ROUNDS):
        quantizer = quickest_quantizer(_means(rows, cells, center, unit), rows.width)
        cells = quantizer.nearest(rows, np.arange(rows.size), threads)
    return _means(rows, cells, center, unit), cells


def _means(rows: Rows, cells: Integers, center: Floats, unit: float) -> Centroids:
    sizes = np.bincount(cells)
    sums = np.zeros((len(sizes), len(center)))
    ivf.add_to_cell_sums(rows, cells, center, np.zeros(len(center)), sums)
    return Centroids(center, unit, sums[sizes > 0] / sizes[sizes > 0, None])
