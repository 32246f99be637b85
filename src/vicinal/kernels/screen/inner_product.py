"""The screen for the inner product: rows in blocks of int8 codes, longest first.

A row's codes u are those of the row less a center, at its block's scale, and a query's codes v are
made once. The tile's row terms are 0, so a lane ends as H = C - u.v, where C bounds |u| |v| over
the block. That is never negative, as `tile.py` requires. `docs/exactness.md` has the proof.
"""

from typing import Annotated, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    CACHE_LINE,
    Array,
    Floats,
    Floats2D,
    Integers,
    Mask,
    aligned,
    integers,
    round_up,
)
from vicinal.kernels.inner_product import verify_products
from vicinal.kernels.library import inline, kernel
from vicinal.kernels.row_filter import permitted
from vicinal.kernels.rows import MARGIN, UNDERFLOW, Rows, read_points, read_row
from vicinal.kernels.screen.tile import (
    ENOUGH_HITS,
    GROUP,
    LANE,
    LANE_VALUES,
    LIMIT,
    MAX_HITS,
    PANEL,
    QUERIES,
    Lanes,
    Tile,
    fill_words,
    lane_limit,
    list_hits,
    new_tile,
    pack_row,
    round_to_bytes,
    screen_panels,
    start_query,
)
from vicinal.kernels.simd import (
    absolute,
    add_product,
    largest,
    load,
    maximum,
    prefetch,
    splat,
    store,
    total,
)
from vicinal.kernels.topk import (
    Answers,
    Collector,
    Pairs,
    begin_answers,
    new_pairs,
    write_heaps,
)

# Of a block or a query: a bound on its length, its scale, and in codes, its error and its length.
LENGTH, _SCALE, _ROUNDING, _CODE_LENGTH = range(4)
_SHORTEST = 2.0**-450  # more than a length can lose to squares that vanish
_LONGEST_CODES = (LANE_VALUES / 2) ** 0.5  # with longer ones, far rows would wrap around and pass
_BLOCK_BYTES, _MOST_BLOCK_ROWS = 1 << 16, 1024
_MOST_PREFETCHED = 32 * CACHE_LINE


class ProductCodes(NamedTuple):
    center: Floats  # with zeros up to a multiple of eight columns
    order: Integers  # the row at each position
    block_size: int
    blocks: Floats2D  # the length of a block must bound those of all later blocks too
    panels: Lanes


class ProductWork(NamedTuple):
    points: Floats2D
    hits: Pairs
    tile: Tile
    origin: Floats
    words: Annotated[Array, np.int32, 2]  # each query's codes, negated, as the tile takes them
    sums: Integers  # and their sum
    measures: Floats2D
    offsets: Floats  # each query's product with the center
    active: Integers  # the queries that may need the next block


def new_codes(center: Floats, order: Integers, width: int) -> ProductCodes:
    block_size = round_up(min(_BLOCK_BYTES // width, _MOST_BLOCK_ROWS), PANEL)
    panels = aligned((-(-len(order) // PANEL), PANEL * (1 + -(-width // GROUP))), LANE)
    panels[-1] = 0  # rows may not fill it
    blocks = np.empty((-(-len(order) // block_size), 4))
    return ProductCodes(center, order, block_size, blocks, panels.ravel())


def new_product_work(width: int, queries: int) -> ProductWork:
    padded = round_up(width, 8)
    return ProductWork(
        aligned((queries, padded), np.float64),
        new_pairs(MAX_HITS + 3),
        new_tile(padded, -(-width // GROUP), 0),
        np.zeros(padded),
        np.empty((queries, padded // GROUP), np.int32),
        integers(queries),
        np.empty((queries, 4)),
        np.empty(queries),
        integers(queries),
    )


@inline
def _prefetch_whole_row(rows: Rows, row: int) -> None:
    """In this order of the rows, the CPU cannot guess what comes next."""
    size = rows.width * rows.itemsize
    for at in range(0, min(size, _MOST_PREFETCHED) + CACHE_LINE, CACHE_LINE):
        prefetch(rows.data, row * size + min(at, size - 1))


@inline
def _extent(point: Floats, center: Floats) -> tuple[float, float]:
    """Bounds on the length of their difference, and on its largest coordinate."""
    squares = peaks = splat(0.0, 8)
    for j in range(0, len(center), 8):
        gaps = load(point, j, 8) - load(center, j, 8)
        squares, peaks = add_product(squares, gaps, gaps), maximum(peaks, absolute(gaps))
    return np.sqrt(total(squares)) * MARGIN + _SHORTEST, largest(peaks) + _SHORTEST


@inline
def _scale_for(length: float, peak: float) -> float:
    """At this scale no code is clipped."""
    return min(LIMIT / peak, _LONGEST_CODES / length)


@inline
def _record(measures: Floats, length: float, scale: float, rounding: float) -> None:
    measures[LENGTH], measures[_SCALE], measures[_ROUNDING] = length, scale, rounding
    measures[_CODE_LENGTH] = length * scale + rounding


@kernel
def measure_rows(
    rows: Rows, first: int, center: Floats, point: Floats, lengths: Floats, peaks: Floats
) -> None:
    for i in range(len(lengths)):
        read_row(rows, first + i, point, 0)
        lengths[i], peaks[i] = _extent(point, center)


@kernel
def pack_blocks(
    rows: Rows,
    lengths: Floats,
    peaks: Floats,
    codes: ProductCodes,
    blocks: Integers,
    work: ProductWork,
) -> None:
    point, tile = work.points[0], work.tile
    for block in blocks:
        start, length, peak, rounding = block * codes.block_size, 0.0, 0.0, 0.0
        ids = codes.order[start : start + codes.block_size]
        for row in ids:
            length, peak = max(length, lengths[row]), max(peak, peaks[row])
        scale = _scale_for(length, peak)
        for i, row in enumerate(ids):
            _prefetch_whole_row(rows, ids[min(i + 4, len(ids) - 1)])
            read_row(rows, row, point, 0)
            panel, lane = codes.panels[(start + i & -PANEL) * (tile.groups + 1) :], i % PANEL
            error = pack_row(
                point, codes.center, scale, False, tile.codes, tile.groups, panel, lane
            )
            panel[lane], rounding = 0, max(rounding, error)
        _record(codes.blocks[block], length, scale, rounding)


@inline
def _encode_query(work: ProductWork, center: Floats, query: int) -> None:
    point, codes, products = work.points[query], work.tile.codes, splat(0.0, 8)
    length, peak = _extent(point, work.origin)
    scale = _scale_for(length, peak)
    rounding, work.sums[query], _ = round_to_bytes(point, work.origin, -scale, LIMIT, False, codes)
    _record(work.measures[query], length, scale, rounding)
    for j in range(0, len(center), 8):
        store(work.words[query], j // GROUP, fill_words(load(codes, j, 8)))
        products = add_product(products, load(point, j, 8), load(center, j, 8))
    work.offsets[query] = total(products)


@inline
def _least_product(work: ProductWork, found: Collector, query: int, slack: float) -> float:
    """No row whose product, once centered, is below this can enter the query's answer."""
    error = slack * work.measures[query, LENGTH] + UNDERFLOW
    return -found.limits[query] - work.offsets[query] - error


@inline
def _set_limit(work: ProductWork, slot: int, query: int, block: Floats, least: float) -> None:
    own = work.measures[query]
    ceiling = int(block[_CODE_LENGTH] * own[_CODE_LENGTH]) + 2
    error = block[_ROUNDING] * own[_SCALE] * own[LENGTH] + block[_CODE_LENGTH] * own[_ROUNDING]
    most = ceiling - least * (block[_SCALE] * own[_SCALE]) + error + 1
    start_query(work.tile, slot, work.sums[query], 2 * ceiling, False)
    work.tile.limits[slot] = lane_limit(2 * max(0.0, most))


@inline
def _visit(
    rows: Rows,
    codes: ProductCodes,
    block: int,
    visitors: Integers,
    slack: float,
    work: ProductWork,
    found: Collector,
) -> None:
    tile, hits, start, count = work.tile, work.hits, block * codes.block_size, 0
    stop = min(start + codes.block_size, rows.size)
    base, panels = start * (tile.groups + 1), (stop - start + PANEL - 1) // PANEL
    for first in range(0, len(visitors), QUERIES):
        used, panel = min(QUERIES, len(visitors) - first), 0
        for slot in range(QUERIES):  # spare slots repeat the last query, and so add no hits
            query = tile.queries[slot] = visitors[first + min(slot, used - 1)]
            for group in range(tile.groups):
                tile.words[slot, group] = work.words[query, group]
        while panel < panels:
            for slot, query in enumerate(tile.queries):
                least = _least_product(work, found, query, slack)
                _set_limit(work, slot, query, codes.blocks[block], least)
            room = ENOUGH_HITS - count
            panel, marked = screen_panels(tile, codes.panels, base, panel, panels, room, False)
            listed = list_hits(tile, marked, used, start, stop, hits.owners, hits.ids, count)
            for i in range(count, listed):
                query, row = hits.owners[i], codes.order[hits.ids[i]]
                if permitted(found.row_filter, query, row):
                    hits.owners[count], hits.ids[count], count = query, row, count + 1
                    _prefetch_whole_row(rows, row)
            if panel < panels or count >= ENOUGH_HITS or first + QUERIES >= len(visitors):
                verify_products(rows, work.points, hits, count, found)
                count = 0


@kernel
def screen_products(
    rows: Rows,
    codes: ProductCodes,
    work: ProductWork,
    queries: Rows,
    members: Integers,
    found: Collector,
    answers: Answers,
    stop: Mask,
) -> None:
    """As `scan_products`, but offer only the rows that the bounds do not rule out."""
    read_points(queries, members, work.points)
    begin_answers(found, work.points[: len(members)], answers)
    center_length, count = _extent(codes.center, work.origin)[0], len(members)
    for query in range(count):
        _encode_query(work, codes.center, query)
        work.active[query] = query
    for block in range(found.share, len(codes.blocks), found.shares):
        length, visitors, count = codes.blocks[block, LENGTH], work.active[:count], 0
        slack = (center_length + length) * (rows.width + 16) * 2.0**-50
        for query in visitors:
            least = _least_product(work, found, query, slack)
            work.active[count] = query
            count += least <= length * work.measures[query, LENGTH]
        if stop[0] or not count:
            break
        _visit(rows, codes, block, work.active[:count], slack, work, found)
    if answers.keys.size:
        write_heaps(found, members, answers.keys, answers.ids)
