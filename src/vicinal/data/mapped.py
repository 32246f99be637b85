"""Passes over rows that may be mapped from a file larger than memory."""

import tempfile
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.data.sources import array_features
from vicinal.data.table import Array, Origin
from vicinal.search.shards.mapping import release

_BLOCK_VALUES = 1 << 19


def blocks(values: NDArray[Any], description: str) -> Iterator[tuple[int, NDArray[Any]]]:
    """Some rows at a time, each with the number of its first. Their pages are handed back."""
    size = max(1, _BLOCK_VALUES // values[0].size)
    with task(description, len(values)) as advance:
        for first in range(0, len(values), size):
            block = values[first : first + size]
            yield first, block
            release(values)
            advance(len(block))


def flat_rows(array: Array) -> NDArray[Any]:
    """The rows as a matrix. It is a view of their file, unless no view can give a search that."""
    values = array.values
    if values.itemsize > 8:
        return rewritten(array, lambda part: array_features(part).numbers)
    # The order of the columns is that of a distance's sum, so it must not follow the file's.
    if not values.flags.c_contiguous and sum(side > 1 for side in values.shape[1:]) > 1:
        return rewritten(array, Array.flat)
    return array.flat()


def rewritten(array: Array, convert: Callable[[Array], NDArray[Any]]) -> NDArray[Any]:
    """Convert the rows a block at a time. Several blocks go to a temporary file, and are mapped."""
    name = array.origin.name
    parts = (
        convert(Array(block, Origin(name, np.arange(first, first + len(block)) + 1)))
        for first, block in blocks(array.values, f"Converting {name}")
    )
    head = next(parts)
    if len(head) == len(array.values):
        return head
    try:
        with tempfile.TemporaryFile() as file:
            file.writelines(part.tobytes() for part in chain([head], parts))
            file.flush()
            shape = len(array.values), head.shape[1]
            return np.asarray(np.memmap(file, head.dtype, "r", shape=shape))
    except OSError as error:
        raise InputError(
            f"Cannot write a converted copy of {name} in {tempfile.gettempdir()}: "
            f"{error.strerror}. Free some space, or name another folder in TMPDIR."
        ) from None
