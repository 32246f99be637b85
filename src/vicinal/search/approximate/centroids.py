"""k-means on a sample of the rows. Any centroids give true distances; good ones give speed."""

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.kernels.compiler import kernel
from vicinal.kernels.simd import load, maximum, minimum, store
from vicinal.search.approximate.byte_ranking import quickest_ranking
from vicinal.search.approximate.ranking import Centroids
from vicinal.search.axes import find_center
from vicinal.search.rows import Rows, as_rows, read_row, some_rows

_ROWS_FOR_EACH, _ROUNDS = 48, 3
_CELLS_IN_A_DISTRICT = 16
_FARTHEST = 2.0**450  # from the center, in any column, so that no sum overflows


def teachers(rows: Rows, count: int, seed: int) -> Integers:
    """The rows from which `count` centroids are learned."""
    size = min(rows.size // 2, _ROWS_FOR_EACH * count)
    return np.random.default_rng([seed, 0]).choice(rows.size, size, replace=False)


def find_centroids(
    rows: Rows, count: int, seed: int, threads: int, held_out: Array | None = None
) -> Centroids:
    """At most `count` centroids, numbered so that those near each other mostly come together."""
    sample = teachers(rows, count, seed)
    sample = sample if held_out is None else sample[~held_out[sample]]
    center, usual = find_center(rows)
    unit = usual if 2.0**-400 < usual < 2.0**400 else 1.0
    cells, _ = _lloyd(some_rows(rows, sample), count, center, unit, threads)
    as_points, districts = (
        as_rows(cells.points.copy()),
        -(-len(cells.points) // _CELLS_IN_A_DISTRICT),
    )
    _, homes = _lloyd(as_points, districts, center * 0, unit, threads)
    return cells._replace(points=cells.points[np.argsort(homes, kind="stable")])


def _lloyd(
    rows: Rows, count: int, center: Floats, unit: float, threads: int
) -> tuple[Centroids, Integers]:
    """Start from the first rows. A centroid that is left with none is dropped."""
    cells = np.arange(min(count, rows.size))
    for _ in range(_ROUNDS):
        ranking = quickest_ranking(_means(rows, cells, center, unit), rows.width)
        cells = ranking.nearest(rows, np.arange(rows.size), threads)
    return _means(rows, cells, center, unit), cells


def _means(rows: Rows, cells: Integers, center: Floats, unit: float) -> Centroids:
    sizes = np.bincount(cells)
    sums = np.zeros((len(sizes), len(center)))
    _add_to_sums(rows, cells, center, np.zeros(len(center)), sums)
    return Centroids(center, unit, sums[sizes > 0] / sizes[sizes > 0, None])


@kernel
def _add_to_sums(rows: Rows, cells: Integers, center: Floats, point: Floats, sums: Floats) -> None:
    for row, cell in enumerate(cells):
        read_row(rows, row, point, 0)
        for j in range(0, len(center), 8):
            gaps = minimum(maximum(load(point, j, 8) - load(center, j, 8), -_FARTHEST), _FARTHEST)
            store(sums[cell], j, load(sums[cell], j, 8) + gaps)
