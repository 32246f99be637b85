"""A ridge plane through a query's neighbors, which corrects for their lying to one side of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers

MOST_COORDINATES = 128
_CELLS_PER_BLOCK = 1 << 18


def plane_shifts(
    queries: NDArray[Any],
    points: NDArray[Any],
    indices: Integers,
    targets: Floats,
    rows: int,
    ridge: float,
) -> Floats:
    """How far the plane rises from each neighbor to its query, with the shape of `indices`.

    `targets` has that shape too, and must be in a unit whose squares do not overflow. The plane is
    fitted to the nearest `rows`, with a penalty of `ridge` times their mean variance.
    """
    count, width = min(rows, indices.shape[1]), points.shape[1]
    weights = 1 / (1 + 8 * np.arange(count) / count) ** 2
    weights /= weights.sum()
    shifts = np.empty(indices.shape)
    step = max(1, _CELLS_PER_BLOCK // (count * width))
    for start in range(0, len(indices), step):
        block = slice(start, start + step)
        near = points[indices[block]].astype(np.float64)
        offsets = queries[block, None] - near
        # Measured from the nearest, so that neighbors in one spot have a spread of exactly 0.
        near = near[:, :count] - near[:, :1]
        unit = np.abs(near).max(axis=(1, 2), keepdims=True)
        unit[unit == 0] = 1
        near /= unit
        near -= (weights @ near)[:, None]
        weighted = near.transpose(0, 2, 1) * weights
        scatter = weighted @ near
        variance = np.trace(scatter, axis1=1, axis2=2) / width
        scatter += (ridge * variance + 1e-12)[:, None, None] * np.eye(width)
        rises = targets[block, :count] - targets[block, :1]
        slopes = np.linalg.solve(scatter, weighted @ rises[:, :, None])
        with np.errstate(over="ignore", invalid="ignore"):
            shifts[block] = (offsets / unit @ slopes)[:, :, 0]
    # A plane says little about a query far outside the neighbors that it was fitted to.
    span = np.ptp(targets[:, :count], axis=1, keepdims=True)
    return np.nan_to_num(shifts).clip(-span, span)
