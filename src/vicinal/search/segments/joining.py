"""Rows from several arrays as one array, in a type that holds their values if any does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Integers, is_sparse

Part = tuple[Any, Integers | None]  # an array, and the rows to take from it. None takes all.


def joined(parts: Sequence[Part]) -> Any:
    """A copy. The parts are all dense or all sparse."""
    if is_sparse(parts[0][0]):
        from scipy.sparse import vstack

        return vstack([rows if some is None else rows[some] for rows, some in parts], "csr")
    sizes = [len(rows if some is None else some) for rows, some in parts]
    arrays, start = [rows for rows, _ in parts], 0
    whole = np.empty((sum(sizes), arrays[0].shape[1]), _common_type(arrays))
    for (rows, some), size in zip(parts, sizes, strict=True):
        if some is not None and rows.dtype == whole.dtype and rows.flags.c_contiguous:
            rows.take(some, 0, whole[start : start + size], "clip")  # with no second copy
        else:
            whole[start : start + size] = rows if some is None else rows[some]
        start += size
    return whole


def narrowed(rows: Array, dtype: np.dtype[Any]) -> Array:
    """The rows in this type, if it is smaller and holds them."""
    is_smaller = dtype.itemsize < rows.itemsize and {dtype.kind, rows.dtype.kind} <= set("iuf")
    return rows.astype(dtype) if is_smaller and _holds(dtype, rows) else rows


def _common_type(arrays: list[Array]) -> np.dtype[Any]:
    """The first of their types that holds every value, so that a row from a list widens none."""
    types = list(dict.fromkeys(array.dtype for array in arrays))
    if len(types) > 1 and any(dtype.kind not in "biuf" for dtype in types):
        return np.dtype(object)
    fitting = (dtype for dtype in types if all(_holds(dtype, array) for array in arrays))
    return next(fitting, None) or np.result_type(*types)


def _holds(dtype: np.dtype[Any], array: Array) -> bool:
    if array.dtype == dtype or (np.can_cast(array.dtype, dtype) and array.itemsize < 8):
        return True
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        # NumPy compares large integers with floats only after rounding, hence the way back.
        return all(np.array_equal(each, array, True) for each in (cast, cast.astype(array.dtype)))
