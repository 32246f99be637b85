"""The shift and the power of two under which rows are stored, so that float64 holds them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.threads import run, spans
from vicinal.search.extremes import keeps_every_bit, middling_exponent, times_power_of_two
from vicinal.search.survey import Survey
from vicinal.search.values import (
    check_finite,
    has_wide_integers,
    less_offsets,
    stored_copy,
    stored_type,
)

RowMap = Callable[[Array], Floats]

_OFFSET_SAMPLE, _EXPONENT_SAMPLE = 4095, 31
_PIECE_VALUES = 1 << 18


class Scale(NamedTuple):
    offsets: Array | None = None
    exponent: int = 0

    def leaves_as_it_is(self, rows: Array) -> bool:
        readable = rows.dtype == stored_type(rows.dtype) and rows.flags.c_contiguous
        return readable and rows.flags.aligned and self.offsets is None and not self.exponent

    def stored(self, rows: Array, threads: int, copy: bool, first_row: int) -> Array:
        """Rows that kernels can read, checked to be finite. They are copied only if need be."""
        if copy or not self.leaves_as_it_is(rows):
            rows = stored_copy(rows, "X", threads, self.offsets, first_row)
            return times_power_of_two(rows, self.exponent, rows) if self.exponent else rows
        pieces = spans(len(rows), _PIECE_VALUES // rows.shape[1])
        run(
            lambda span: check_finite(rows[span], "X", first_row + span.start),
            pieces,
            threads,
            1e-10 * rows.nbytes,
        )
        return rows


def scale_of(survey: Survey, row_map: RowMap | None = None) -> Scale:
    """The scale of these rows, or of their images under a map."""
    offsets = None if row_map else integer_offsets(survey)
    if not row_map and stored_type(survey.dtype) != np.float64:
        return Scale()
    as_floats = row_map or partial(_as_floats, offsets)
    sample = survey.sample(_EXPONENT_SAMPLE)
    with np.errstate(all="ignore"):
        exponent = middling_exponent(as_floats(sample))
    if exponent and all(survey.over_blocks(partial(_survives, as_floats, exponent))):
        return Scale(offsets, exponent)
    return Scale(offsets)


def integer_offsets(survey: Survey) -> Array | None:
    """What to subtract from each column so that float64 holds large integers exactly."""
    if survey.dtype.kind not in "iu" or survey.dtype.itemsize < 8:
        return None
    if not any(survey.over_blocks(has_wide_integers)):
        return None
    # Multiples of 2**32 are exact as floats, and leave small columns alone.
    return np.trunc(np.median(survey.sample(_OFFSET_SAMPLE), axis=0) / 2**32) * 2**32


def _as_floats(offsets: Array | None, rows: Array) -> Floats:
    return np.asarray(less_offsets(rows, offsets), np.float64)


def _survives(as_floats: RowMap, exponent: int, rows: Array) -> bool:
    with np.errstate(all="ignore"):
        values = as_floats(rows)
    return keeps_every_bit(values, exponent)
