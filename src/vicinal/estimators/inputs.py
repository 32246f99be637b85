"""Checking an estimator's rows by scikit-learn's rules, and in its words.

Nothing here copies the rows or scans their values. The index copies them, and looks for NaN and
infinity as it does.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_array, validate_data

from vicinal.base.checks import check_unmasked
from vicinal.base.errors import InputError
from vicinal.estimators.metric_choice import allows_nan, allows_text


def checked_rows(estimator: Any, X: Any, metric: Any, *, reset: bool) -> Any:
    """Return X as the index takes it. Record its columns, or compare them with those of `fit`."""
    keeps_frame = allows_text(metric) and _is_frame(X)
    if not keeps_frame and (rows := plain_rows(estimator, X, reset=reset)) is not None:
        return rows
    check_unmasked(X=X)
    if sparse.issparse(X):
        if metric == "precomputed" and X.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(
                f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
                "explicit zeros. Build the graph in CSR format."
            )
    elif allows_text(metric):
        rows = _mixed_rows(estimator, X, keep_frame=metric == "gower")
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return rows
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)


def plain_rows(estimator: Any, X: Any, *, reset: bool) -> NDArray[Any] | None:
    """Check a matrix or frame of numbers, for which scikit-learn takes longer than a small search.

    Give None for any other input.
    """
    names = getattr(estimator, "feature_names_in_", None)
    if _is_plain_matrix(X) and names is None:
        if reset:
            estimator.n_features_in_ = X.shape[1]
        return X if X.shape[1] == estimator.n_features_in_ else None
    if not _is_plain_frame(X):
        return None
    if reset or names is None or X.columns.tolist() != names.tolist():
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X.to_numpy()


@contextmanager
def familiar_errors(estimator: Any, rows: Any, metric: Any) -> Iterator[None]:
    """If the index refuses NaN or infinity, say so in scikit-learn's words."""
    try:
        yield
    except InputError as refusal:
        try:
            if rows is not None and not allows_nan(metric) and not is_remote(rows):
                assert_all_finite(rows, estimator_name=type(estimator).__name__, input_name="X")
        except ValueError as familiar:
            # After its first line come suggestions for other models.
            raise InputError(str(familiar).partition("\n")[0]) from refusal
        raise


def is_distributed(index: Any) -> bool:
    return _is_instance(index, "vicinal.distributed.index", "Index")


def is_remote(rows: Any) -> bool:
    return _is_instance(rows, "vicinal.distributed.queries", "RemoteRows")


def is_dask_array(rows: Any) -> bool:
    return _is_instance(rows, "dask.array", "Array")


def _is_plain_matrix(X: Any) -> bool:
    is_array = type(X) is np.ndarray or type(X) is np.memmap
    return is_array and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _is_plain_frame(X: Any) -> bool:
    if not _is_frame(X):
        return False
    return all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in X.dtypes.tolist())


def _is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2 and 0 not in X.shape


def _mixed_rows(estimator: Any, X: Any, keep_frame: bool) -> Any:
    """Rows that may hold text. A frame's column types say which columns are categories."""
    if keep_frame and _is_frame(X):
        return X
    options = {"ensure_all_finite": False, "estimator": estimator, "input_name": "X"}
    rows = check_array(X, dtype=None, **options)
    if rows.dtype.kind in "SU" and not isinstance(X, np.ndarray):
        # NumPy turns a list's numbers into text if there is text beside them.
        return check_array(X, dtype=object, **options)
    return rows


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Test a type without importing Dask: no instance exists before its module is imported."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))
