"""Rows of any numeric type, centered a block at a time, and their projection onto axes.

A typical row is subtracted before any product, which keeps a large offset from swamping the
variance. It is not the mean, which would cost a pass of its own, so `Moments` holds the difference.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from vicinal.base.arrays import Array, Floats, is_sparse
from vicinal.base.errors import InputError

ALL = slice(None)

_BLOCK_CELLS = 1 << 20
_SHORTEST_BLOCK = 16
_SHORTEST_PROJECTED_BLOCK = 256
_SAMPLED_ROWS = 15
_MOST_RANGES = 4
_SAFE_SQUARES = (2.0**-200, 2.0**200)
_LOW_BITS = 0x7FF  # what a 64-bit integer may have beyond the 53 bits of a float


class OutOfRange(ArithmeticError):
    """Squares overflowed or vanished, or the rows hold NaN or infinity."""


class Moments(NamedTuple):
    """Each column's mean and variance, after the shift and in the columns' units."""

    offset: Floats
    variances: Floats


@dataclass(frozen=True)
class ShiftedRows:
    """The matrix (rows - shift) / units, which is never formed whole."""

    rows: Any
    shift: Floats
    units: Floats | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def stored_cells(self) -> int:
        return self.rows.size

    def block(self, rows: slice = ALL, columns: Any = ALL) -> Floats:
        block = difference(self.rows[rows, columns], self.shift[columns])
        if self.units is not None:
            block /= self.units[columns]
        return block

    def row_blocks(self, shortest: int = _SHORTEST_BLOCK) -> Iterator[Floats]:
        """Yield blocks of the shifted rows. Each is valid only until the next is asked for."""
        for _, block in differences(self.rows, self.shift, block_length(self.shape[1], shortest)):
            yield block if self.units is None else block / self.units

    def centered_blocks(self, offset: Floats, wide: bool, shortest: int = 256) -> Iterator[Floats]:
        """Centered blocks of the rows or, if `wide`, of their transpose."""
        length, width = reversed(self.shape) if wide else self.shape
        for span in block_slices(length, width, shortest):
            block = self.block(ALL, span) if wide else self.block(span)
            block -= offset[span] if wide else offset
            yield block.T if wide else block

    def combined_rows(self, weights: Floats, offset: Floats) -> Floats:
        """Return weights @ X, where X is the centered matrix."""
        return np.hstack([weights @ block.T for block in self.centered_blocks(offset, wide=True)])

    def squared_times(self, vectors: Floats, offset: Floats, wide: bool) -> Floats:
        """Multiply by X'X or, if `wide`, by XX', where X is the centered matrix."""
        product = np.zeros_like(vectors)
        for block in self.centered_blocks(offset, wide):
            product += block.T @ (block @ vectors)
        return product

    def measure(self) -> Moments:
        sums, squares = np.zeros((2, self.shape[1]))
        for block in self.row_blocks():
            sums += block.sum(axis=0)
            squares += np.einsum("ij,ij->j", block, block)
        return self.moments(sums, squares)

    def moments(self, sums: Floats, squares: Floats) -> Moments:
        """Turn the columns' sums and sums of squares into their moments."""
        if self.units is None and not _SAFE_SQUARES[0] < squares.max() < _SAFE_SQUARES[1]:
            raise OutOfRange
        offset = sums / self.shape[0]
        return Moments(offset, np.maximum(squares - sums * offset, 0) / (self.shape[0] - 1))

    def unshifted_if_near_zero(self) -> Self:
        """Skip the subtraction where the offset is no larger than the spread, as in pixels.

        That costs a few bits, and the solvers count them through `Moments.offset`.
        """
        if self.rows.dtype.kind != "f":
            return self
        sizes, ranges = np.abs(self.shift), np.ptp(_sorted_sample(self.rows), axis=0)
        near = (sizes <= _MOST_RANGES * ranges).all() and sizes.sum() <= ranges.sum()
        return replace(self, shift=np.zeros_like(self.shift)) if near else self

    def rescaled(self, *, each_column: bool = False) -> Self:
        """Take a power of two for the unit, so that the largest value is near 1."""
        largest = self._largest()
        if not np.isfinite(largest).all():
            raise InputError(
                f"Column {np.isfinite(largest).argmin() + 1}, counting from 1, holds NaN, infinity "
                "or values more than 1e308 apart. Replace them, or leave out their rows."
            )
        if not each_column:
            largest[:] = largest.max()
        return replace(self, units=np.ldexp(1.0, np.frexp(largest)[1] - 1))

    def standardized(self) -> Self:
        """Take each column's standard deviation for its unit. A constant keeps the unit 1."""
        safe = self.rescaled(each_column=True)
        spreads = np.sqrt(safe.measure().variances) * safe.units
        return replace(self, units=np.where(spreads > 0, spreads, 1.0))

    def _largest(self) -> Floats:
        largest = np.zeros(self.shape[1])
        for block in self.row_blocks():
            np.maximum(largest, np.abs(block).max(axis=0), out=largest)
        return largest


class SparseShiftedRows(ShiftedRows):
    """Sparse rows. They stay sparse, as a column's median is 0 unless it is mostly full."""

    @cached_property
    def _matrix(self) -> Any:
        from scipy import sparse

        ones = sparse.csr_array(np.ones((self.shape[0], 1)))
        matrix = self.rows.astype(np.float64) - ones @ sparse.csr_array(self.shift[None])
        if self.units is not None:
            matrix.data /= self.units[matrix.indices]
        return matrix

    def block(self, rows: slice = ALL, columns: Any = ALL) -> Floats:
        return self._matrix[rows, columns].toarray()

    def row_blocks(self, shortest: int = _SHORTEST_BLOCK) -> Iterator[Floats]:
        return map(self.block, block_slices(*self.shape, shortest))

    def combined_rows(self, weights: Floats, offset: Floats) -> Floats:
        return (self._matrix.T @ weights.T).T - np.outer(weights.sum(axis=1), offset)

    def squared_times(self, vectors: Floats, offset: Floats, wide: bool) -> Floats:
        if wide:
            axes = self.combined_rows(vectors.T, offset).T
            return self._matrix @ axes - offset @ axes
        return self.combined_rows((self._matrix @ vectors - offset @ vectors).T, offset).T

    def measure(self) -> Moments:
        return self.moments(self._matrix.sum(axis=0), self._matrix.power(2).sum(axis=0))

    def _largest(self) -> Floats:
        return abs(self._matrix).max(axis=0).toarray().ravel()


def shifted(rows: Any) -> ShiftedRows:
    """Shift by the medians of a few rows. Being values of the data, they turn constants into 0."""
    if is_sparse(rows):
        from scipy import sparse

        rows = sparse.csr_array(rows)
    else:
        rows = np.asarray(rows)
    if rows.ndim != 2 or rows.dtype.kind not in "biuf" or rows.shape[0] < 2 or not rows.shape[1]:
        raise InputError(
            "Principal components need a matrix of real numbers with at least 2 rows and 1 column, "
            f"not {rows.dtype} values of the shape {rows.shape}."
        )
    sample = _sorted_sample(rows)
    kind = SparseShiftedRows if is_sparse(rows) else ShiftedRows
    return kind(rows, sample[len(sample) // 2].copy())


def project(rows: Any, mean: Floats, axes: Floats, dtype: Any = np.float64) -> Array:
    """Return (rows - mean) @ axes.T in `dtype`. A row with NaN or infinity gets such codes."""
    if is_sparse(rows):
        return (rows @ axes.T - axes @ mean).astype(dtype, copy=False)
    shift, weights = mean.astype(dtype), axes.T.astype(dtype, copy=False)
    codes = np.empty((len(rows), len(axes)), dtype)
    # What float32 cannot hold of the mean is taken from the codes instead.
    remainder = (axes @ (mean - shift)).astype(dtype)
    step = block_length(len(mean), _SHORTEST_PROJECTED_BLOCK)
    with np.errstate(invalid="ignore"):
        for span, block in differences(np.asarray(rows), shift, step):
            np.matmul(block, weights, out=codes[span])
            if remainder.any():
                codes[span] -= remainder
    return codes


def whitened(components: Floats, spreads: Floats) -> Floats:
    """Axes along which the codes have variance 1, or are 0 if the direction is null."""
    return components / np.where(spreads > 0, spreads, np.inf)[:, None]


def block_length(width: int, shortest: int) -> int:
    """How many rows of that width stay in the processor's cache."""
    return max(shortest, _BLOCK_CELLS // max(1, width))


def block_slices(length: int, width: int, shortest: int = _SHORTEST_BLOCK) -> list[slice]:
    step = block_length(width, shortest)
    return [slice(start, start + step) for start in range(0, length, step)]


def difference(values: Array, shift: Array, out: Any = None) -> Array:
    """Return values - shift in the shift's type, without first rounding a 64-bit integer."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        low = values & _LOW_BITS
        return np.add((values - low) - shift, low, out=out)
    return np.subtract(values, shift, out=out, dtype=shift.dtype)


def differences(rows: Array, shift: Array, step: int) -> Iterator[tuple[slice, Array]]:
    """Yield blocks of rows - shift. Each overwrites the last, since allocating is slow.

    With nothing to subtract, a block is the rows' own memory.
    """
    is_ready = rows.dtype == shift.dtype and rows.flags.forc and rows.flags.aligned
    buffer, as_given = None, is_ready and not shift.any()
    for start in range(0, len(rows), step):
        values = rows[start : start + step]
        if not as_given:
            values = buffer = difference(values, shift, buffer if len(values) == step else None)
        yield slice(start, start + step), values


def _sorted_sample(rows: Any) -> Floats:
    sample = rows[np.unique(np.linspace(0, rows.shape[0] - 1, _SAMPLED_ROWS).astype(np.intp))]
    return np.sort((sample.toarray() if is_sparse(sample) else sample).astype(float), axis=0)
