"""What is asked of all the rows before any is stored.

The answers depend only on the rows and their order, so rows in memory, in a file and on a cluster
get the same scale and the same parameters, and therefore the same distances.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from vicinal.base.arrays import Array
from vicinal.base.mapping import file_behind
from vicinal.search.values import check_finite

Result = TypeVar("Result")

_BLOCK_VALUES = 1 << 20
_SCATTERED_ROWS = 4  # reading one row of a map can bring in megabytes around it
_locks: dict[int, Lock] = {}  # by process: a fork may copy a lock that is held
_libraries = cache(ThreadpoolController)


def of_block(function: Callable[[Array], Result], block: Array) -> Result:
    """Call it with one BLAS thread, since a product's rounding depends on their number."""
    with _locks.setdefault(os.getpid(), Lock()), _libraries().limit(limits=1, user_api="blas"):
        return function(block)


class Survey(ABC):
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.size, self.width, self.dtype = shape[0], shape[1], dtype
        self.block_size = max(1, _BLOCK_VALUES // self.width)

    @abstractmethod
    def every(self, step: int) -> Array:
        """rows[::step]."""

    @abstractmethod
    def over_blocks(self, function: Callable[[Array], Result]) -> Iterator[Result]:
        """In order, the function of each `block_size` rows. The last block may be shorter."""

    def sample(self, count: int) -> Array:
        """At most `count` rows, evenly spaced."""
        sample = self.every(-(-self.size // count))
        if not np.isfinite(sample).all():
            self.check_finite()
        return sample

    def check_finite(self) -> None:
        for number, block in enumerate(self.over_blocks(_unless_finite)):
            check_finite(block, "X", number * self.block_size)


def _unless_finite(block: Array) -> Array:
    return block[:0] if np.isfinite(block).all() else block


class LocalSurvey(Survey):
    """Of an array. If that is mapped from a file, the pages that were read are handed back."""

    def __init__(self, rows: Array) -> None:
        super().__init__(rows.shape, np.asarray(rows[:0]).dtype)  # a frame has none
        self._rows, self._file = rows, file_behind(rows)

    def every(self, step: int) -> Array:
        some = self._rows[::step]
        if not self._file:
            return some
        copy = np.empty(some.shape, some.dtype)
        for start in range(0, len(some), _SCATTERED_ROWS):
            copy[start : start + _SCATTERED_ROWS] = some[start : start + _SCATTERED_ROWS]
            self._file.release()
        return copy

    def over_blocks(self, function: Callable[[Array], Result]) -> Iterator[Result]:
        for start in range(0, self.size, self.block_size):
            yield of_block(function, self._rows[start : start + self.block_size])
            if self._file:
                self._file.release()
