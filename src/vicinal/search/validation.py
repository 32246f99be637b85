"""Checks of users' rows and metric parameters, with no value changed and no needless copy."""

import sys
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, is_sparse
from vicinal.base.errors import InputError, NotFiniteError
from vicinal.base.threads import run, spans
from vicinal.kernels.rows import STORED_TYPES, all_finite

Parameters = dict[str, Any]

_EXACT_INTEGERS = 2**53
_HALF_INFINITIES = {np.int16: 0x7C00, np.uint16: 0xFC00}  # by sign. Only NaNs have greater bits.
_PIECE_VALUES = 1 << 18
_FORMATS_THAT_KEEP_ZEROS = ("csr", "csc", "coo", "lil")
_POWERS = {"chebyshev": np.inf, "manhattan": 1.0}


def as_matrix(values: Any, name: str, width: int | None = None) -> Array:
    """A 2-D array of real numbers, not yet copied. Queries give the `width` that they must have."""
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in, or drop those rows.")
    if isinstance(values, str):
        raise InputError(
            f"{name} must be rows of numbers, not a string. Open a .npy file with numpy.load, "
            "and a saved index with Index.load."
        )
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = np.array(array.tolist())
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{name} must be rows of numbers, all of one length: {error}") from error
    check_real(array.dtype, name)
    check_shape(array.shape, name, width)
    return array


def check_real(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {dtype}. Encode it first.")


def check_shape(shape: tuple[int, ...], name: str, width: int | None = None) -> None:
    if len(shape) != 2:
        raise InputError(
            f"{name} must be 2-D, with one point in each row, but its shape is {shape}. "
            "Use reshape(1, -1) for one point, or reshape(-1, 1) for one column."
        )
    if width is None and 0 in shape:
        raise InputError(f"{name} needs at least one row and one column, but its shape is {shape}.")
    if width is not None and shape[1] != width:
        raise InputError(f"{name} has {shape[1]} columns, but the index has {width}.")


@cache
def stored_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    fitting = (narrow for narrow in STORED_TYPES if np.can_cast(dtype, narrow))
    return np.dtype(next(fitting, np.float64))


def has_wide_integers(array: Array) -> bool:
    """Could float64 confuse one of these values with another integer?"""
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return False
    return max(int(array.max()), -int(array.min())) >= _EXACT_INTEGERS


def offsets_near(center: Array) -> Array:
    """Round toward 0 to multiples of 2**32, which are exact as floats and 0 for small columns."""
    return np.trunc(center / 2**32) * 2**32


def less_offsets(array: Array, offsets: Array | None) -> Array:
    """Subtract the offsets with a single rounding."""
    if offsets is None:
        return array
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return array - offsets
    return ((array >> 32) * 2.0**32 - offsets) + (array & 0xFFFFFFFF)


def _quickly_finite(array: Array) -> bool:
    if array.itemsize > 2:
        return all_finite(array)
    # NumPy would convert each half by itself.
    return all(array.view(kind).max(initial=0) < bits for kind, bits in _HALF_INFINITIES.items())


def check_finite(array: Array, name: str, first_row: int = 0) -> None:
    if array.dtype.kind != "f" or (is_readable(array) and _quickly_finite(array)):
        return
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0].tolist()
        raise NotFiniteError(name, first_row + row, column, bool(np.isnan(array[row, column])))


def as_stored(
    array: Array,
    name: str,
    threads: int,
    copy: bool,
    offsets: Array | None = None,
    first_row: int = 0,
) -> Array:
    """Return a finite array that kernels can read. It is a copy if it must be, or if asked."""
    if not copy and offsets is None and is_readable(array):
        check_in_pieces(array, name, threads, first_row)
        return array
    dtype = stored_type(array.dtype) if offsets is None else np.float64
    if array.size <= _PIECE_VALUES:
        stored = np.array(less_offsets(array, offsets), dtype, order="C")
        check_finite(stored, name, first_row)
        return stored
    stored = np.empty(array.shape, dtype)

    def fill(span: slice) -> None:
        stored[span] = less_offsets(array[span], offsets)
        check_finite(stored[span], name, first_row + span.start)

    run(fill, spans(len(array), _PIECE_VALUES // array.shape[1]), threads, 4e-11 * stored.nbytes)
    return stored


def is_readable(array: Array) -> bool:
    """Can kernels read it in place?"""
    flags = array.flags
    return array.dtype == stored_type(array.dtype) and flags.c_contiguous and flags.aligned


def check_in_pieces(array: Array, name: str, threads: int, first_row: int = 0) -> None:
    """As `check_finite`, in little memory."""

    def check(span: slice) -> None:
        check_finite(array[span], name, first_row + span.start)

    run(check, spans(len(array), _PIECE_VALUES // array.shape[1]), threads, 2e-11 * array.nbytes)


def is_frame(values: Any) -> bool:
    return isinstance(values, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def take_rows(rows: Any, chosen: slice | Integers) -> Any:
    """Select rows by position, from an array, a sparse matrix or a frame."""
    return rows.iloc[chosen] if is_frame(rows) else rows[chosen]


def checked_rows(values: Any, metric: str, name: str, width: int | None = None) -> Any:
    """A 2-D array, a CSR matrix or, for Gower, a frame. `metric` is as `main_name` gives it."""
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
    check_shape(values.shape, name, width)
    check_real(values.dtype, name)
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
        row = int(np.searchsorted(matrix.indptr, at, "right")) - 1
        raise NotFiniteError(name, row, int(matrix.indices[at]), bool(np.isnan(matrix.data[at])))


def power_of(name: str, parameters: Parameters) -> float:
    """The Minkowski power behind a metric."""
    power = parameters.setdefault("p", 2) if name == "minkowski" else _POWERS.get(name, 2.0)
    if not isinstance(power, (float, Real)) or not float(power) > 0:
        raise InputError(f"p must be a number greater than 0, not {power!r}.")
    return float(power)


def finite_array(parameters: Parameters, key: str, shape: tuple[int, ...]) -> Floats:
    """Replace a parameter by a read-only array of this shape, and return it."""
    try:
        values = np.array(parameters[key], np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{key} must be an array of numbers: {error}") from error
    if values.shape != shape:
        raise InputError(
            f"{key} has the shape {values.shape}, but X has {shape[0]} columns. "
            f"Give an array of shape {shape}."
        )
    if not np.isfinite(values).all():
        raise InputError(f"{key} contains NaN or infinity. Give finite numbers.")
    values.flags.writeable = False
    parameters[key] = values
    return values


def per_column(parameters: Parameters, key: str, width: int) -> Floats:
    """One number for each column, none negative. The default is all ones."""
    if key not in parameters:
        return np.ones(width)
    values = finite_array(parameters, key, (width,))
    if (values < 0).any():
        raise InputError(f"{key} cannot contain negative values. Give numbers of at least 0.")
    return values.copy()


def column_weights(parameters: Parameters, width: int) -> Floats:
    """The weights `w` of a metric that has no value unless some column counts."""
    weights = per_column(parameters, "w", width)
    if not weights.any():
        raise InputError("w is 0 for every column. Give at least one column some weight.")
    return weights
