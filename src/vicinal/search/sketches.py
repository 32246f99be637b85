"""Full-length integer copies of a row, less the data's center: in int16 words, or in bytes.

Each row has its own step, and comes with three measures: the step, the squared length of the codes
times the step, and a bound on its distance from the row that it stands for.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, aligned, round_up
from vicinal.kernels.compiler import inline, kernel
from vicinal.kernels.simd import (
    absolute,
    convert,
    largest,
    load,
    maximum,
    rounded,
    splat,
    store,
    total,
)
from vicinal.search.rounding import round_to_bytes
from vicinal.search.rows import Rows, factor_of, prefetch_row, read_row

WORD_LENGTH = 32_000  # of a row's words, so that no dot product of two leaves int32
STEP, SQUARED_LENGTH, ERROR = range(3)
_FLOAT_ERROR = 2.0**-20  # times a row's length, covers the float64 arithmetic done on its sketch
_SHORTEST, _LONGEST = 2.0**-450, 2.0**450


class Sketches(NamedTuple):
    codes: Array
    measures: Floats


def sketch_width(width: int) -> int:
    return round_up(width, 16)


def new_sketches(count: int, width: int, dtype: type) -> Sketches:
    return Sketches(aligned((count, sketch_width(width)), dtype), np.empty((count, 3)))


NO_WORDS, NO_BYTES = new_sketches(0, 0, np.int16), new_sketches(0, 0, np.int8)


@inline
def _record(measures: Floats, step: float, squares: float, error: float) -> None:
    measures[STEP], measures[SQUARED_LENGTH], measures[ERROR] = step, squares * step * step, error


@inline
def _round_to_words(point: Floats, center: Floats, scale: float, out: Array) -> float:
    squares = splat(0.0, 8)
    for j in range(0, len(center), 8):
        nearest = rounded((load(point, j, 8) - load(center, j, 8)) * scale)
        squares = squares + nearest * nearest
        store(out, j, convert(convert(nearest, np.int32), np.int16))
    return total(squares)


@kernel
def _sketch(
    rows: Rows,
    ids: Integers,
    center: Floats,
    point: Floats,
    words: Sketches,
    octets: Sketches,
    positions: Integers,
) -> None:
    for i in range(len(ids)):
        prefetch_row(rows, ids[min(i + 2, len(ids) - 1)])
        read_row(rows, ids[i], point, 0)
        squares = peaks = splat(0.0, 8)
        for j in range(0, len(center), 8):
            gaps = load(point, j, 8) - load(center, j, 8)
            squares, peaks = squares + gaps * gaps, maximum(peaks, absolute(gaps))
        length, peak = max(np.sqrt(total(squares)), _SHORTEST), max(largest(peaks), _SHORTEST)
        # A row too long to sketch, or one with no direction, rules nothing out.
        usable = length < _LONGEST and factor_of(rows, ids[i]) != 0
        source, error = (point, length * _FLOAT_ERROR) if usable else (center, np.inf)
        length, peak = min(length, _LONGEST), min(peak, _LONGEST)
        if len(words.codes):
            step = length / WORD_LENGTH
            squared = _round_to_words(source, center, 1 / step, words.codes[i])
            _record(words.measures[i], step, squared, error + step * np.sqrt(rows.width) / 2)
        if len(octets.codes):
            step, out = peak / 127, octets.codes[positions[i]]
            rounding, _, summed = round_to_bytes(source, center, 1 / step, 127, False, out)
            _record(octets.measures[positions[i]], step, float(summed), error + step * rounding)


def sketch_words(rows: Rows, ids: Integers, center: Floats) -> Sketches:
    words = new_sketches(len(ids), rows.width, np.int16)
    sketch(rows, ids, center, words, NO_BYTES, ids)
    return words


def sketch(
    rows: Rows,
    ids: Integers,
    center: Floats,
    words: Sketches,
    octets: Sketches,
    positions: Integers,
) -> None:
    """Write row ids[i] to words[i] and to octets[positions[i]]. Either may be empty."""
    _sketch(rows, ids, center, np.zeros(len(center)), words, octets, positions)
