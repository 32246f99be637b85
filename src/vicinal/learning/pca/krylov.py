"""Leading eigenvectors of a matrix too large to form: block Lanczos from a random start.

Each product is a pass over the rows, and SciPy's solvers need more of them. `eigsh` multiplies one
vector at a time, and can miss repeated eigenvalues. `lobpcg` takes about twice the passes, and has
only an absolute tolerance, which cannot promise each variance a relative error.
"""

import warnings
from collections.abc import Callable

import numpy as np

from vicinal.base.arrays import Floats

_MOST_BLOCKS = 6
_KEPT_BLOCKS = 3
_MOST_PASSES = 300
_ROUNDING = 1e-14
# With a looser one, ARPACK can stop before it has found all of several equal eigenvalues.
_ARPACK_TOLERANCE = 1e-12


def block_size(count: int) -> int:
    """Spare vectors widen the gap that sets the speed of convergence."""
    return count + max(10, count // 4)


def has_room(size: int, count: int) -> bool:
    """Whether the largest basis fits in a space of this size."""
    return count > 0 and _MOST_BLOCKS * block_size(count) <= size


def block_lanczos(
    times: Callable[[Floats], Floats], size: int, count: int, tolerance: float, seed: int
) -> tuple[Floats, Floats]:
    """Return descending eigenvalues, and their vectors as columns.

    It stops when |Av - av| <= tolerance * a for each pair (a, v), which proves that A has an
    eigenvalue that close to a.
    """
    width = block_size(count)
    basis = images = np.empty((size, 0))
    residuals = np.random.default_rng(seed).standard_normal((size, width))
    for _ in range(_MOST_PASSES):
        fresh = orthogonal_to(basis, residuals)
        basis, images = np.hstack([basis, fresh]), np.hstack([images, times(fresh)])
        values, rotation = np.linalg.eigh(basis.T @ images)
        values, rotation = values[::-1], np.ascontiguousarray(rotation[:, ::-1])
        vectors = basis @ rotation[:, :width]
        residuals = images @ rotation[:, :width] - vectors * values[:width]
        errors = np.linalg.norm(residuals[:, :count], axis=0)
        if (errors <= tolerance * np.abs(values[:count]) + _ROUNDING * values[0]).all():
            break
        if basis.shape[1] == _MOST_BLOCKS * width:
            kept = rotation[:, : _KEPT_BLOCKS * width]
            basis, images = basis @ kept, images @ kept
    else:
        warnings.warn(
            f"After {_MOST_PASSES} passes, the variances are only known to a relative error of "
            f"{np.max(errors / values[:count]):.1g}. Choose an exact solver for more.",
            RuntimeWarning,
            stacklevel=2,
        )
    return values[:count], vectors[:, :count]


def arpack(
    times: Callable[[Floats], Floats], size: int, count: int, tolerance: float, seed: int
) -> tuple[Floats, Floats]:
    """Iterate on one vector at a time. That is quicker if a pass is cheap, as on sparse rows.

    One vector can miss some of several equal eigenvalues. What it missed leads the rest of the
    spectrum, so that is searched from a new start, and block Lanczos takes over if need be.
    """
    starts = np.random.default_rng(seed).standard_normal((2, size))
    values, vectors = _leading(times, count, starts[0], min(tolerance, _ARPACK_TOLERANCE))

    def rest(some: Floats) -> Floats:
        """Shifted, so that a rest of zero does not stall the search."""
        return times(some) - vectors @ (values[:, None] * (vectors.T @ some)) + shift * some

    shift = values[-1] + _ROUNDING * values[0]
    if _leading(rest, 1, starts[1], tolerance)[0][0] > (2 + tolerance) * shift:
        return block_lanczos(times, size, count, tolerance, seed)
    return values, vectors


def _leading(
    times: Callable[[Floats], Floats], count: int, start: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    from scipy.sparse.linalg import LinearOperator, eigsh

    shape = len(start), len(start)
    matrix = LinearOperator(shape, lambda vector: times(vector.reshape(-1, 1)), dtype=float)
    values, vectors = eigsh(matrix, count, v0=start, tol=tolerance)
    order = np.argsort(-values)
    return values[order], vectors[:, order]


def orthogonal_to(basis: Floats, vectors: Floats) -> Floats:
    """Orthonormal columns for what `vectors` add to `basis`. A second round undoes rounding."""
    for _ in range(2):
        vectors = np.linalg.qr(vectors - basis @ (basis.T @ vectors))[0]
    return vectors
