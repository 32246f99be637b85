"""The covariance and Gram matrices, summed block by block."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats
from vicinal.learning.pca.centering import Moments, Shifted, differences

# Bytes less 128 have products of at most 2^14, so float32 adds up 2^10 of them exactly.
_MIDDLE_BYTE = 128.0
_EXACT_ROWS = 1 << 10
_SINGLE_ROWS = 1 << 13
_SHORTEST_BLOCK = 1 << 12
_SMALLEST_SINGLE_SQUARE = 1e-30


def covariance(view: Shifted) -> tuple[Floats, Moments]:
    """The covariance matrix, as accurate as float64 allows."""
    if isinstance(view.rows, np.ndarray) and view.rows.dtype == np.uint8 and view.units is None:
        return _centered(view, *_byte_products(view))
    return _centered(view, *_summed(view.row_blocks(_SHORTEST_BLOCK), view.shape[1]))


def single_covariance(view: Shifted) -> tuple[Floats, Moments] | None:
    """The same for float32 rows in half the time, to 7 digits. None if it leaves their range."""
    products, sums = _single_products(view.rows, view.shift, _SINGLE_ROWS)
    vanished = (products.diagonal() < view.shape[0] * _SMALLEST_SINGLE_SQUARE) & (sums != 0)
    if vanished.any() or not np.isfinite(products.diagonal()).all():
        return None
    return _centered(view, products, sums)


def gram(view: Shifted) -> tuple[Floats, Moments]:
    """The rows' inner products, scaled to have the same eigenvalues as the covariance matrix."""
    moments, n_rows = view.measure(), view.shape[0]
    products, _ = _summed(view.slabs(moments.offset, True, _SHORTEST_BLOCK // 4), n_rows)
    products /= n_rows - 1
    return products, moments


def _byte_products(view: Shifted) -> tuple[Floats, Floats]:
    n_rows, width = view.shape
    products, sums = _single_products(view.rows, np.full(width, _MIDDLE_BYTE), _EXACT_ROWS)
    # These are whole numbers, so moving them to the view's shift is exact too.
    move = _MIDDLE_BYTE - view.shift
    moved = sums + n_rows * move
    products += np.outer(moved, move) + np.outer(move, sums)
    return products, moved


def _single_products(rows: NDArray[Any], shift: Floats, step: int) -> tuple[Floats, Floats]:
    blocks = differences(rows, shift.astype(np.float32), step)
    return _summed((block for _, block in blocks), rows.shape[1])


def _summed(blocks: Iterable[NDArray[Any]], width: int) -> tuple[Floats, Floats]:
    """Sum the columns and their products: in a block's own type, and across blocks in float64."""
    products, sums, part = np.zeros((width, width)), np.zeros(width), None
    for block in blocks:
        part = np.matmul(block.T, block, out=part)
        products += part
        sums += np.ones(len(block), block.dtype) @ block
    return products, sums


def _centered(view: Shifted, products: Floats, sums: Floats) -> tuple[Floats, Moments]:
    moments = view.moments(sums, products.diagonal())
    products -= np.outer(sums, moments.offset)
    products /= view.shape[0] - 1
    return products, moments
