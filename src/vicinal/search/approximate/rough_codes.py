"""A row's byte codes, straight from its stored values and with no bound on their error."""

from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, round_up
from vicinal.kernels.compiler import inline
from vicinal.kernels.simd import (
    add_word_products,
    convert,
    load,
    maximum,
    minimum,
    reinterpret,
    rounded,
    splat,
    store,
    total,
)
from vicinal.search.rows import Rows, eight_values, factor_of, one_value
from vicinal.search.tile import GROUP, LIMIT, Tile, fill_words, new_tile, start_query


class Coder(NamedTuple):
    center: Floats
    narrow_center: Array  # in float32, which serves float32 rows at twice the speed
    codes: Array  # the latest row's, in int32
    tile: Tile


def new_coder(width: int, leaf_size: int) -> Coder:
    padded = round_up(width, 16)
    tile = new_tile(padded, -(-width // GROUP), leaf_size)
    return Coder(np.zeros(padded), np.zeros(padded, np.float32), np.zeros(padded, np.int32), tile)


@inline
def set_center(coder: Coder, center: Floats) -> None:
    for j in range(0, len(center), 8):
        store(coder.center, j, load(center, j, 8))
        store(coder.narrow_center, j, convert(load(center, j, 8), np.float32))


@inline
def _to_codes(scaled: Any) -> Any:
    return convert(rounded(minimum(maximum(scaled, -LIMIT), LIMIT)), np.int32)


@inline
def encode(coder: Coder, rows: Rows, row: int, scale: float) -> None:
    first, factor, whole = row * rows.width, factor_of(rows, row), rows.width & -8
    if rows.itemsize == 4 and 2.0**-100 < scale < 2.0**100 and 2.0**-100 < factor < 2.0**100:
        for j in range(0, whole, 8):
            values = reinterpret(load(rows.data, 4 * (first + j), 32), np.float32)
            gaps = values * factor - load(coder.narrow_center, j, 8)
            store(coder.codes, j, _to_codes(gaps * scale))
    else:
        for j in range(0, whole, 8):
            gaps = eight_values(rows, first + j) * factor - load(coder.center, j, 8)
            store(coder.codes, j, _to_codes(convert(gaps * scale, np.float32)))
    for j in range(whole, rows.width):
        gap = one_value(rows, first + j) * factor - coder.center[j]
        store(coder.codes, j, _to_codes(splat(gap * scale, 1)))


@inline
def enter_query(coder: Coder, slot: int) -> int:
    """Make the latest codes one of the tile's queries, and return their squared length."""
    tile = coder.tile
    sums = squares = splat(np.int32(0), 8)
    for j in range(0, len(coder.codes), 16):
        negated = convert(load(coder.codes, j, 16), np.int16) * -1
        squares = add_word_products(squares, negated, negated)
        sums = add_word_products(sums, negated, splat(np.int16(1), 16))
        store(tile.words[slot], j // GROUP, fill_words(convert(negated, np.int8)))
    start_query(tile, slot, total(sums), total(squares), False)
    return total(squares)
