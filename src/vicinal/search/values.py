"""Users' arrays to the three types that kernels read, with no value changed."""

from typing import Any

import numpy as np

from vicinal.base.arrays import Array
from vicinal.base.errors import InputError
from vicinal.base.threads import run, spans

_EXACT_INTEGERS = 2**53
_PIECE_VALUES = 1 << 18


def as_matrix(values: Any, name: str, width: int | None = None) -> Array:
    """A 2-D array of real numbers, not yet copied. Queries give the `width` that they must have."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in, or drop those rows.")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = np.array(array.tolist())
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be rows of numbers, all of one length: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}. Encode it first.")
    check_shape(array.shape, name, width)
    return array


def check_shape(shape: tuple[int, ...], name: str, width: int | None = None) -> None:
    if len(shape) != 2:
        raise InputError(
            f"{name} must be 2-D, one point a row, but its shape is {shape}. "
            "Use reshape(1, -1) for one point, or reshape(-1, 1) for one column."
        )
    if width is None and 0 in shape:
        raise InputError(f"{name} needs at least one row and one column, but its shape is {shape}.")
    if width is not None and shape[1] != width:
        raise InputError(f"{name} has {shape[1]} columns, but the index has {width}.")


def stored_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    fitting = (narrow for narrow in (np.uint8, np.float32) if np.can_cast(dtype, narrow))
    return np.dtype(next(fitting, np.float64))


def has_wide_integers(array: Array) -> bool:
    """Could float64 confuse one of these values with another integer?"""
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return False
    return max(int(array.max()), -int(array.min())) >= _EXACT_INTEGERS


def less_offsets(array: Array, offsets: Array | None) -> Array:
    """Subtract the offsets with a single rounding."""
    if offsets is None:
        return array
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return array - offsets
    return ((array >> 32) * 2.0**32 - offsets) + (array & 0xFFFFFFFF)


def check_finite(array: Array, name: str, first_row: int = 0) -> None:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise InputError(
            f"{name} contains {'NaN' if np.isnan(array[row, column]) else 'infinity'} at row "
            f"{first_row + row}, column {column}. Fill in or drop values that are not finite."
        )


def stored_copy(
    array: Array, name: str, threads: int, offsets: Array | None = None, first_row: int = 0
) -> Array:
    """A C-ordered copy that kernels can read, checked to be finite."""
    copy = np.empty(array.shape, stored_type(array.dtype) if offsets is None else np.float64)

    def fill(span: slice) -> None:
        copy[span] = less_offsets(array[span], offsets)
        check_finite(copy[span], name, first_row + span.start)

    run(fill, spans(len(array), _PIECE_VALUES // array.shape[1]), threads, 2e-10 * copy.nbytes)
    return copy
