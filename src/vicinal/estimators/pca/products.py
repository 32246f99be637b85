"""The covariance and Gram matrices, summed block by block. Each fills its lower triangle only.

All products go through SciPy's BLAS, as the eigenvalues will: NumPy brings a second copy, whose
threads would compete with it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs

from vicinal.estimators.pca.centering import Floats, Moments, Shifted, differences

# Bytes less 128 have products of at most 2^14, so float32 adds up 2^10 of them exactly.
_MIDDLE_BYTE = 128.0
_SINGLE_ROWS = 1 << 10
_BLOCKS_IN_A_RUN = 8
_SHORTEST_BLOCK = 512
_SMALLEST_SINGLE_SQUARE = 1e-30


def covariance(view: Shifted) -> tuple[Floats, Moments]:
    """The covariance matrix, as accurate as float64 allows."""
    width = view.shape[1]
    if isinstance(view.rows, np.ndarray) and view.rows.dtype == np.uint8 and view.units is None:
        return _centered(view, *_byte_products(view))
    products, sums = np.zeros((width, width), order="F"), np.zeros(width)
    for block in view.row_blocks(_SHORTEST_BLOCK):
        products = _add_products(block, products)
        sums += _column_sums(block)
    return _centered(view, products, sums)


def single_covariance(view: Shifted) -> tuple[Floats, Moments] | None:
    """The same for float32 rows in half the time, to 7 digits. None if it leaves their range."""
    products, sums = _single_products(view.rows, view.shift, _BLOCKS_IN_A_RUN)
    vanished = (products.diagonal() < view.shape[0] * _SMALLEST_SINGLE_SQUARE) & (sums != 0)
    if vanished.any() or not np.isfinite(products.diagonal()).all():
        return None
    return _centered(view, products, sums)


def gram(view: Shifted) -> tuple[Floats, Moments]:
    """The rows' inner products, scaled to have the same eigenvalues as the covariance matrix."""
    moments, n_rows = view.measure(), view.shape[0]
    products = np.zeros((n_rows, n_rows), order="F")
    for slab in view.slabs(moments.offset, True, _SHORTEST_BLOCK):
        products = _add_products(slab, products)
    products /= n_rows - 1
    return products, moments


def _byte_products(view: Shifted) -> tuple[Floats, Floats]:
    n_rows, width = view.shape
    products, sums = _single_products(view.rows, np.full(width, _MIDDLE_BYTE), run=1)
    # These are whole numbers, so moving them to the view's shift is exact too.
    move = _MIDDLE_BYTE - view.shift
    moved = sums + n_rows * move
    products += np.outer(moved, move).T + np.outer(move, sums).T
    return products, moved


def _single_products(rows: NDArray[Any], shift: Floats, run: int) -> tuple[Floats, Floats]:
    """Add up `run` blocks in float32, and those sums in float64."""
    width = rows.shape[1]
    products, sums = np.zeros((width, width), order="F"), np.zeros(width)
    part = np.zeros((width, width), np.float32, order="F")
    for number, (span, block) in enumerate(differences(rows, shift.astype("f4"), _SINGLE_ROWS)):
        part = _add_products(block, part, keep=number % run > 0)
        sums += _column_sums(block)
        if number % run == run - 1 or span.stop >= len(rows):
            products += part
    return products, sums


def _centered(view: Shifted, products: Floats, sums: Floats) -> tuple[Floats, Moments]:
    moments = view.moments(sums, products.diagonal())
    products -= np.outer(sums, moments.offset).T
    products /= view.shape[0] - 1
    return products, moments


def _add_products(block: NDArray[Any], total: NDArray[Any], keep: bool = True) -> NDArray[Any]:
    by_column = block.flags.f_contiguous
    return get_blas_funcs("syrk", [block])(
        1,
        block if by_column else block.T,
        keep,
        total,
        trans=by_column,
        lower=True,
        overwrite_c=True,
    )


def _column_sums(block: NDArray[Any]) -> NDArray[Any]:
    by_column, ones = block.flags.f_contiguous, np.ones(len(block), block.dtype)
    return get_blas_funcs("gemv", [block])(
        1, block if by_column else block.T, ones, trans=by_column
    )
