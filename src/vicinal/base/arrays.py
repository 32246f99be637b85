"""Type names for arrays, and small numerical helpers that every layer uses."""

import math
import sys
from ctypes import addressof, c_char
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
# The arrays that a kernel takes have one dimension, unless they are annotated with more.
Floats2D = Annotated[Floats, 2]
Singles2D = Annotated[Singles, 2]
Integers2D = Annotated[Integers, 2]
Bytes2D = Annotated[Bytes, 2]

CACHE_LINE = 64


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: DTypeLike, *, zeros: bool = False) -> Array:
    """A new array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = (np.zeros if zeros else np.empty)(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -addressof(c_char.from_buffer(raw.data)) % CACHE_LINE)


def integers(*shape: int) -> Integers:
    return np.empty(shape, np.int64)


def column_medians(rows: Array) -> Array:
    """Return the upper median of each column, which is a value that occurs in it."""
    return np.sort(rows, axis=0)[len(rows) // 2].copy()


def error_unit(targets: Floats) -> float:
    """Return a power of two near the largest target, in which squared errors stay in range."""
    largest = max(abs(float(targets.min(initial=0))), float(targets.max(initial=0)))
    return float(np.ldexp(0.5, np.frexp(max(largest, np.finfo(np.float64).tiny))[1]))


def midranks(values: Array) -> Floats:
    """Rank from 1, with ties at their mean rank. Importing scipy.stats would take a second."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[which]


def is_sparse(values: Any) -> bool:
    # Nobody can hold a sparse matrix without having imported SciPy's, and the import is slow.
    # Another thread may be halfway through it.
    issparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return issparse is not None and issparse(values)
