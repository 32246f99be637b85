"""The four routes to the principal axes: covariance, Gram, Krylov and SVD.

The first three square the data, and return None if that lost too many digits. `solvers` then falls
back to the SVD. Whether rounding alone explains a direction is judged by the columns that it mixes,
not by the largest variance, so a column of scale 1e-3 still counts beside one of 1e9.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Mask
from vicinal.learning.pca import krylov
from vicinal.learning.pca.centering import (
    ALL,
    Moments,
    ShiftedRows,
    SparseShiftedRows,
    block_slices,
    differences,
)

CountOrShare = int | float
"""A number of components, or the share of the variance that they must exceed."""

_EPSILON = float(np.finfo(np.float64).eps)
_ARITHMETIC = 128 * _EPSILON
# In steps of the rows' own type: a value is rounded once, but may have been computed in several.
_STORED_STEPS = 0.5
_COMPUTED_STEPS = 4
_PROBES = 4
# Below this many multiplications the SVD takes a moment, so no digits are traded for time.
SMALL_JOB = 1e9
READING_A_CELL = 100  # the cost of reading one value, in multiplications
# Squaring leaves an error of about _EPSILON times the first variance. These keep 11 and 6 digits.
_LEAST_RATIO_IF_SMALL = 1e11 * _EPSILON
_LEAST_RATIO = 1e6 * _EPSILON
# float32 products leave 1e-7 of the variance of the columns that a component mixes.
_LEAST_FLOAT32_RATIO = 1e-3
_LEAST_FLOAT32_REST = 1e-4
# Finding only a few eigenvectors is quicker, but SciPy's threads first compete with NumPy's.
_WORTH_A_SUBSET = 1500
_EVEN_SCALES = 1e4
_SVD_ROUNDING = 32 * _EPSILON
# Bytes less 128 have products of at most 2^14, so float32 adds up 2^10 of them exactly.
_MIDDLE_BYTE = 128.0
_EXACT_ROWS = 1 << 10
_FLOAT32_ROWS = 1 << 13
_SHORTEST_PRODUCT_BLOCK = 1 << 12
_SMALLEST_FLOAT32_SQUARE = 1e-30


class Eigenpairs(NamedTuple):
    """`components` has a row for each variance above 0. `rest` is the variance left out."""

    moments: Moments
    variances: Floats
    components: Floats
    rest: float
    solver: str


def by_covariance(view: ShiftedRows, wanted: CountOrShare) -> Eigenpairs | None:
    is_float32 = isinstance(view.rows, np.ndarray) and view.rows.dtype == np.float32
    if is_float32 and view.units is None and not is_small(view):
        rough = _float32_covariance(view)
        found = rough and _by_eigenvalues(view, *rough, wanted, "covariance")
        if found and _float32_suffices(view, found):
            return found
    return _by_eigenvalues(view, *_covariance(view), wanted, "covariance")


def by_gram(view: ShiftedRows, wanted: CountOrShare) -> Eigenpairs | None:
    """The rows' inner products, once scaled, have the eigenvalues of the covariance matrix."""
    moments, n_rows = view.measure(), view.shape[0]
    blocks = view.centered_blocks(moments.offset, True, _SHORTEST_PRODUCT_BLOCK // 4)
    products, _ = _sum_products(blocks, n_rows)
    products /= n_rows - 1
    return _by_eigenvalues(view, products, moments, wanted, "gram")


def by_krylov(view: ShiftedRows, count: int, tolerance: float, seed: int) -> Eigenpairs | None:
    (n_rows, width), moments = view.shape, view.measure()
    wide = width > n_rows

    def times(vectors: Floats) -> Floats:
        return view.squared_times(vectors, moments.offset, wide) / (n_rows - 1)

    by_vector = isinstance(view, SparseShiftedRows) and moments.variances.any()
    iterate = krylov.arpack if by_vector else krylov.block_lanczos
    values, vectors = iterate(times, min(view.shape), count, tolerance, seed)
    return _if_resolved(view, moments, values, vectors, wide, "randomized")


def by_svd(view: ShiftedRows, wanted: CountOrShare) -> Eigenpairs:
    """Reduce the rows to a triangle by QR, and take its SVD. Nothing is squared."""
    (n_rows, width), moments = view.shape, view.measure()
    wide, total = width > n_rows, float(moments.variances.sum())
    spreads, vectors = _singular_pairs(_triangle(view, moments, wide), moments)
    spreads = spreads[: _max_rank(view, moments)] / np.sqrt(n_rows - 1)
    if wide:
        count = min(count_for(wanted, spreads**2, total), len(spreads))
        components = np.linalg.qr(view.combined_rows(vectors[:count], moments.offset).T)[0].T
    else:
        components = vectors[: len(spreads)]
    real = np.ones(len(spreads), bool)
    real[: len(components)] = _exceed_rounding(
        view, moments, components, spreads[: len(components)]
    )
    if wide and not real.all():
        real[len(components) :] = False
    variances = spreads[real] ** 2
    count = count_for(wanted, variances, total)
    components = components[real[: len(components)]][:count]
    rest = float(variances[count:].sum())
    return Eigenpairs(moments, _padded(variances[:count], count), components, rest, "svd")


def count_for(wanted: CountOrShare, variances: Floats, total: float) -> int:
    """How many components to keep."""
    if isinstance(wanted, int):
        return wanted
    enough = int(np.searchsorted(np.cumsum(variances), wanted * total, side="right")) + 1
    return max(1, min(enough, int(np.count_nonzero(variances > 0))))


def is_small(view: ShiftedRows) -> bool:
    short, long = sorted(view.shape)
    return long * short * (short + READING_A_CELL) < SMALL_JOB


def _by_eigenvalues(
    view: ShiftedRows, matrix: Floats, moments: Moments, wanted: CountOrShare, solver: str
) -> Eigenpairs | None:
    size, values = len(matrix), np.empty(0)
    few = isinstance(wanted, int) and size >= _WORTH_A_SUBSET and 0 < wanted <= size // 8
    if few:
        from scipy import linalg

        subset = (size - wanted, size - 1)
        values, vectors = linalg.eigh(matrix, subset_by_index=subset, check_finite=False)
    if not few or len(values) < wanted:  # LAPACK's search for a subset can lose equal eigenvalues
        values, vectors = np.linalg.eigh(matrix)
    values, vectors = values[::-1], vectors[:, ::-1]
    count = count_for(wanted, values, float(moments.variances.sum()))
    return _if_resolved(view, moments, values[:count], vectors, solver == "gram", solver)


def _if_resolved(
    view: ShiftedRows, moments: Moments, values: Floats, vectors: Floats, wide: bool, solver: str
) -> Eigenpairs | None:
    """Accept eigenpairs if each variance, and the rest, is either well above rounding or null."""
    small, rank = is_small(view), _max_rank(view, moments)
    scale = values.max(initial=0) + np.square(moments.offset).sum()
    least = scale * (_LEAST_RATIO_IF_SMALL if small else _LEAST_RATIO)
    clear = values[:rank][values[:rank] > least]
    components = np.ascontiguousarray(vectors[:, : len(clear)].T)
    if wide and len(clear):
        components = view.combined_rows(components, moments.offset)
        lower = np.linalg.cholesky(components @ components.T)
        components = np.linalg.inv(lower) @ components  # nearly diagonal, so safe to invert
    components = components.reshape(len(clear), view.shape[1])
    if (np.sqrt(clear) <= _null_spreads(view, moments, components)).any():
        return None
    rest = float(moments.variances.sum() - clear.sum())
    if len(clear) == rank:
        rest = 0.0
    elif len(clear) < len(values) or rest <= least:
        if small or not _rest_is_null(view, moments, components):
            return None
        rest = 0.0
    return Eigenpairs(moments, _padded(clear, len(values)), components, rest, solver)


def _float32_suffices(view: ShiftedRows, found: Eigenpairs) -> bool:
    """Whether each variance, and the rest, is well above the rounding of float32 products."""
    squares = found.moments.variances + found.moments.offset**2
    mixed = _mixed_spreads(squares, found.components) ** 2
    complete = len(mixed) == _max_rank(view, found.moments)
    are_clear = (found.variances[: len(mixed)] > _LEAST_FLOAT32_RATIO * mixed).all()
    return bool(are_clear and (complete or found.rest > _LEAST_FLOAT32_REST * squares.sum()))


def _triangle(view: ShiftedRows, moments: Moments, wide: bool) -> Floats:
    """The R of a QR decomposition of the centered rows or their transpose, block by block."""
    from scipy import linalg

    size = min(view.shape)
    blocks = view.centered_blocks(moments.offset, False, size)
    if wide:
        # QR keeps the digits of small rows only if the large ones come first.
        order = np.argsort(-moments.variances, kind="stable")
        groups = (order[span] for span in block_slices(len(order), size, size))
        blocks = ((view.block(ALL, group) - moments.offset[group]).T for group in groups)
    triangle = np.empty((0, size))
    for block in blocks:
        triangle = linalg.qr(np.vstack([triangle, block]), mode="raw", check_finite=False)[1]
    return triangle


def _singular_pairs(triangle: Floats, moments: Moments) -> tuple[Floats, Floats]:
    """Descending singular values, and the right singular vectors as rows."""
    from scipy import linalg

    scales = np.sqrt(moments.variances[moments.variances > 0])
    if len(scales) and scales.max() > _EVEN_SCALES * scales.min():
        # Jacobi's method is slower, but its accuracy does not depend on the columns' scales.
        values, _, right, work, _, failed = linalg.lapack.dgejsv(triangle, joba=2, jobu=3, jobp=0)
        if failed:
            raise np.linalg.LinAlgError("SVD did not converge")
        return values * (work[0] / work[1]), right.T
    _, values, right = linalg.svd(triangle, check_finite=False)
    return np.where(values > _SVD_ROUNDING * values[0], values, 0), right


def _max_rank(view: ShiftedRows, moments: Moments) -> int:
    return min(view.shape[0] - 1, int(np.count_nonzero(moments.variances)))


def _padded(variances: Floats, count: int) -> Floats:
    return np.pad(variances, (0, count - len(variances)))


def _covariance(view: ShiftedRows) -> tuple[Floats, Moments]:
    """The covariance matrix, as accurate as float64 allows."""
    if isinstance(view.rows, np.ndarray) and view.rows.dtype == np.uint8 and view.units is None:
        return _as_covariance(view, *_byte_products(view))
    blocks = view.row_blocks(_SHORTEST_PRODUCT_BLOCK)
    return _as_covariance(view, *_sum_products(blocks, view.shape[1]))


def _float32_covariance(view: ShiftedRows) -> tuple[Floats, Moments] | None:
    """The covariance to 7 digits in half the time, or None if float32 cannot hold the products."""
    products, sums = _float32_products(view.rows, view.shift, _FLOAT32_ROWS)
    vanished = (products.diagonal() < view.shape[0] * _SMALLEST_FLOAT32_SQUARE) & (sums != 0)
    if vanished.any() or not np.isfinite(products.diagonal()).all():
        return None
    return _as_covariance(view, products, sums)


def _byte_products(view: ShiftedRows) -> tuple[Floats, Floats]:
    n_rows, width = view.shape
    products, sums = _float32_products(view.rows, np.full(width, _MIDDLE_BYTE), _EXACT_ROWS)
    # These are whole numbers, so moving them to the view's shift is exact too.
    move = _MIDDLE_BYTE - view.shift
    moved = sums + n_rows * move
    products += np.outer(moved, move) + np.outer(move, sums)
    return products, moved


def _float32_products(rows: Array, shift: Floats, step: int) -> tuple[Floats, Floats]:
    blocks = differences(rows, shift.astype(np.float32), step)
    return _sum_products((block for _, block in blocks), rows.shape[1])


def _sum_products(blocks: Iterable[Array], width: int) -> tuple[Floats, Floats]:
    """Sum the columns and their products: in a block's own type, and across blocks in float64."""
    products, sums, part = np.zeros((width, width)), np.zeros(width), None
    for block in blocks:
        part = np.matmul(block.T, block, out=part)
        products += part
        sums += np.ones(len(block), block.dtype) @ block
    return products, sums


def _as_covariance(view: ShiftedRows, products: Floats, sums: Floats) -> tuple[Floats, Moments]:
    moments = view.moments(sums, products.diagonal())
    products -= np.outer(sums, moments.offset)
    products /= view.shape[0] - 1
    return products, moments


# Telling a small variance from one that rounding alone would give


def _null_spreads(view: ShiftedRows, moments: Moments, directions: Floats) -> Floats:
    """The standard deviation along each row of `directions` up to which it counts as 0."""
    return _mixed_spreads(_noise(view, moments), directions)


def _exceed_rounding(view: ShiftedRows, moments: Moments, axes: Floats, spreads: Floats) -> Mask:
    """Tell which principal axes, in descending order, vary by more than rounding."""
    noise = _noise(view, moments)
    real = spreads > _mixed_spreads(noise, axes)
    # Codes are uncorrelated, so the rounding that fills one axis cannot explain a later one too.
    triangle: Any = np.linalg.qr((axes[~real] * np.sqrt(noise)).T, mode="r")
    real[~real] = spreads[~real] > np.abs(triangle.diagonal())
    return real


def _noise(view: ShiftedRows, moments: Moments) -> Floats:
    """The most variance that rounding gives each column."""
    n_rows, width = view.shape
    dtype = view.rows.dtype
    # float16 is a format for storage, and a few of its steps can be real variation.
    computed = _COMPUTED_STEPS if dtype.itemsize > 2 else _STORED_STEPS
    step = float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0
    means = moments.offset + view.shift / (1 if view.units is None else view.units)
    stored = np.where(moments.variances > 0, _STORED_STEPS * step * means, 0)
    noise = stored**2 + max(computed * step, _ARITHMETIC) ** 2 * moments.variances
    # The strongest direction of pure noise exceeds the average one by this factor.
    return (1 + np.sqrt(width / n_rows)) ** 2 * noise


def _mixed_spreads(variances: Floats, directions: Floats) -> Floats:
    """The standard deviation along each direction, were the columns uncorrelated."""
    return np.sqrt(np.einsum("ij,ij,j->i", directions, directions, variances))


def _rest_is_null(view: ShiftedRows, moments: Moments, components: Floats) -> bool:
    """Check in one pass, along random directions, that nothing varies outside the components."""
    spreads = np.sqrt(moments.variances)
    probes = np.random.default_rng(0).standard_normal((_PROBES, len(spreads)))
    probes /= np.where(spreads > 0, spreads, np.inf)
    slack = _ARITHMETIC * _mixed_spreads(moments.variances, probes)
    for _ in range(2):
        probes -= probes @ components.T @ components
    squares = np.zeros(_PROBES)
    for block in view.centered_blocks(moments.offset, wide=False, shortest=1):
        squares += np.square(block @ probes.T).sum(axis=0)
    found = np.sqrt(squares / (view.shape[0] - 1))
    return bool((found <= slack + _null_spreads(view, moments, probes)).all())
