"""Rows to their coordinates along some axes, a block at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from vicinal.base.arrays import Floats
from vicinal.learning.pca.centering import block_length, differences

_SHORTEST_BLOCK = 256


def project(rows: Any, mean: Floats, axes: Floats, dtype: Any = np.float64) -> NDArray[Any]:
    """Return (rows - mean) @ axes.T in `dtype`. A row with NaN or infinity gets such codes."""
    if sparse.issparse(rows):
        return (rows @ axes.T - axes @ mean).astype(dtype, copy=False)
    shift, weights = mean.astype(dtype), axes.T.astype(dtype, copy=False)
    codes = np.empty((len(rows), len(axes)), dtype)
    # What float32 cannot hold of the mean is taken from the codes instead.
    remainder = (axes @ (mean - shift)).astype(dtype)
    step = block_length(len(mean), _SHORTEST_BLOCK)
    with np.errstate(invalid="ignore"):
        for span, block in differences(np.asarray(rows), shift, step):
            np.matmul(block, weights, out=codes[span])
            if remainder.any():
                codes[span] -= remainder
    return codes


def whitened(components: Floats, spreads: Floats) -> Floats:
    """Axes along which the codes have variance 1, or are 0 if the direction is null."""
    return components / np.where(spreads > 0, spreads, np.inf)[:, None]
