"""Users' rows as the kind of matrix that their metric takes. Nothing is copied needlessly."""

import sys
from typing import Any

import numpy as np

from vicinal.base.errors import InputError
from vicinal.search.metrics.catalog import SPARSE_METRICS
from vicinal.search.values import as_matrix, check_shape

_FORMATS_THAT_KEEP_ZEROS = ("csr", "csc", "coo", "lil")


def is_sparse(values: Any) -> bool:
    # Nobody can hold a sparse matrix without having imported SciPy's, and the import is slow.
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)


def is_frame(values: Any) -> bool:
    return "pandas" in sys.modules and isinstance(values, sys.modules["pandas"].DataFrame)


def read_rows(values: Any, metric: str, name: str, width: int | None = None) -> Any:
    """A 2-D array, a CSR matrix or, for Gower, a frame. `metric` is a main name."""
    if is_sparse(values):
        return _as_csr(values, metric, name, width)
    if metric == "gower" and is_frame(values):
        check_shape(values.shape, name, width)
        return values
    if metric not in ("gower", "pyfunc") or np.ma.is_masked(values):
        return as_matrix(values, name, width)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {name} must all have one length: {error}") from error
    if array.dtype.kind in "SU" and not isinstance(values, np.ndarray):
        array = np.array(values, object)  # NumPy would turn numbers beside text into text
    check_shape(array.shape, name, width)
    return array


def _as_csr(values: Any, metric: str, name: str, width: int | None) -> Any:
    if metric not in SPARSE_METRICS:
        raise InputError(
            f"Metric {metric!r} not valid for sparse input. Make {name} dense with .toarray(), "
            f"or use a function or one of: {', '.join(sorted(SPARSE_METRICS))}."
        )
    check_shape(values.shape, name, width)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}. Encode it first.")
    if metric == "precomputed" and values.format not in _FORMATS_THAT_KEEP_ZEROS:
        raise InputError(
            f"Sparse matrix in {values.format!r} format is not supported due to its handling of "
            "explicit zeros. Build the graph in CSR format."
        )
    matrix = values.tocsr()
    # SciPy does not check these, and the kernels would follow them out of their arrays.
    columns, starts = matrix.indices[: matrix.indptr[-1]], matrix.indptr
    if (starts[1:] < starts[:-1]).any() or (
        len(columns) and (columns.min() < 0 or columns.max() >= matrix.shape[1])
    ):
        raise InputError(
            f"The indices of the sparse matrix {name} do not fit its shape. Rebuild it."
        )
    return matrix


def check_finite_entries(matrix: Any, name: str) -> None:
    """Check the stored values of a CSR matrix."""
    if not (finite := np.isfinite(matrix.data)).all():
        at = int(finite.argmin())
        raise InputError(
            f"{name} contains {'NaN' if np.isnan(matrix.data[at]) else 'infinity'} at row "
            f"{np.searchsorted(matrix.indptr, at, 'right') - 1}, column {matrix.indices[at]}. "
            "Fill in or drop values that are not finite."
        )
