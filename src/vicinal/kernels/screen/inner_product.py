"""The screen for the inner product: rows in blocks of int8 codes, longest first.

A row's codes u are those of the row less a center, at its block's scale, and a query's codes v are
made once. Both are short enough that a lane holds -u.v itself, which bounds the pair's key from
both sides. Upper bounds lower a query's limit with no look at the rows. Rows wait with their lower
bounds, and are measured only if still within the limit. `docs/exactness.md` has the proof.
"""

from typing import Annotated, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    CACHE_LINE,
    Array,
    Floats,
    Floats2D,
    Integers,
    Integers2D,
    Mask,
    aligned,
    integers,
    round_up,
)
from vicinal.kernels.inner_product import SCAN_ROWS, verify_products
from vicinal.kernels.library import inline, kernel, subroutine
from vicinal.kernels.row_filter import permitted
from vicinal.kernels.rows import MARGIN, UNDERFLOW, Rows, read_points, read_row
from vicinal.kernels.screen.tile import (
    GROUP,
    LANE,
    LANE_VALUES,
    LIMIT,
    OFFSET,
    PANEL,
    QUERIES,
    Lanes,
    Tile,
    fill_sums,
    fill_words,
    new_tile,
    pack_row,
    round_to_bytes,
)
from vicinal.kernels.simd import (
    absolute,
    add_product,
    bits,
    largest,
    load,
    load_some,
    lowest_bit,
    maximum,
    prefetch,
    splat,
    store,
    total,
    without_lowest_bit,
)
from vicinal.kernels.topk import Answers, Collector, Pairs, begin_answers, new_pairs, write_heaps

# Of a block or a query: a bound on its length, its scale, and in codes, its error and its length.
LENGTH, _SCALE, _ROUNDING, _CODE_LENGTH = range(4)
_SHORTEST = 2.0**-450  # more than a length can lose to squares that vanish
_LARGEST_LANE = LANE_VALUES // 2 - 2  # only what pads a panel is larger
_LONGEST_CODES = _LARGEST_LANE**0.5 - 1
_BLOCK_BYTES, _MOST_BLOCK_ROWS = 1 << 17, 1024
_MOST_PREFETCHED = 32 * CACHE_LINE
_VERIFIED_AT_ONCE, _BISECTIONS = 16, 12


class ProductCodes(NamedTuple):
    center: Floats  # with zeros up to a multiple of eight columns
    order: Integers  # the row at each position
    block_size: int
    blocks: Floats2D  # the length of a block must bound those of all later blocks too
    panels: Lanes


class _Waiting(NamedTuple):
    """For each query, the rows that it has yet to measure, with bounds on their keys."""

    limits: Floats  # no row with a larger key can enter the answer
    counts: Integers
    due: Integers  # the count at which the list is next thinned
    ids: Integers2D
    floors: Floats2D
    ceilings: Floats2D


class ProductWork(NamedTuple):
    points: Floats2D
    pairs: Pairs
    tile: Tile
    origin: Floats
    words: Annotated[Array, np.int32, 2]  # each query's codes, negated, as the tile takes them
    terms: Lanes  # which undo the offset of the rows' codes
    measures: Floats2D
    center_products: Floats  # each query's product with the center
    active: Integers  # the queries that may need the next block
    waiting: _Waiting


@inline
def _most_waiting(k: int) -> int:
    """If thinning leaves more, the bounds cannot tell them apart, and they are measured."""
    return 3 * k + 64


@inline
def _next_due(count: int, k: int) -> int:
    return max(count, k) * 3 // 2 + 8


def _block_size(width: int) -> int:
    return round_up(min(max(1, _BLOCK_BYTES // width), _MOST_BLOCK_ROWS), PANEL)


def new_codes(center: Floats, order: Integers, width: int) -> ProductCodes:
    block_size = _block_size(width)
    panels = aligned((-(-len(order) // PANEL), PANEL * (1 + -(-width // GROUP))), LANE)
    panels[-1] = 0  # rows may not fill it
    blocks = np.empty((-(-len(order) // block_size), 4))
    return ProductCodes(center, order, block_size, blocks, panels.ravel())


def new_product_work(width: int, queries: int, k: int) -> ProductWork:
    """k is 0 in a search by radius."""
    padded, lists = round_up(width, 8), (queries, _next_due(_most_waiting(k), k) + PANEL)
    tile = new_tile(padded, -(-width // GROUP), _block_size(width))
    counts, due = integers(2, queries)
    return ProductWork(
        aligned((queries, padded), np.float64),
        new_pairs(SCAN_ROWS + 3),
        tile._replace(sums=aligned(tile.sums.shape, LANE)),
        np.zeros(padded),
        np.empty((queries, padded // GROUP), np.int32),
        np.empty(queries, LANE),
        np.empty((queries, 4)),
        np.empty(queries),
        integers(queries),
        _Waiting(
            np.empty(queries), counts, due, integers(*lists), np.empty(lists), np.empty(lists)
        ),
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
def _scale_for(length: float, peak: float, width: int) -> float:
    """At this scale no code is clipped, and even rounding makes no codes too long."""
    return min(LIMIT / peak, (_LONGEST_CODES - np.sqrt(width) / 2) / length)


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
        scale = _scale_for(length, peak, len(point))
        for i, row in enumerate(ids):
            _prefetch_whole_row(rows, ids[min(i + 4, len(ids) - 1)])
            read_row(rows, row, point, 0)
            lane = i % PANEL
            panel = codes.panels[(start + i - lane) * (tile.groups + 1) :]
            error = pack_row(
                point, codes.center, scale, False, tile.codes, tile.groups, panel, lane
            )
            panel[lane], rounding = 0, max(rounding, error)  # a product has no row term
        _record(codes.blocks[block], length, scale, rounding)


@inline
def _encode_query(work: ProductWork, center: Floats, query: int) -> None:
    point, codes, products = work.points[query], work.tile.codes, splat(0.0, 8)
    length, peak = _extent(point, work.origin)
    scale = _scale_for(length, peak, len(point))
    rounding, plain, _ = round_to_bytes(point, work.origin, -scale, LIMIT, False, codes)
    work.terms[query] = -OFFSET * plain
    _record(work.measures[query], length, scale, rounding)
    for j in range(0, len(center), 8):
        store(work.words[query], j // GROUP, fill_words(load(codes, j, 8)))
        products = add_product(products, load(point, j, 8), load(center, j, 8))
    work.center_products[query] = total(products)


@subroutine
def _settle(rows: Rows, work: ProductWork, query: int, found: Collector) -> None:
    """Measure the waiting rows. The likely nearest come first, to set the limit for the rest."""
    waiting, pairs = work.waiting, work.pairs
    size, likely = waiting.counts[query], waiting.limits[query]
    for later in range(2):
        count = 0
        for i in range(size):
            in_range = waiting.floors[query, i] <= min(likely, found.limits[query])
            if in_range & ((waiting.ceilings[query, i] > likely) == later):
                pairs.owners[count], pairs.ids[count] = query, waiting.ids[query, i]
                _prefetch_whole_row(rows, pairs.ids[count])
                count += 1
            if count == _VERIFIED_AT_ONCE or i == size - 1:
                verify_products(rows, work.points, pairs, count, found)
                count = 0
    waiting.counts[query], waiting.limits[query] = 0, min(likely, found.limits[query])


@inline
def _above_kth(values: Floats, k: int) -> float:
    """A number with k of the values at or below it, and usually few more."""
    highs = splat(values[0], 8)
    negated = highs * -1
    for i in range(0, len(values), 8):
        some = load_some(values, i, len(values) - i, splat(values[0], 8))
        highs, negated = maximum(highs, some), maximum(negated, some * -1)
    low, high = -largest(negated), largest(highs)
    for _ in range(_BISECTIONS):
        middle, count = (low + high) / 2, 0
        for i in range(len(values)):
            count += values[i] <= middle
        low, high = (low, middle) if count >= k else (middle, high)
        if k <= count <= k + k // 16:
            break
    return high


@subroutine
def _thin(waiting: _Waiting, query: int, k: int) -> None:
    """Lower the limit to about the k-th ceiling, and drop the rows whose floors are above it."""
    ids, floors, ceilings = waiting.ids[query], waiting.floors[query], waiting.ceilings[query]
    size, limit, kept = waiting.counts[query], waiting.limits[query], 0
    if 0 < k <= size:
        limit = min(limit, _above_kth(ceilings[:size], k))
    for i in range(size):
        stays = floors[i] <= limit
        ids[kept], floors[kept], ceilings[kept] = ids[i], floors[i], ceilings[i]
        kept += stays
    waiting.limits[query], waiting.counts[query] = limit, kept


@inline
def _lane_limit(limit: float, middle: float, error: float, scale: float) -> int:
    return int(min(max((limit - middle + error) * scale, -_LARGEST_LANE), _LARGEST_LANE))


@inline
def _take_hits(
    rows: Rows,
    ids: Integers,
    block: Floats,
    slack: float,
    slot: int,
    work: ProductWork,
    found: Collector,
) -> None:
    """Let rows wait. Each key is within `error` of `middle + lane * unit`."""
    query, lanes, waiting = work.tile.queries[slot], work.tile.sums[slot], work.waiting
    own, middle = work.measures[query], -work.center_products[query]
    scale = block[_SCALE] * own[_SCALE]
    unit = 1 / scale
    error = block[_ROUNDING] * own[_SCALE] * own[LENGTH] + block[_CODE_LENGTH] * own[_ROUNDING]
    error = (error + 1) * unit + slack * own[LENGTH] + UNDERFLOW
    limit = _lane_limit(waiting.limits[query], middle, error, scale)
    for first in range(0, len(ids), PANEL):
        mask = bits(load(lanes, first, PANEL) <= limit)
        if not mask:
            continue
        count = waiting.counts[query]
        while mask:
            at, mask = first + lowest_bit(mask), without_lowest_bit(mask)
            key, waiting.ids[query, count] = middle + lanes[at] * unit, ids[at]
            waiting.floors[query, count], waiting.ceilings[query, count] = key - error, key + error
            count += permitted(found.row_filter, query, ids[at])
        waiting.counts[query] = count
        if count >= waiting.due[query]:
            _thin(waiting, query, found.k)
            if waiting.counts[query] > _most_waiting(found.k):
                _settle(rows, work, query, found)
            waiting.due[query] = _next_due(waiting.counts[query], found.k)
            limit = _lane_limit(waiting.limits[query], middle, error, scale)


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
    tile, start = work.tile, block * codes.block_size
    ids = codes.order[start : start + codes.block_size]
    for first in range(0, len(visitors), QUERIES):
        some = visitors[first : first + QUERIES]
        for slot, query in enumerate(some):
            tile.queries[slot], tile.terms[slot] = query, work.terms[query]
            for group in range(tile.groups):
                tile.words[slot, group] = work.words[query, group]
        fill_sums(tile, codes.panels, start * (tile.groups + 1), len(ids), False)
        for slot in range(len(some)):
            _take_hits(rows, ids, codes.blocks[block], slack, slot, work, found)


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
    waiting, count = work.waiting, len(members)
    center_length, _ = _extent(codes.center, work.origin)
    for query in range(count):
        _encode_query(work, codes.center, query)
        work.active[query], waiting.limits[query] = query, found.limits[query]
        waiting.counts[query], waiting.due[query] = 0, found.k
    for block in range(found.share, len(codes.blocks), found.shares):
        length, visitors, count = codes.blocks[block, LENGTH], work.active[:count], 0
        slack = (center_length + length) * (rows.width + 16) * 2.0**-50
        for query in visitors:
            reach = (length + slack) * work.measures[query, LENGTH] + UNDERFLOW
            work.active[count] = query
            count += -work.center_products[query] - reach <= waiting.limits[query]
        if stop[0] or not count:
            break
        _visit(rows, codes, block, work.active[:count], slack, work, found)
    for query in range(len(members)):
        _thin(waiting, query, found.k)
        _settle(rows, work, query, found)
    if answers.keys.size:
        write_heaps(found, members, answers.keys, answers.ids)
