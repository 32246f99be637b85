"""The screen for the inner product: rows in blocks of int8 codes, longest first.

A row's codes u are those of the row less a center, at its block's scale, and a query's codes v are
made once. Both are short enough that a lane holds -u.v itself, which bounds the pair's key from
both sides. Upper bounds lower a query's limit with no look at the rows. Rows wait with their lower
bounds, and are measured only if still within the limit.

With z the row less the center, t s z.q - u.v = (t z - u).(s q) + u.(s q - v) for the scales t and
s, so Cauchy-Schwarz bounds the error. It also ends a query once no later row is long enough.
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
from vicinal.kernels import simd, topk
from vicinal.kernels.inner_product import SCAN_ROWS, verify_products
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.row_filter import permitted
from vicinal.kernels.rows import MARGIN, UNDERFLOW, Rows, read_row
from vicinal.kernels.screen import tile as tiles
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
)
from vicinal.kernels.sorting import Pairs
from vicinal.kernels.topk import Answers, Collector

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
    due: Integers  # the count at which the list is next pruned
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


class _Search(NamedTuple):
    rows: Rows
    codes: ProductCodes
    work: ProductWork
    found: Collector


def _most_waiting(k: int) -> int:
    """If pruning leaves more rows than this, the bounds cannot rank them, so all are measured."""
    return 3 * k + 64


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
    """Allocate the working memory for some queries. k is 0 in a search by radius."""
    padded, lists = round_up(width, 8), (queries, _next_due(_most_waiting(k), k) + PANEL)
    tile = tiles.new_tile(padded, -(-width // GROUP), _block_size(width))
    counts, due = integers(2, queries)
    bounds = np.empty(lists), np.empty(lists)
    return ProductWork(
        aligned((queries, padded), np.float64),
        topk.new_pairs(SCAN_ROWS + 3),
        tile._replace(sums=aligned(tile.sums.shape, LANE)),
        np.zeros(padded),
        np.empty((queries, padded // GROUP), np.int32),
        np.empty(queries, LANE),
        np.empty((queries, 4)),
        np.empty(queries),
        integers(queries),
        _Waiting(np.empty(queries), counts, due, integers(*lists), *bounds),
    )


def _prefetch_whole_row(rows: Rows, row: int) -> None:
    """Prefetch all of a row, since the CPU cannot guess the order in which rows are read."""
    size = rows.width * rows.itemsize
    for at in range(0, min(size, _MOST_PREFETCHED) + CACHE_LINE, CACHE_LINE):
        simd.prefetch(rows.data, row * size + min(at, size - 1))


def _extent(point: Floats, center: Floats) -> tuple[float, float]:
    """Bounds on the length of their difference, and on its largest coordinate."""
    squares = peaks = simd.splat(0.0, 8)
    for j in range(0, len(center), 8):
        gaps = simd.load(point, j, 8) - simd.load(center, j, 8)
        squares = simd.add_product(squares, gaps, gaps)
        peaks = simd.maximum(peaks, simd.absolute(gaps))
    return np.sqrt(simd.total(squares)) * MARGIN + _SHORTEST, simd.largest(peaks) + _SHORTEST


def _scale_for(length: float, peak: float, width: int) -> float:
    """At this scale no code is clipped, and even rounding makes no codes too long."""
    return min(LIMIT / peak, (_LONGEST_CODES - np.sqrt(width) / 2) / length)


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
            at = tiles.term_place(tile, start + i)
            error = tiles.pack_row(tile, point, codes.center, scale, False, codes.panels, at)
            codes.panels[at], rounding = 0, max(rounding, error)  # a product has no row term
        _record(codes.blocks[block], length, scale, rounding)


def _encode_query(work: ProductWork, center: Floats, query: int) -> None:
    point, codes, products = work.points[query], work.tile.codes, simd.splat(0.0, 8)
    length, peak = _extent(point, work.origin)
    scale = _scale_for(length, peak, len(point))
    rounding, plain, _ = tiles.round_to_bytes(point, work.origin, -scale, LIMIT, False, codes)
    work.terms[query] = -OFFSET * plain
    _record(work.measures[query], length, scale, rounding)
    for j in range(0, len(center), 8):
        tiles.store_words(work.words[query], j, simd.load(codes, j, 8))
        products = simd.add_product(products, simd.load(point, j, 8), simd.load(center, j, 8))
    work.center_products[query] = simd.total(products)


@subroutine
def _verify_waiting(search: _Search, query: int) -> None:
    """Measure the waiting rows. The likely nearest come first, to set the limit for the rest."""
    rows, _, work, found = search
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


def _above_kth(values: Floats, k: int) -> float:
    """A number with k of the values at or below it, and usually few more."""
    highs = simd.splat(values[0], 8)
    negated = highs * -1
    for i in range(0, len(values), 8):
        some = simd.load_some(values, i, len(values) - i, simd.splat(values[0], 8))
        highs, negated = simd.maximum(highs, some), simd.maximum(negated, some * -1)
    low, high = -simd.largest(negated), simd.largest(highs)
    for _ in range(_BISECTIONS):
        middle, count = (low + high) / 2, 0
        for i in range(len(values)):
            count += values[i] <= middle
        low, high = (low, middle) if count >= k else (middle, high)
        if k <= count <= k + k // 16:
            break
    return high


@subroutine
def _prune(waiting: _Waiting, query: int, k: int) -> None:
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


def _lane_limit(limit: float, middle: float, error: float, scale: float) -> int:
    return int(min(max((limit - middle + error) * scale, -_LARGEST_LANE), _LARGEST_LANE))


def _take_hits(search: _Search, ids: Integers, block: Floats, slack: float, slot: int) -> None:
    """Queue the rows that may be in range. Each key is within `error` of `middle + lane * unit`."""
    _, _, work, found = search
    query, lanes, waiting = work.tile.queries[slot], work.tile.sums[slot], work.waiting
    own, middle = work.measures[query], -work.center_products[query]
    scale = block[_SCALE] * own[_SCALE]
    unit = 1 / scale
    error = block[_ROUNDING] * own[_SCALE] * own[LENGTH] + block[_CODE_LENGTH] * own[_ROUNDING]
    error = (error + 1) * unit + slack * own[LENGTH] + UNDERFLOW
    limit = _lane_limit(waiting.limits[query], middle, error, scale)
    for first in range(0, len(ids), PANEL):
        mask = simd.bits(simd.load(lanes, first, PANEL) <= limit)
        if not mask:
            continue
        count = waiting.counts[query]
        for lane in simd.set_bits(mask):
            at = first + lane
            key, waiting.ids[query, count] = middle + lanes[at] * unit, ids[at]
            waiting.floors[query, count], waiting.ceilings[query, count] = key - error, key + error
            count += permitted(found.row_filter, query, ids[at])
        waiting.counts[query] = count
        if count >= waiting.due[query]:
            _prune(waiting, query, found.k)
            if waiting.counts[query] > _most_waiting(found.k):
                _verify_waiting(search, query)
            waiting.due[query] = _next_due(waiting.counts[query], found.k)
            limit = _lane_limit(waiting.limits[query], middle, error, scale)


def _visit(search: _Search, block: int, visitors: Integers, slack: float) -> None:
    _, codes, work, _ = search
    tile, start = work.tile, block * codes.block_size
    ids = codes.order[start : start + codes.block_size]
    for first in range(0, len(visitors), QUERIES):
        some = visitors[first : first + QUERIES]
        for slot, query in enumerate(some):
            tile.queries[slot], tile.terms[slot] = query, work.terms[query]
            for group in range(tile.groups):
                tile.words[slot, group] = work.words[query, group]
        tiles.fill_sums(tile, codes.panels, start * (tile.groups + 1), len(ids), False)
        for slot in range(len(some)):
            _take_hits(search, ids, codes.blocks[block], slack, slot)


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
    topk.begin_answers(found, queries, members, work.points, answers)
    search, waiting, count = _Search(rows, codes, work, found), work.waiting, len(members)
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
        _visit(search, block, work.active[:count], slack)
    for query in range(len(members)):
        _prune(waiting, query, found.k)
        _verify_waiting(search, query)
    if answers.keys.size:
        topk.write_heaps(found, members, answers.keys, answers.ids)
