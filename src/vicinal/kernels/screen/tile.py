"""The integer kernel: four queries against a panel of rows, answered as bit masks.

With D the squared Euclidean (or the Manhattan) distance between the codes u and v, a lane ends as

    H = floor(|u|^2 / 2) + ceil(|v|^2 / 2) - u.v
    H = sum(max(u, v)) - ceil(sum(u) / 2) - floor(sum(v) / 2)

which is within 1/2 of D / 2, and so never negative. Lanes wrap around, and a row passes if H, as
wrapped, is at most the query's limit. Wrapping only makes H smaller: it can pass a far row, which
later stages reject, but it cannot fail a near one. So 16-bit lanes serve at any width.

A panel is PANEL lanes of row terms, then PANEL lanes for each GROUP of coordinates.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Integers2D, integers
from vicinal.kernels import simd
from vicinal.kernels.library import subroutine
from vicinal.kernels.sorting import Pairs
from vicinal.kernels.target import chosen_target

QUERIES = 4
_TARGET = chosen_target()
PANEL, GROUP, LIMIT, OFFSET = _TARGET.panel, _TARGET.group, _TARGET.limit, _TARGET.offset
LANE = np.int16 if GROUP == 2 else np.int32
Lanes = Annotated[Array, LANE]
Int8Codes = Annotated[Array, np.int8]
LANE_VALUES = 1 << 8 * GROUP
_SIGN = LANE_VALUES // 2  # flipping this bit lets a signed comparison order unsigned lanes
_PANEL_BYTES = PANEL * GROUP
_PANEL_WORDS = _PANEL_BYTES // 4
_FIRST_STEP = 128 if GROUP == 2 else 2048
ENOUGH_HITS = 48  # the kernel pauses after this many, so that they can tighten the limits
MAX_HITS = ENOUGH_HITS + QUERIES * PANEL


def round_to_bytes(
    point: Floats, center: Floats, scale: float, limit: int, manhattan: bool, out: Int8Codes
) -> tuple[float, int, int]:
    """Write the codes of the first len(center) coordinates, a multiple of eight.

    Returns a bound on the distance from the codes to the clipped point, their sum, and the sum of
    their squares.
    """
    errors = simd.splat(np.float32(0), 8)
    sums = squares = simd.splat(np.int32(0), 8)
    for j in range(0, len(center), 8):
        scaled = (simd.load(point, j, 8) - simd.load(center, j, 8)) * scale
        clipped = simd.minimum(simd.maximum(simd.convert(scaled, np.float32), -limit), limit)
        nearest = simd.rounded(clipped)
        gaps = clipped - nearest
        errors = errors + (simd.absolute(gaps) if manhattan else gaps * gaps)
        codes = simd.convert(nearest, np.int32)
        sums, squares = sums + codes, squares + codes * codes
        simd.store(out, j, simd.convert(codes, np.int8))
    error = simd.total(errors) if manhattan else np.sqrt(simd.total(errors))
    # Each coordinate is within 2**-17 of its true value before it is rounded.
    return error * 1.001 + len(center) * 2.0**-17, simd.total(sums), simd.total(squares)


class Tile(NamedTuple):
    groups: int  # of the coordinates, leaving out those that are only padding
    codes: Int8Codes  # one point's bytes
    words: Annotated[Array, np.int32, 2]  # each query's groups of codes, repeated to fill a word
    terms: Lanes  # each query's part of H
    firsts: Lanes  # a row is a hit if its lane is from the first to the limit
    limits: Lanes
    caps: Integers  # the largest H that each limit may be
    roundings: Floats
    queries: Integers
    masks: Integers2D  # for each panel and query with a hit: its first row, the slot and the mask
    sums: Annotated[Lanes, 2]  # each query's lanes over a whole leaf
    minima: Annotated[Lanes, 2]  # and their least in each of some groups


def new_tile(width: int, groups: int, leaf_size: int) -> Tile:
    codes, words = np.empty(width, np.int8), np.zeros((QUERIES, width // GROUP), np.int32)
    terms, firsts, limits = np.zeros((3, QUERIES), LANE)
    slots = np.zeros(QUERIES, np.int64), np.empty(QUERIES), integers(QUERIES)
    masks = integers(ENOUGH_HITS + QUERIES, 3)
    sums, minima = (np.empty((QUERIES, leaf_size + PANEL), LANE) for _ in range(2))
    return Tile(groups, codes, words, terms, firsts, limits, *slots, masks, sums, minima)


def term_place(tile: Tile, position: int) -> int:
    """Where the term of a row is, among panels that start with position 0."""
    return (position & -PANEL) * (1 + tile.groups) + position % PANEL


def pack_row(
    tile: Tile, point: Floats, center: Floats, scale: float, manhattan: bool, panels: Lanes, at: int
) -> float:
    """Write a row into the lane whose term is panels[at], and return its rounding error."""
    error, plain, squares = round_to_bytes(point, center, scale, LIMIT, manhattan, tile.codes)
    panels[at] = -plain >> 1 if manhattan else squares >> 1
    for group in range(tile.groups):
        lane = simd.load(tile.codes, group * GROUP, GROUP) + (0 if manhattan else OFFSET)
        simd.store(panels, at + (group + 1) * PANEL, simd.reinterpret(lane, LANE))
    return error


def start_query(tile: Tile, slot: int, plain: int, squares: int, manhattan: bool) -> None:
    """Take the sum of a query's codes, and that of their squares."""
    term = -(plain >> 1) if manhattan else ((squares + 1) >> 1) - OFFSET * plain
    tile.terms[slot], tile.firsts[slot], tile.caps[slot] = term + _SIGN, -_SIGN, LANE_VALUES - 1


def set_query(
    tile: Tile, slot: int, point: Floats, center: Floats, scale: float, manhattan: bool
) -> None:
    # Negated codes turn the subtraction of u.v into the addition that CPUs offer.
    scale = scale if manhattan else -scale
    error, plain, squares = round_to_bytes(point, center, scale, LIMIT, manhattan, tile.codes)
    tile.roundings[slot] = error
    start_query(tile, slot, plain, squares, manhattan)
    for j in range(0, len(center), 8):
        store_words(tile.words[slot], j, simd.load(tile.codes, j, 8))


def store_words(words: Array, column: int, codes: Any) -> None:
    """Store a query's codes from this column on, with each group repeated to fill a word."""
    if GROUP == 2:
        pairs = simd.convert(simd.reinterpret(codes, np.uint16), np.int32)
        simd.store(words, column // GROUP, pairs * 0x10001)
    else:
        simd.store(words, column // GROUP, simd.reinterpret(codes, np.int32))


def passes_most(width: int, manhattan: bool) -> float:
    """A search radius, in codes, that takes in most of the grid or of a lane's range."""
    if manhattan:
        return min(2.0 * LANE_VALUES, 1.5 * LIMIT * width)
    return np.sqrt(min(2.0 * LANE_VALUES, (1.5 * LIMIT) ** 2 * width))


def set_limit(tile: Tile, slot: int, radius: float, manhattan: bool) -> None:
    """Let every row pass whose codes are within `radius` of the query's."""
    half = ((radius if manhattan else radius * radius) + 1) / 2
    tile.limits[slot] = (int(half) if half < tile.caps[slot] else tile.caps[slot]) - _SIGN


def _step(sums: Any, rows: Any, words: Array, at: int, manhattan: bool) -> Any:
    query = simd.reinterpret(simd.splat(simd.total(simd.load(words, at, 1)), _PANEL_WORDS), np.int8)
    if manhattan:
        rows, query = simd.splat(np.int8(1), _PANEL_BYTES), simd.maximum(rows, query)
    return simd.add_byte_products(sums, rows, query)


def _spread(lanes: Lanes) -> Any:
    """Each query's value in every lane, held in locals so that loops do not repeat the work."""
    a, b = simd.splat(lanes[0], PANEL), simd.splat(lanes[1], PANEL)
    return a, b, simd.splat(lanes[2], PANEL), simd.splat(lanes[3], PANEL)


def _panel_sums(tile: Tile, terms: Any, panels: Lanes, at: int, manhattan: bool) -> Any:
    words, stride = tile.words, tile.words.shape[1]
    own = simd.load(panels, at, PANEL)
    a, b, c, d = own + terms[0], own + terms[1], own + terms[2], own + terms[3]
    for group in range(tile.groups):
        rows = simd.reinterpret(simd.load(panels, at + (group + 1) * PANEL, PANEL), np.int8)
        a = _step(a, rows, words, group, manhattan)
        b = _step(b, rows, words, group + stride, manhattan)
        c = _step(c, rows, words, group + 2 * stride, manhattan)
        d = _step(d, rows, words, group + 3 * stride, manhattan)
    return a, b, c, d


def _screen(
    tile: Tile, panels: Lanes, base: int, panel: int, end: int, room: int, manhattan: bool
) -> tuple[int, int]:
    terms, firsts, limits = _spread(tile.terms), _spread(tile.firsts), _spread(tile.limits)
    size, marked = PANEL * (tile.groups + 1), 0
    while panel < end and room > 0:
        sums = _panel_sums(tile, terms, panels, base + panel * size, manhattan)
        near = (sums[0] <= limits[0]) | (sums[1] <= limits[1])
        if simd.bits(near | (sums[2] <= limits[2]) | (sums[3] <= limits[3])):
            for slot in range(QUERIES):
                mask = simd.bits((sums[slot] <= limits[slot]) & (firsts[slot] <= sums[slot]))
                entry = tile.masks[marked]
                entry[0], entry[1], entry[2] = panel * PANEL, slot, mask
                room, marked = room - simd.count_bits(mask), marked + (mask != 0)
        panel += 1
    return panel, marked


@subroutine
def screen_panels(
    tile: Tile, panels: Lanes, base: int, panel: int, end: int, room: int, manhattan: bool
) -> tuple[int, int]:
    """Screen the leaf at `base` from `panel` until `end`, or until `room` rows have passed.

    Returns the next panel, and how many rows of `tile.masks` were filled.
    """
    if manhattan:
        return _screen(tile, panels, base, panel, end, room, True)
    return _screen(tile, panels, base, panel, end, room, False)


def list_hits(
    tile: Tile, marked: int, used: int, start: int, stop: int, hits: Pairs, count: int
) -> int:
    """Append the hits of the first `used` queries, leaving out the rows that pad a panel."""
    at = 0
    while at < marked:  # with no branch on the end of a mask
        first, slot, mask = tile.masks[at, 0], tile.masks[at, 1], tile.masks[at, 2]
        position = start + first + simd.lowest_bit(mask)
        hits.owners[count], hits.ids[count] = tile.queries[slot], position
        mask = tile.masks[at, 2] = simd.without_lowest_bit(mask)
        at, count = at + (mask == 0), count + ((position < stop) & (slot < used))
    return count


def fill_sums(tile: Tile, panels: Lanes, base: int, size: int, manhattan: bool) -> None:
    """Set each query's lanes for all rows of the leaf at `base`."""
    stride, terms = tile.sums.shape[1], _spread(tile.terms)
    for row in range(0, size, PANEL):
        sums = _panel_sums(tile, terms, panels, base + row * (tile.groups + 1), manhattan)
        for slot in range(QUERIES):
            simd.store(tile.sums, slot * stride + row, sums[slot])
    for slot in range(QUERIES):
        simd.store(tile.sums, slot * stride + size, simd.splat(LANE(_SIGN - 1), PANEL))


def _raised(tile: Tile, slot: int, groups: int, k: int, root: int, step: int) -> int:
    trial, count = (root + step) ** 2 - _SIGN, 0
    for group in range(0, groups, PANEL):
        count += simd.count_bits(simd.bits(simd.load(tile.minima[slot], group, PANEL) <= trial))
    return root + step * (count < k)


def set_caps(tile: Tile, size: int, k: int, leeway: float) -> None:
    """From the sums, cap each query's limit so that only about its k nearest rows pass."""
    groups, most = (min(size, 3 * k) + PANEL - 1) & -PANEL, simd.splat(LANE(-_SIGN), PANEL)
    for slot in range(QUERIES):
        for group in range(0, groups, PANEL):
            least = simd.load(tile.sums[slot], group, PANEL)
            for row in range(group + groups, size, groups):
                least = simd.minimum(least, simd.load(tile.sums[slot], row, PANEL))
            simd.store(tile.minima[slot], group, least)
            most = simd.maximum(most, least)
    # Bisect on the cap's square root, all queries in step so that their waits overlap.
    step = min(_FIRST_STEP, 1 << (63 - simd.leading_zeros(simd.largest(most) + _SIGN | 1)) // 2)
    a = b = c = d = 0
    while step:
        a, b = _raised(tile, 0, groups, k, a, step), _raised(tile, 1, groups, k, b, step)
        c, d = _raised(tile, 2, groups, k, c, step), _raised(tile, 3, groups, k, d, step)
        step >>= 1
    for slot, root in enumerate((a, b, c, d)):
        tile.caps[slot] = min(int((root + 1 + leeway) ** 2), LANE_VALUES - 2)


@subroutine
def cap_at_nearest(
    tile: Tile, panels: Lanes, base: int, size: int, k: int, leeway: float, manhattan: bool
) -> None:
    fill_sums(tile, panels, base, size, manhattan)
    set_caps(tile, size, k, leeway)


def lane_limit(distance: float) -> int:
    """The largest lane of a row whose D is at most this."""
    return (int((distance + 1) / 2) if distance < 2 * LANE_VALUES - 2 else LANE_VALUES - 1) - _SIGN


def lift_caps(tile: Tile) -> None:
    """From now on pass just the rows that the caps held back."""
    for slot in range(QUERIES):
        tile.firsts[slot], tile.caps[slot] = tile.caps[slot] + 1 - _SIGN, LANE_VALUES - 1


def can_pass(tile: Tile) -> bool:
    return simd.bits(simd.load(tile.firsts, 0, QUERIES) <= simd.load(tile.limits, 0, QUERIES)) != 0
