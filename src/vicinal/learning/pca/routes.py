"""The ways to the axes. Those that square the data give None where that lost too many digits."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from vicinal.base.arrays import Floats
from vicinal.learning.pca import krylov, products
from vicinal.learning.pca.centering import ALL, Moments, Shifted, SparseShifted, spans
from vicinal.learning.pca.rounding import (
    EPSILON,
    are_real,
    mixed_spreads,
    null_spreads,
    rest_is_null,
)

Wanted = int | float
"""A number of components, or the share of the variance that they must exceed."""

# Below this many multiplications the SVD takes a moment, so no digits are traded for time.
SMALL_JOB = 1e9
READING_A_CELL = 100  # costs as much as this many
# Squaring leaves an error of about EPSILON times the first variance. These keep 11 and 6 digits.
_LEAST_RATIO_IF_SMALL = 1e11 * EPSILON
_LEAST_RATIO = 1e6 * EPSILON
# float32 products leave 1e-7 of the variance of the columns that a component mixes.
_LEAST_SINGLE_RATIO = 1e-3
_LEAST_SINGLE_REST = 1e-4
# Finding only a few eigenvectors is quicker, but SciPy's threads first compete with NumPy's.
_WORTH_A_SUBSET = 1500
_EVEN_SCALES = 1e4
_SVD_ROUNDING = 32 * EPSILON


class Found(NamedTuple):
    """`components` has a row for each variance above 0. `rest` is the variance left out."""

    moments: Moments
    variances: Floats
    components: Floats
    rest: float
    solver: str


def count_for(wanted: Wanted, variances: Floats, total: float) -> int:
    if isinstance(wanted, int):
        return wanted
    enough = int(np.searchsorted(np.cumsum(variances), wanted * total, side="right")) + 1
    return max(1, min(enough, int(np.count_nonzero(variances > 0))))


def by_covariance(view: Shifted, wanted: Wanted) -> Found | None:
    is_single = isinstance(view.rows, np.ndarray) and view.rows.dtype == np.float32
    if is_single and view.units is None and not is_small(view):
        rough = products.single_covariance(view)
        found = rough and _by_eigenvalues(view, *rough, wanted, "covariance")
        if found and _single_suffices(view, found):
            return found
    return _by_eigenvalues(view, *products.covariance(view), wanted, "covariance")


def by_gram(view: Shifted, wanted: Wanted) -> Found | None:
    return _by_eigenvalues(view, *products.gram(view), wanted, "gram")


def by_krylov(view: Shifted, count: int, tolerance: float, seed: int) -> Found | None:
    (n_rows, width), moments = view.shape, view.measure()
    wide = width > n_rows

    def times(vectors: Floats) -> Floats:
        return view.squared_times(vectors, moments.offset, wide) / (n_rows - 1)

    by_vector = isinstance(view, SparseShifted) and moments.variances.any()
    iterate = krylov.by_arpack if by_vector else krylov.leading_pairs
    values, vectors = iterate(times, min(view.shape), count, tolerance, seed)
    return _if_resolved(view, moments, values, vectors, wide, "randomized")


def by_svd(view: Shifted, wanted: Wanted) -> Found:
    """Reduce the rows to a triangle by QR, and take its SVD. Nothing is squared."""
    (n_rows, width), moments = view.shape, view.measure()
    wide, total = width > n_rows, float(moments.variances.sum())
    spreads, vectors = _singular_pairs(_triangle(view, moments, wide), moments)
    spreads = spreads[: _most_rank(view, moments)] / np.sqrt(n_rows - 1)
    if wide:
        count = min(count_for(wanted, spreads**2, total), len(spreads))
        components = np.linalg.qr(view.combined_rows(vectors[:count], moments.offset).T)[0].T
    else:
        components = vectors[: len(spreads)]
    real = np.ones(len(spreads), bool)
    real[: len(components)] = are_real(view, moments, components, spreads[: len(components)])
    if wide and not real.all():
        real[len(components) :] = False
    variances = spreads[real] ** 2
    count = count_for(wanted, variances, total)
    components = components[real[: len(components)]][:count]
    rest = float(variances[count:].sum())
    return Found(moments, _padded(variances[:count], count), components, rest, "svd")


def _by_eigenvalues(
    view: Shifted, matrix: Floats, moments: Moments, wanted: Wanted, solver: str
) -> Found | None:
    size, values = len(matrix), np.empty(0)
    few = isinstance(wanted, int) and size >= _WORTH_A_SUBSET and 0 < wanted <= size // 8
    if few:
        subset = (size - wanted, size - 1)
        values, vectors = linalg.eigh(matrix, subset_by_index=subset, check_finite=False)
    if not few or len(values) < wanted:  # LAPACK's search for a subset can lose equal eigenvalues
        values, vectors = np.linalg.eigh(matrix)
    values, vectors = values[::-1], vectors[:, ::-1]
    count = count_for(wanted, values, float(moments.variances.sum()))
    return _if_resolved(view, moments, values[:count], vectors, solver == "gram", solver)


def _if_resolved(
    view: Shifted, moments: Moments, values: Floats, vectors: Floats, wide: bool, solver: str
) -> Found | None:
    """Accept eigenpairs if each variance, and the rest, is clear of rounding or else null."""
    small, rank = is_small(view), _most_rank(view, moments)
    scale = values.max(initial=0) + np.square(moments.offset).sum()
    least = scale * (_LEAST_RATIO_IF_SMALL if small else _LEAST_RATIO)
    clear = values[:rank][values[:rank] > least]
    components = np.ascontiguousarray(vectors[:, : len(clear)].T)
    if wide and len(clear):
        components = view.combined_rows(components, moments.offset)
        lower = np.linalg.cholesky(components @ components.T)
        components = np.linalg.inv(lower) @ components  # nearly diagonal, so safe to invert
    components = components.reshape(len(clear), view.shape[1])
    if (np.sqrt(clear) <= null_spreads(view, moments, components)).any():
        return None
    rest = float(moments.variances.sum() - clear.sum())
    if len(clear) == rank:
        rest = 0.0
    elif len(clear) < len(values) or rest <= least:
        if small or not rest_is_null(view, moments, components):
            return None
        rest = 0.0
    return Found(moments, _padded(clear, len(values)), components, rest, solver)


def _single_suffices(view: Shifted, found: Found) -> bool:
    squares = found.moments.variances + found.moments.offset**2
    mixed = mixed_spreads(squares, found.components) ** 2
    complete = len(mixed) == _most_rank(view, found.moments)
    return bool((found.variances[: len(mixed)] > _LEAST_SINGLE_RATIO * mixed).all()) and (
        complete or found.rest > _LEAST_SINGLE_REST * squares.sum()
    )


def _triangle(view: Shifted, moments: Moments, wide: bool) -> Floats:
    size = min(view.shape)
    slabs = view.slabs(moments.offset, False, size)
    if wide:
        # QR keeps the digits of small rows only if the large ones come first.
        order = np.argsort(-moments.variances, kind="stable")
        groups = (order[span] for span in spans(len(order), size, size))
        slabs = ((view.block(ALL, group) - moments.offset[group]).T for group in groups)
    triangle = np.empty((0, size))
    for slab in slabs:
        triangle = linalg.qr(np.vstack([triangle, slab]), mode="raw", check_finite=False)[1]
    return triangle


def _singular_pairs(triangle: Floats, moments: Moments) -> tuple[Floats, Floats]:
    """Descending singular values, and the right singular vectors as rows."""
    scales = np.sqrt(moments.variances[moments.variances > 0])
    if len(scales) and scales.max() > _EVEN_SCALES * scales.min():
        # Jacobi's method is slower, but its accuracy does not depend on the columns' scales.
        values, _, right, work, _, failed = linalg.lapack.dgejsv(triangle, joba=2, jobu=3, jobp=0)
        if failed:
            raise np.linalg.LinAlgError("SVD did not converge")
        return values * (work[0] / work[1]), right.T
    _, values, right = linalg.svd(triangle, check_finite=False)
    return np.where(values > _SVD_ROUNDING * values[0], values, 0), right


def _most_rank(view: Shifted, moments: Moments) -> int:
    return min(view.shape[0] - 1, int(np.count_nonzero(moments.variances)))


def is_small(view: Shifted) -> bool:
    short, long = sorted(view.shape)
    return long * short * (short + READING_A_CELL) < SMALL_JOB


def _padded(variances: Floats, count: int) -> Floats:
    return np.pad(variances, (0, count - len(variances)))
