"""The integer kernel: four queries against a panel of rows, answered as bit masks.

With D the squared Euclidean (or the Manhattan) distance between the codes u and v, a lane ends as

    H = floor(|u|^2 / 2) + ceil(|v|^2 / 2) - u.v
    H = sum(max(u, v)) - ceil(sum(u) / 2) - floor(sum(v) / 2)

which is within 1/2 of D / 2, and so never negative. Lanes wrap around, and a row passes if H, as
wrapped, is at most the query's limit. Wrapping only makes H smaller: it can pass a far row, which
later stages reject, but it cannot fail a near one. So 16-bit lanes serve at any width.

A panel is PANEL lanes of row terms, then PANEL lanes for each GROUP of coordinates.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal.search.arrays import Array, Floats, Integers, integers
from vicinal.search.compiler import inline, subroutine
from vicinal.search.rounding import round_to_bytes
from vicinal.search.target import TARGET
from vicinal.search.vectors import (
    add_byte_products,
    bits,
    convert,
    count_bits,
    load,
    lowest_bit,
    maximum,
    reinterpret,
    splat,
    store,
    total,
)

QUERIES = 4
PANEL, GROUP, LIMIT, OFFSET = TARGET.panel, TARGET.group, TARGET.limit, TARGET.offset
LANE = np.int16 if GROUP == 2 else np.int32
UNSIGNED_LANE = np.uint16 if GROUP == 2 else np.uint32
LANE_VALUES = 1 << 8 * GROUP
_SIGN = LANE_VALUES // 2  # flipping this bit lets a signed comparison order unsigned lanes
_PANEL_BYTES = PANEL * GROUP
_PANEL_WORDS = _PANEL_BYTES // 4
_EIGHT_CODES = 8 // GROUP

ENOUGH_HITS = 48  # the kernel pauses after this many, so that they can tighten the limits
MAX_HITS = ENOUGH_HITS + QUERIES * PANEL


class Tile(NamedTuple):
    codes: Array  # one point's bytes
    words: Array  # for each query, each group of codes, repeated to fill an int32
    terms: Array  # each query's part of H
    limits: Array
    roundings: Floats
    queries: Integers
    masks: Integers  # for each panel with a hit: its number, then a mask for each query


def new_tile(width: int) -> Tile:
    terms, limits = np.zeros((2, QUERIES), LANE)
    return Tile(
        np.empty(width, np.int8),
        np.zeros((QUERIES, width // GROUP), np.int32),
        terms,
        limits,
        np.empty(QUERIES),
        integers(QUERIES),
        integers(ENOUGH_HITS, 1 + QUERIES),
    )


def panel_size(width: int) -> int:
    return PANEL * (1 + width // GROUP)


@inline
def pack_row(
    point: Floats,
    center: Floats,
    scale: float,
    manhattan: bool,
    codes: Array,
    panels: Array,
    at: int,
) -> float:
    """Write a row into the lane whose term is panels[at], and return its rounding error."""
    error, plain, squares = round_to_bytes(point, center, scale, LIMIT, manhattan, codes)
    panels[at] = -plain >> 1 if manhattan else squares >> 1
    for group in range(len(codes) // GROUP):
        lane = load(codes, group * GROUP, GROUP) + (0 if manhattan else OFFSET)
        store(panels, at + (group + 1) * PANEL, reinterpret(lane, LANE))
    return error


@inline
def set_query(
    tile: Tile, slot: int, point: Floats, center: Floats, scale: float, manhattan: bool
) -> None:
    # Negated codes turn the subtraction of u.v into the addition that CPUs offer.
    signed_scale = scale if manhattan else -scale
    error, plain, squares = round_to_bytes(
        point, center, signed_scale, LIMIT, manhattan, tile.codes
    )
    tile.roundings[slot] = error
    term = -(plain >> 1) if manhattan else ((squares + 1) >> 1) - OFFSET * plain
    tile.terms[slot] = term + _SIGN
    for j in range(0, len(center), 8):
        lanes = load(tile.codes, j, 8)
        at = slot * tile.words.shape[1] + j // GROUP
        store(tile.words, at, _fill_words(lanes))


if GROUP == 2:

    @inline
    def _fill_words(codes: Any) -> Any:
        return convert(reinterpret(codes, np.uint16), np.int32) * 0x10001

else:

    @inline
    def _fill_words(codes: Any) -> Any:
        return reinterpret(codes, np.int32)


@inline
def set_limit(tile: Tile, slot: int, reach: float, manhattan: bool) -> None:
    """Let every row pass whose codes are within `reach` of the query's."""
    half = ((reach if manhattan else reach * reach) + 1) / 2
    tile.limits[slot] = (int(half) if half < LANE_VALUES - 1 else LANE_VALUES - 1) - _SIGN


@inline
def _step(sums: Any, rows: Any, words: Array, at: int, manhattan: bool) -> Any:
    query = reinterpret(splat(total(load(words, at, 1)), _PANEL_WORDS), np.int8)
    if manhattan:
        return add_byte_products(sums, splat(np.int8(1), _PANEL_BYTES), maximum(rows, query))
    return add_byte_products(sums, rows, query)


@inline
def _screen(
    tile: Tile, panels: Array, base: int, panel: int, end: int, room: int, manhattan: bool
) -> tuple[int, int]:
    words, terms, limits, groups = tile.words, tile.terms, tile.limits, tile.words.shape[1]
    at, marked = base + panel * PANEL * (groups + 1), 0
    while panel < end and room > 0:
        own = load(panels, at, PANEL)
        a, b, c, d = own + terms[0], own + terms[1], own + terms[2], own + terms[3]
        for group in range(groups):
            at += PANEL
            rows = reinterpret(load(panels, at, PANEL), np.int8)
            a = _step(a, rows, words, group, manhattan)
            b = _step(b, rows, words, group + groups, manhattan)
            c = _step(c, rows, words, group + 2 * groups, manhattan)
            d = _step(d, rows, words, group + 3 * groups, manhattan)
        near = (a <= limits[0], b <= limits[1], c <= limits[2], d <= limits[3])
        if bits(near[0] | near[1] | near[2] | near[3]):
            masks = (bits(near[0]), bits(near[1]), bits(near[2]), bits(near[3]))
            tile.masks[marked, 0] = panel
            for slot in range(QUERIES):
                tile.masks[marked, slot + 1] = masks[slot]
                room -= count_bits(masks[slot])
            marked += 1
        at, panel = at + PANEL, panel + 1
    return panel, marked


@subroutine
def screen_panels(
    tile: Tile, panels: Array, base: int, panel: int, end: int, room: int, manhattan: bool
) -> tuple[int, int]:
    """Screen the leaf at `base` from `panel` until `end`, or until `room` rows have passed.

    Returns the next panel, and how many rows of `tile.masks` were filled.
    """
    if manhattan:
        return _screen(tile, panels, base, panel, end, room, True)
    return _screen(tile, panels, base, panel, end, room, False)


@inline
def list_hits(
    tile: Tile,
    marked: int,
    used: int,
    start: int,
    stop: int,
    owners: Integers,
    positions: Integers,
    count: int,
) -> int:
    """Append the hits of the first `used` queries, leaving out the rows that pad a panel."""
    for i in range(marked):
        first = start + tile.masks[i, 0] * PANEL
        for slot in range(used):
            mask = tile.masks[i, slot + 1]
            while mask:
                owners[count], positions[count] = tile.queries[slot], first + lowest_bit(mask)
                count += positions[count] < stop
                mask &= mask - 1
    return count
