"""A quicker order of the centroids, from bytes on one grid, for searches that are not stored."""

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, aligned, round_up
from vicinal.kernels.compiler import kernel
from vicinal.kernels.simd import convert, load, store
from vicinal.search.approximate.ranking import Centroids, Ranking, WordRanking
from vicinal.search.approximate.rough_codes import Coder, encode, enter_query, new_coder, set_center
from vicinal.search.rows import Rows, as_rows, prefetch_row
from vicinal.search.tile import (
    LANE,
    PANEL,
    QUERIES,
    Tile,
    fill_sums,
    lane_limit,
    pack_row,
)

# In codes. These lengths keep a 16-bit lane from wrapping around.
_LONGEST_CENTROID, _LONGEST_ROW = 115, 230
_LARGEST_CODE = 70
_LEAST_SPACING = 8
_MOST_SHRINKINGS = 40


class ByteRanking(Ranking):
    def __init__(self, centroids: Centroids, width: int) -> None:
        super().__init__(centroids)
        self._center = centroids.center[: round_up(width, 8)]
        points = np.ascontiguousarray(centroids.points[:, : len(self._center)] / centroids.unit)
        with np.errstate(all="ignore"):
            longest = np.sqrt(np.einsum("ij,ij->i", points, points).max())
            scale = min(_LONGEST_CENTROID / longest, _LARGEST_CODE / np.abs(points).max())
        scale = float(np.clip(scale, 2.0**-400, 2.0**400))
        self._scale, self._width = scale / centroids.unit, width
        tile = new_coder(width, 0).tile
        self._panels = aligned((round_up(self.count, PANEL) * (1 + tile.groups),), LANE)
        self._panels[:] = 0
        _pack(points, self._center * 0, scale, tile, self._panels)
        # Fractions that break most ties, and infinities that pad.
        self._extras = np.full(round_up(self.count, 16), np.inf, np.float32)
        self._extras[: self.count] = np.arange(self.count) % 128 / 128

    def scores(self, rows: Rows, ids: Integers) -> Array:
        scores = np.empty((len(ids), len(self._extras)), np.float32)
        coder = new_coder(self._width, self.count)
        _fill_scores(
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


def quickest_ranking(centroids: Centroids, width: int) -> Ranking:
    """Bytes, unless outliers or tight clusters would make many centroids look alike."""
    ranking = ByteRanking(centroids, width)
    return ranking if ranking.tells_centroids_apart() else WordRanking(centroids)


@kernel
def _pack(points: Floats, origin: Floats, scale: float, tile: Tile, panels: Array) -> None:
    for i in range(len(points)):
        at = (i & -PANEL) * (1 + tile.groups) + i % PANEL
        pack_row(points[i], origin, scale, False, tile.codes, tile.groups, panels, at)


@kernel
def _fill_scores(
    rows: Rows,
    ids: Integers,
    center: Floats,
    scale: float,
    panels: Array,
    extras: Array,
    coder: Coder,
    out: Array,
) -> None:
    tile = coder.tile
    set_center(coder, center)
    for first in range(0, len(ids), QUERIES):
        used = min(QUERIES, len(ids) - first)
        for slot in range(used):
            prefetch_row(rows, ids[min(first + slot + QUERIES, len(ids) - 1)])
            for shrinking in range(_MOST_SHRINKINGS):  # A far row is drawn in toward the center.
                encode(coder, rows, ids[first + slot], scale * 0.7**shrinking)
                if enter_query(coder, slot) <= _LONGEST_ROW**2:
                    break
        fill_sums(tile, panels, 0, tile.sums.shape[1] - PANEL, False)
        for slot in range(used):
            for j in range(0, len(extras), 16):
                halves = convert(load(tile.sums[slot], j, 16), np.int32) - lane_limit(0.0)
                store(out[first + slot], j, convert(halves, np.float32) + load(extras, j, 16))
