"""How rows are stored for the search: mapped to a Minkowski space, shifted and scaled.

Rows that are all huge or all tiny are stored times a power of two, so that their squares neither
overflow nor vanish. That changes no bit of any key's mantissa.

Whatever is taken from the rows for this depends only on them and their order. So rows in memory,
in a file and on a cluster get the same scale and parameters, and therefore the same distances.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.errors import InputError, NotFiniteError
from vicinal.base.mapping import file_behind
from vicinal.base.threads import one_blas_thread, run, spans
from vicinal.search.validation import (
    check_finite,
    has_wide_integers,
    less_offsets,
    offsets_near,
    stored_type,
)

Result = TypeVar("Result")
RowMap = Callable[[Array], Floats]
Form = Literal["root", "squared", "cosine", "angle"]

_BLOCK_VALUES = 1 << 20
_SCATTERED_ROWS = 4  # reading one row of a map can bring in megabytes around it
_OFFSET_SAMPLE, _EXPONENT_SAMPLE = 4095, 31
_MAPPED_VALUES, _CHECKED_VALUES = 1 << 16, 1 << 14
_USUAL_EXPONENT = 100


def with_one_blas_thread(function: Callable[[Array], Result], block: Array) -> Result:
    """Call the function with one BLAS thread, since their number affects a product's rounding."""
    with one_blas_thread(wait=True):
        return function(block)


class RowSource(ABC):
    """All the rows, read by samples and by blocks, so that they need not fit in memory."""

    name = "X"  # in error messages

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.size, self.width, self.dtype = shape[0], shape[1], dtype
        self.block_size = max(1, _BLOCK_VALUES // self.width)

    @abstractmethod
    def every(self, step: int) -> Array:
        """Return rows[::step]."""

    @abstractmethod
    def over_blocks(self, function: Callable[[Array], Result]) -> Iterator[Result]:
        """Yield the function's result for each `block_size` rows in order, and for any rest."""

    def sample(self, count: int) -> Array:
        """At most `count` rows, evenly spaced."""
        sample = self.every(-(-self.size // count))
        if not np.isfinite(sample).all():
            self.check_finite()
        return sample

    def check_finite(self) -> None:
        for number, error in enumerate(self.over_blocks(_first_not_finite)):
            if error:
                row = number * self.block_size + error.row
                raise NotFiniteError(self.name, row, error.column, error.is_nan)


def _first_not_finite(block: Array) -> NotFiniteError | None:
    """Return the error, since only the caller knows which rows the block holds."""
    try:
        check_finite(block, "block")
    except NotFiniteError as error:
        return error
    return None


class ArraySource(RowSource):
    """An array. If it is mapped from a file, the pages that were read are handed back."""

    def __init__(self, rows: Array, name: str = "X") -> None:
        dtype = rows.dtype if isinstance(rows, np.ndarray) else np.asarray(rows[:0]).dtype
        super().__init__(rows.shape, dtype)
        self._rows, self._file, self.name = rows, file_behind(rows), name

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
            yield with_one_blas_thread(function, self._rows[start : start + self.block_size])
            if self._file:
                self._file.release()


class MinkowskiSpace(NamedTuple):
    """A metric that is a Minkowski distance of any power above 0, perhaps between mapped rows.

    With power 2, the form "squared" leaves out the root, and "cosine" is half the squared distance
    between rows of unit length. A row of zeros has cosine distance 1 from every row.
    The form "angle" is the angle between points on the unit sphere, whose distance is the chord.

    `row_map` must give a row the same bits in any batch. All of it can be pickled.
    """

    power: float
    form: Form = "root"
    row_map: RowMap | None = None
    center: Array | None = None  # which `row_map` subtracts from each row

    def mapped(self, rows: Array, name: str, threads: int, first_row: int = 0) -> Array:
        if (row_map := self.row_map) is None:
            return rows
        width = row_map(rows[:0]).shape[1]
        mapped = np.empty((len(rows), width))

        def fill(span: slice) -> None:
            check_finite(rows[span], name, first_row + span.start)
            with np.errstate(all="ignore"):
                mapped[span] = row_map(rows[span])
            if not np.isfinite(mapped[span]).all():
                raise InputError(f"{name} has values too large for this metric. Rescale them.")

        pieces = spans(len(rows), _MAPPED_VALUES // width)
        run(fill, pieces, threads, mapped.size * (3e-9 + 1e-10 * width))
        return mapped


class Scale(NamedTuple):
    offsets: Array | None = None
    exponent: int = 0

    def rounds(self, power: float) -> bool:
        """Can this scale change a distance's bits? A power of two can only where `pow` is used."""
        return self.offsets is not None or bool(self.exponent and power not in (1, 2, np.inf))


def scale_of(source: RowSource, row_map: RowMap | None = None) -> Scale:
    """The scale of these rows, or of their images under a map."""
    if not row_map and stored_type(source.dtype) != np.float64:
        return Scale()
    offsets = None  # Subtracting offsets lets float64 hold large integers exactly.
    is_int64 = source.dtype.kind in "iu" and source.dtype.itemsize == 8
    if not row_map and is_int64 and any(source.over_blocks(has_wide_integers)):
        offsets = offsets_near(np.median(source.sample(_OFFSET_SAMPLE), axis=0))
    as_floats = row_map or partial(_as_floats, offsets)
    sample = source.sample(_EXPONENT_SAMPLE)
    with np.errstate(all="ignore"):
        peaks = np.sort(np.abs(as_floats(sample)).max(axis=1))
    # Midway between the small rows and the large, but not swayed by an outlier.
    exponent = -int(np.frexp(peaks[[len(peaks) // 8, -1 - len(peaks) // 8]])[1].sum()) // 2
    keeps_bits = partial(_keeps_every_bit, as_floats, exponent)
    if abs(exponent) > _USUAL_EXPONENT and all(source.over_blocks(keeps_bits)):
        return Scale(offsets, exponent)
    return Scale(offsets)


def _as_floats(offsets: Array | None, rows: Array) -> Floats:
    return np.asarray(less_offsets(rows, offsets), np.float64)


def _keeps_every_bit(as_floats: RowMap, exponent: int, rows: Array) -> bool:
    with np.errstate(all="ignore"):
        values = as_floats(rows)
    try:
        # The CPU signals underflow only where a bit is lost.
        with np.errstate(over="raise", under="raise"):
            for span in spans(len(values), _CHECKED_VALUES // values.shape[1]):
                times_power_of_two(values[span], exponent)
    except FloatingPointError:
        return False
    return True


def times_power_of_two(values: Array, exponent: int, out: Floats | None = None) -> Floats:
    if abs(exponent) > 1022:  # the power itself does not fit; otherwise ldexp is the slower way
        return np.ldexp(values, exponent, out=out, dtype=np.float64)
    return np.multiply(values, 2.0**exponent, out=out, dtype=np.float64)
