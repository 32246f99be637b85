"""A matrix product that gives a row the same bits in any batch."""

from typing import Annotated

import numpy as np

from vicinal.base.arrays import Array
from vicinal.kernels.library import kernel

_ROWS_IN_CACHE, _MATRIX_ROWS_IN_CACHE = 64, 16
_Matrix = Annotated[Array, 2, (np.float32, np.float64)]


def product(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix`, summed in one fixed order.

    BLAS would round a row differently in batches of other sizes, and on a busy machine its threads
    take many times longer than small products do.
    """
    out = np.zeros((len(rows), matrix.shape[1]), rows.dtype)
    _add_product(np.ascontiguousarray(rows), np.ascontiguousarray(matrix, rows.dtype), out)
    return out


@kernel
def _add_product(rows: _Matrix, matrix: _Matrix, out: _Matrix) -> None:
    depth = matrix.shape[0]
    for first in range(0, rows.shape[0], _ROWS_IN_CACHE):
        for start in range(0, depth, _MATRIX_ROWS_IN_CACHE):
            stop = min(depth, start + _MATRIX_ROWS_IN_CACHE)
            fours = stop - (stop - start) % 4
            for i in range(first, min(rows.shape[0], first + _ROWS_IN_CACHE)):
                row, sums = rows[i], out[i]
                for j in range(start, fours, 4):
                    a, b, c, d = row[j], row[j + 1], row[j + 2], row[j + 3]
                    p, q, r, s = matrix[j], matrix[j + 1], matrix[j + 2], matrix[j + 3]
                    for at in range(len(sums)):
                        sums[at] = sums[at] + a * p[at] + b * q[at] + c * r[at] + d * s[at]
                for j in range(fours, stop):
                    a, p = row[j], matrix[j]
                    for at in range(len(sums)):
                        sums[at] += a * p[at]
