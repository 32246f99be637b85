"""The scan, which needs no build. It scores every pair, and verifies those that may be in range.

A score estimates the Manhattan or the squared Euclidean distance, from float32 differences. A few
queries pass over the rows one by one. More go in panels, one query to a lane, against rows that
are centered once for them all. There, long Euclidean rows use exact products of int16 codes.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Floats,
    Floats2D,
    Integers,
    Integers2D,
    Mask,
    Singles,
    Singles2D,
    aligned,
    integers,
    round_up,
)
from vicinal.kernels.library import inline, kernel, subroutine
from vicinal.kernels.rows import (
    Norm,
    Rows,
    factor_of,
    read_points,
    row_values,
    rows_equal,
    some_values,
)
from vicinal.kernels.screen.sketches import INT16_LENGTH
from vicinal.kernels.screen.tile import MAX_WIDTH
from vicinal.kernels.simd import (
    absolute,
    add_product,
    add_word_products,
    bits,
    convert,
    count_bits,
    load,
    load_some,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    rounded,
    select,
    shifted,
    splat,
    store,
    total,
    totals,
    without_lowest_bit,
)
from vicinal.kernels.target import chosen_target
from vicinal.kernels.topk import (
    Answers,
    Collector,
    Pairs,
    begin_answers,
    finish_answers,
    k_with_own_row,
    new_pairs,
    sure_radius,
    tallies_in_bulk,
    verify,
)

LANES = max(16, chosen_target().register // 2)
LONG_ROW = 32  # columns from which products pay
_STEP, _SQUARED_LENGTH, _LENGTH = range(3)
_SHORTEST, _LONGEST = 2.0**-56, 2.0**60
_PAIRS_AT_ONCE = 64
_NEAREST_CACHE_VALUES = 1 << 12
_GROUPS_FOR_A_NEIGHBOR = 6
_CACHED_WORDS, _BYTES_AHEAD = 1 << 16, 4096
_SAMPLED_FOR_COPIES = 64


class RowBlock(NamedTuple):
    """A word holds one float32 value, or two int16 codes."""

    center: Floats
    values: Singles  # one point, less the center
    ids: Integers
    words: Singles2D  # [row, word]
    measures: Singles2D  # [measure, row]
    panels: Singles2D  # [panel, word and lane]
    query_measures: Singles2D  # [measure, query]
    ceilings: Singles  # for each lane, the largest score of a row in range
    # The rows that are in some lane's range, for each panel unless one at a time is finished.
    scores: Annotated[Singles, 3]  # [panel, kept row, lane]
    kept: Integers2D
    counts: Integers2D  # for each panel, of those rows and of the pairs in range
    minima: Singles2D
    own_scores: Singles2D  # [query, row], without panels
    marks: Integers  # rows to verify, each above a mask of its lanes
    hits: Pairs


@inline
def _is_coded(width: int, norm: Norm) -> bool:
    return norm.power > 1 and width >= LONG_ROW


@inline
def few_queries(width: int) -> int:
    """The most that go one by one."""
    return 4 if width < 24 else 8 if width <= MAX_WIDTH else 1 << 20


@inline
def _takes_panels(width: int, queries: int) -> bool:
    return queries > few_queries(width)


def new_block(rows: int, width: int, norm: Norm, queries: int, k: int) -> RowBlock:
    """The more rows a block has for each neighbor, the fewer are verified and later displaced."""
    padded, size = round_up(width, 16), min(rows, max(512, min(128 * k, 8192)))
    words = padded // 2 if _is_coded(width, norm) else padded
    panels = -(-queries // LANES) if _takes_panels(width, queries) else 0
    cached = min(size, round_up(max(32, _CACHED_WORDS // words), 4)) if panels else 0
    stores = panels if cached < size else 1
    return RowBlock(
        np.empty(padded),
        np.empty(padded, np.float32),
        integers(size),
        aligned((cached, words), np.float32),
        np.empty((2, cached), np.float32),
        aligned((panels, words * LANES), np.float32),
        np.empty((3, max(queries, panels * LANES)), np.float32),
        np.empty(LANES, np.float32),
        aligned((stores, size + 1, LANES), np.float32),
        integers(max(1, stores), size + 1),
        integers(panels, 2),
        aligned((min(size, _GROUPS_FOR_A_NEIGHBOR * (k + 2)) if panels else 0, LANES), np.float32),
        np.empty((min(queries, few_queries(width)), size + 32), np.float32),
        integers(size + 1),
        new_pairs(_PAIRS_AT_ONCE),
    )


@inline
def _is_float32(rows: Rows) -> bool:
    return rows.itemsize == 4 and not len(rows.factors)


@inline
def _gaps(rows: Rows, row: int, column: int, point: Any, narrow: bool) -> Any:
    """Sixteen of a row's values less a point's, in float32. If `narrow`, the point is rounded."""
    at, count = row * rows.width + column, rows.width - column
    prefetch(rows.data, at * rows.itemsize + max(_BYTES_AHEAD, 4 * rows.width * rows.itemsize))
    if narrow:
        return load_some(rows.data, at, count, splat(np.float32(0), 16)) - convert(
            point, np.float32
        )
    values = some_values(rows, at, count, splat(0.0, 16))
    return convert(values * factor_of(rows, row) - point, np.float32)


@inline
def _center_row(block: RowBlock, rows: Rows, row: int, out: Singles, narrow: bool) -> float:
    """Return its length. The center of float32 rows needs no rounding."""
    sums = others = splat(np.float32(0), 16)  # which take turns, so that neither waits
    for j in range(0, rows.width, 16):
        gaps = _gaps(rows, row, j, load(block.center, j, 16), narrow)
        store(out, j, gaps)
        sums, others = others, add_product(sums, gaps, gaps)
    return np.sqrt(total(sums + others))


@inline
def _encode(values: Singles, length: float, out: Singles, measures: Singles2D, at: int) -> None:
    """Round a point to int16 codes. `out` may be `values`."""
    if not length < 4 * _LONGEST:  # out of range of each query that has a ceiling
        measures[_STEP, at], measures[_SQUARED_LENGTH, at] = 0, np.inf
        return
    step = np.float32(max(length, _SHORTEST) * (1 / INT16_LENGTH))
    scale, squares, others = np.float32(1) / step, splat(np.int32(0), 8), splat(np.int32(0), 8)
    for j in range(0, len(values), 16):
        codes = convert(convert(rounded(load(values, j, 16) * scale), np.int32), np.int16)
        squares, others = others, add_word_products(squares, codes, codes)
        store(out, j // 2, reinterpret(codes, np.float32))
    measures[_STEP, at] = step
    measures[_SQUARED_LENGTH, at] = np.float32(total(squares + others)) * step * step


@subroutine
def load_queries(
    block: RowBlock, rows: Rows, norm: Norm, typical: Any, points: Floats2D, queries: Integers
) -> None:
    """Center on the median of three `typical` rows, and fill the panels."""
    in_panels = _takes_panels(rows.width, len(queries))
    for j in range(0, len(block.center), 8):
        median = splat(0.0, 8)
        if in_panels:
            a, b = row_values(rows, typical[0], j), row_values(rows, typical[1], j)
            c = row_values(rows, typical[2], j)
            median = maximum(minimum(a, b), minimum(maximum(a, b), c))
        store(block.center, j, median)
    values, coded = block.values, _is_coded(rows.width, norm)
    words = (rows.width + 1) // 2 if coded else rows.width
    for i in range(len(queries) + -len(queries) % LANES * in_panels):
        length = np.inf
        if i < len(queries):
            sums = splat(np.float32(0), 16)
            for j in range(0, rows.width, 16):
                point = load_some(points[queries[i]], j, rows.width - j, splat(0.0, 16))
                gaps = convert(point - load(block.center, j, 16), np.float32)
                store(values, j, gaps)
                sums = _add_gaps(sums, gaps, norm.power <= 1)
            length = total(sums) if norm.power <= 1 else np.sqrt(total(sums))
        block.query_measures[_LENGTH, i] = length
        if not in_panels:
            continue
        if not length < _LONGEST:  # it has no ceiling, and must only not give NaN
            length = 0.0
            for j in range(len(values)):
                values[j] = 0
        if coded:
            _encode(values, length, values, block.query_measures, i)
        for word in range(words):
            block.panels[i // LANES, word * LANES + i % LANES] = values[word]


@inline
def _load_rows(block: RowBlock, rows: Rows, norm: Norm, ids: Integers) -> None:
    coded, narrow, values = _is_coded(rows.width, norm), _is_float32(rows), block.values
    for i, row in enumerate(ids):
        if not coded:
            _center_row(block, rows, row, block.words[i], narrow)
        elif narrow:
            length = _center_row(block, rows, row, values, True)
            _encode(values, length, block.words[i], block.measures, i)
        else:
            length = _center_row(block, rows, row, values, False)
            _encode(values, length, block.words[i], block.measures, i)


@inline
def _add_gaps(sums: Any, gaps: Any, manhattan: bool) -> Any:
    return sums + absolute(gaps) if manhattan else add_product(sums, gaps, gaps)


@inline
def _add_word(sums: Any, lanes: Any, word: Any, manhattan: bool, coded: bool) -> Any:
    if not coded:
        return _add_gaps(sums, lanes - word, manhattan)
    codes = reinterpret(lanes, np.int16), reinterpret(splat(word, LANES), np.int16)
    return reinterpret(add_word_products(reinterpret(sums, np.int32), *codes), np.float32)


@inline
def _from_products(block: RowBlock, products: Any, row: int, steps: Any, squares: Any) -> Any:
    scaled = convert(reinterpret(products, np.int32), np.float32) * block.measures[_STEP, row]
    return add_product(squares + block.measures[_SQUARED_LENGTH, row], scaled, steps)


@inline
def _store_of(block: RowBlock, panel: int) -> tuple[Singles2D, Integers]:
    at = min(panel, len(block.scores) - 1)
    return block.scores[at], block.kept[at]


@inline
def _keep_near_rows(
    block: RowBlock, start: int, count: int, width: int, panel: int, manhattan: bool, coded: bool
) -> None:
    """Score the loaded rows, which begin at `start`, and keep those in some lane's range."""
    ceilings, lanes, words = load(block.ceilings, 0, LANES), block.panels[panel], block.words
    steps = load(block.query_measures[_STEP], panel * LANES, LANES) * -2
    squares = load(block.query_measures[_SQUARED_LENGTH], panel * LANES, LANES)
    kept, pairs = (block.counts[panel, 0], block.counts[panel, 1]) if start else (0, 0)
    kept_scores, kept_rows = _store_of(block, panel)
    for first in range(0, count, 4):
        p, q, r = min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)
        a = b = c = d = splat(np.float32(0), LANES)
        for j in range((width + 1) // 2 if coded else width):
            queries = load(lanes, j * LANES, LANES)
            a = _add_word(a, queries, words[first, j], manhattan, coded)
            b = _add_word(b, queries, words[p, j], manhattan, coded)
            c = _add_word(c, queries, words[q, j], manhattan, coded)
            d = _add_word(d, queries, words[r, j], manhattan, coded)
        if coded:
            a = _from_products(block, a, first, steps, squares)
            b = _from_products(block, b, p, steps, squares)
            c = _from_products(block, c, q, steps, squares)
            d = _from_products(block, d, r, steps, squares)
        if bits(minimum(minimum(a, b), minimum(c, d)) <= ceilings):
            for slot, scores in enumerate((a, b, c, d)):
                near = bits(scores <= ceilings) if first + slot < count else 0
                store(kept_scores, kept * LANES, scores)
                kept_rows[kept] = start + first + slot
                kept, pairs = kept + (near != 0), pairs + count_bits(near)
    block.counts[panel, 0], block.counts[panel, 1] = kept, pairs


@inline
def _rounding(radius: float, length: float, width: int, coded: bool) -> tuple[float, float]:
    """How far rounding can move a distance of `radius`, and then its square.

    `length` is the query's distance from the center.
    """
    lengths = radius + 2.01 * length
    if not (lengths < _LONGEST and width < 1 << 18):
        return np.inf, np.inf
    if coded:
        return (np.sqrt(width) / 63_000 + 2.0**-19) * lengths + 2.0**-55, 2.0**-20 * lengths**2
    return 2.0**-22 * (lengths + (width + 16) * radius) + 2.0**-55, 0.0


@inline
def _ceiling(radius: float, length: float, width: int, manhattan: bool, coded: bool) -> float:
    """No row within the radius has a larger score."""
    error, slack = _rounding(radius, length, width, coded)
    return radius + error if manhattan else (radius + error) ** 2 + slack


@inline
def _floor(radius: float, length: float, width: int, manhattan: bool, coded: bool) -> float:
    """No row beyond the radius has a score this small."""
    error, slack = _rounding(radius, length, width, coded)
    floor = radius - error if manhattan else (radius - error) ** 2 - slack
    return floor if radius > 2 * abs(error) and floor > 0 else -np.inf


@inline
def _tally_panel(
    block: RowBlock,
    scores: Singles2D,
    width: int,
    norm: Norm,
    panel: int,
    queries: Integers,
    found: Collector,
) -> Any:
    """Tally the rows that are surely in range, and return the floors that they are under."""
    lengths, coded = block.query_measures[_LENGTH, panel * LANES :], _is_coded(width, norm)
    ceilings, counts = load(block.ceilings, 0, LANES), splat(np.int32(0), LANES)
    for lane, query in enumerate(queries):
        radius = sure_radius(found, norm, query)
        block.ceilings[lane] = _floor(radius, lengths[lane], width, norm.power <= 1, coded)
    floors = load(block.ceilings, 0, LANES)
    for i in range(len(scores)):
        counts = select(load(scores, i * LANES, LANES) <= floors, counts + 1, counts)
    store(block.ceilings, 0, convert(counts, np.float32))
    for lane, query in enumerate(queries):
        found.tallies[query] += int(block.ceilings[lane])
    store(block.ceilings, 0, ceilings)
    return floors


@inline
def _set_ceilings(
    block: RowBlock, width: int, norm: Norm, panel: int, queries: Integers, radii: Floats
) -> bool:
    """Say whether some query has none."""
    store(block.ceilings, 0, splat(np.float32(-np.inf), LANES))
    lengths, coded = block.query_measures[_LENGTH, panel * LANES :], _is_coded(width, norm)
    for lane, query in enumerate(queries):
        block.ceilings[lane] = _ceiling(radii[query], lengths[lane], width, norm.power <= 1, coded)
    return bits(splat(np.float32(np.inf), LANES) <= load(block.ceilings, 0, LANES)) != 0


@inline
def _caps(scores: Singles2D, rank: int, minima: Singles2D) -> Any:
    """For each lane, a score that `rank` of the kept rows reach, and not many more."""
    groups = min(len(scores), len(minima))
    if rank >= groups:
        return splat(np.float32(np.inf), LANES)
    low, high = splat(np.int32(2**31 - 1), LANES), splat(np.int32(0), LANES)
    for group in range(groups):
        least = load(scores, group * LANES, LANES)
        for row in range(group + groups, len(scores), groups):
            least = minimum(least, load(scores, row * LANES, LANES))
        store(minima, group * LANES, least)
        # Floats from 0 up have the order of their bits, which spread evenly over any scale.
        as_bits = maximum(reinterpret(least, np.int32), 0)
        low, high = minimum(low, as_bits), maximum(high, as_bits)
    high = low if rank == 1 else high
    while bits(low + 256 < high):
        middle = low + convert(convert(high - low, np.float32) * 0.5, np.int32)
        counts = splat(np.int32(0), LANES)
        for group in range(groups):
            within = load(minima, group * LANES, LANES) <= reinterpret(middle, np.float32)
            counts = select(within, counts + 1, counts)
        low = select(counts <= rank + rank // 16, middle, low)
        high = select(counts < rank, high, middle)
    return reinterpret(high, np.float32)


@inline
def _verify_marked(
    rows: Rows,
    norm: Norm,
    block: RowBlock,
    count: int,
    points: Floats2D,
    queries: Integers,
    found: Collector,
) -> None:
    marks, hits, at = block.marks, block.hits, 0
    while at < count:
        taken = 0
        while at < count and taken < _PAIRS_AT_ONCE:  # with no branch on the end of a mask
            hits.owners[taken] = queries[lowest_bit(marks[at])]
            hits.ids[taken] = block.ids[marks[at] >> 32]
            mark = marks[at] = without_lowest_bit(marks[at])
            at, taken = at + (mark & 0xFFFFFFFF == 0), taken + 1
        verify(rows, norm, points, hits, taken, found)


@inline
def _settle_panel(
    rows: Rows,
    norm: Norm,
    block: RowBlock,
    panel: int,
    points: Floats2D,
    queries: Integers,
    found: Collector,
) -> None:
    """Verify the likely nearest first, so that their search radius can rule out the rest."""
    (scores, kept), rank = _store_of(block, panel), k_with_own_row(found)
    scores, pairs = scores[: block.counts[panel, 0]], block.counts[panel, 1]
    floors, capped = splat(np.float32(-np.inf), LANES), 0 < 3 * rank * len(queries) < 2 * pairs
    if tallies_in_bulk(found, rows, norm):
        floors = _tally_panel(block, scores, rows.width, norm, panel, queries, found)
    while pairs and bits(floors < load(block.ceilings, 0, LANES)):
        caps, count = load(block.ceilings, 0, LANES), 0
        if capped:
            caps = minimum(caps, _caps(scores, rank, block.minima))
        for i in range(len(scores)):
            own = load(scores, i * LANES, LANES)
            mask = bits((floors < own) & (own <= caps))
            block.marks[count] = kept[i] << 32 | mask
            count += mask != 0
        _verify_marked(rows, norm, block, count, points, queries, found)
        floors, rank = maximum(floors, caps), 2 * rank
        capped = capped and _set_ceilings(block, rows.width, norm, panel, queries, found.radii)


@inline
def _score_rows(
    rows: Rows, ids: Integers, point: Floats, out: Singles, manhattan: bool, narrow: bool
) -> None:
    last = len(ids) - 1
    for i in range(0, len(ids), 4):
        p, q, r = ids[min(i + 1, last)], ids[min(i + 2, last)], ids[min(i + 3, last)]
        a = b = c = d = splat(np.float32(0), 16)
        for j in range(0, rows.width, 16):
            values = load_some(point, j, rows.width - j, splat(0.0, 16))
            a = _add_gaps(a, _gaps(rows, ids[i], j, values, narrow), manhattan)
            b = _add_gaps(b, _gaps(rows, p, j, values, narrow), manhattan)
            c = _add_gaps(c, _gaps(rows, q, j, values, narrow), manhattan)
            d = _add_gaps(d, _gaps(rows, r, j, values, narrow), manhattan)
        store(out, i, minimum(totals(a, b, c, d), np.inf))  # which NaN becomes too


@inline
def _count_within(scores: Singles, most: Any) -> int:
    count = 0
    for i in range(0, len(scores), 32):
        count += count_bits(bits(load(scores, i, 32) <= most))
    return count


@inline
def _cap(scores: Singles, rank: int, ceiling: Any) -> Any:
    """As `_caps` for one query, and at most the ceiling."""
    low, high, within = (
        0,
        int(np.float32(ceiling).view(np.int32)),
        _count_within(scores, ceiling),
    )
    while within > rank + rank // 8 + 1 and low + 256 < high:
        middle = (low + high) // 2
        count = _count_within(scores, np.int32(middle).view(np.float32))
        low, high, within = (middle, high, within) if count < rank else (low, middle, count)
    return np.int32(high).view(np.float32)


@inline
def _scan_one_by_one(
    rows: Rows,
    norm: Norm,
    block: RowBlock,
    count: int,
    points: Floats2D,
    queries: Integers,
    found: Collector,
) -> None:
    hits, manhattan, narrow = block.hits, norm.power <= 1, _is_float32(rows)
    step = max(8, _NEAREST_CACHE_VALUES // rows.width & -4)
    for first in range(0, count, step):
        ids = block.ids[first : min(count, first + step)]
        for i, query in enumerate(queries):
            if narrow and not manhattan:
                _score_rows(rows, ids, points[query], block.own_scores[i, first:], False, True)
            else:
                _score_rows(
                    rows, ids, points[query], block.own_scores[i, first:], manhattan, narrow
                )
    for i, query in enumerate(queries):
        scores, rank = block.own_scores[i, : count + -count % 32], k_with_own_row(found)
        store(block.own_scores[i], count, splat(np.float32(np.nan), 32))
        length, floor = block.query_measures[_LENGTH, i] if narrow else 0.0, np.float32(-1)
        if tallies_in_bulk(found, rows, norm):
            sure = sure_radius(found, norm, query)
            floor = np.float32(_floor(sure, length, rows.width, manhattan, False))
            found.tallies[query] += _count_within(scores, floor)
        while True:  # as in `_settle_panel`
            cap = np.float32(_ceiling(found.radii[query], length, rows.width, manhattan, False))
            if cap <= floor:
                break
            if rank and (floor < 0 or cap == np.inf):
                cap = max(floor, _cap(scores, rank, cap))
            taken = 0
            for first in range(0, count, 32):
                own = load(scores, first, 32)
                near = bits((splat(floor, 32) < own) & (own <= cap))
                while near:
                    hits.owners[taken], hits.ids[taken] = query, block.ids[first + lowest_bit(near)]
                    taken, near = taken + 1, without_lowest_bit(near)
                if taken >= _PAIRS_AT_ONCE - 32 or (taken and first + 32 >= count):
                    verify(rows, norm, points, hits, taken, found)
                    taken = 0
            floor, rank = cap, 2 * rank


@subroutine
def scan_block(
    rows: Rows,
    norm: Norm,
    block: RowBlock,
    count: int,
    points: Floats2D,
    queries: Integers,
    found: Collector,
    stop: Mask,
) -> None:
    """Offer the rows block.ids[:count] to each of the queries, which have been loaded."""
    if not _takes_panels(rows.width, len(queries)):
        _scan_one_by_one(rows, norm, block, count, points, queries, found)
        return
    for start in range(0, count, len(block.words)):
        loaded, width = min(len(block.words), count - start), rows.width
        _load_rows(block, rows, norm, block.ids[start : start + loaded])
        for panel in range((len(queries) + LANES - 1) // LANES):
            if stop[0]:
                return
            own = queries[panel * LANES : (panel + 1) * LANES]
            _set_ceilings(block, width, norm, panel, own, found.radii)
            if _is_coded(width, norm):
                _keep_near_rows(block, start, loaded, width, panel, False, True)
            elif norm.power <= 1:
                _keep_near_rows(block, start, loaded, width, panel, True, False)
            else:
                _keep_near_rows(block, start, loaded, width, panel, False, False)
            if start + loaded == count:
                _settle_panel(rows, norm, block, panel, points, own, found)


@inline
def _hash(rows: Rows, row: int, slots: int) -> int:
    mixed = splat(0.0, 8)
    for j in range(0, rows.width, 8):
        mixed = mixed * 1.1 + row_values(rows, row, j)
    halves = convert(reinterpret(mixed * 1.3, np.int32), np.int64)
    value = total(halves * (shifted(shifted(halves)) + 0x3C6EF372FE94F82B) * 0x2545F4914F6CDD1D)
    return (value >> 32 & 0x7FFFFFFF) * slots >> 31


@inline
def _drop_spare_copies(rows: Rows, block: RowBlock, count: int, most: int) -> int:
    """Keep only the first `most` of equal rows, if the first rows show that there are some."""
    ids, known, copies = block.ids, block.marks, block.kept[0]
    for slot in range(len(known)):
        copies[slot] = 0
    kept, seen = 0, False
    for i in range(count):
        if i == _SAMPLED_FOR_COPIES and not seen:
            return count
        row = ids[kept] = ids[i]
        slot = _hash(rows, row, len(known))
        is_copy = copies[slot] > 0 and rows_equal(rows, known[slot], row)
        if is_copy or copies[slot] <= 1:
            known[slot], copies[slot] = row, copies[slot] * is_copy + 1
        kept, seen = kept + (not is_copy or copies[slot] <= most), seen or is_copy
    return kept


@inline
def _choose_rows(rows: Rows, start: int, block: RowBlock, queries: int, found: Collector) -> int:
    """List a block's allowed rows. Where groups are excluded, any copy may be a neighbor."""
    ids, allowed, count = block.ids, found.row_filter.allowed, 0
    for row in range(start, min(start + len(ids), rows.size)):
        ids[count] = row
        count += not len(allowed) or allowed[row]
    if found.k and queries >= LANES // 2 and not len(found.row_filter.groups):
        return _drop_spare_copies(rows, block, count, k_with_own_row(found))
    return count


class ScanBuffers(NamedTuple):
    points: Floats2D
    everyone: Integers
    block: RowBlock


def new_scan_buffers(rows: int, width: int, norm: Norm, queries: int, k: int) -> ScanBuffers:
    points = aligned((queries, round_up(width, 8)), np.float64)
    return ScanBuffers(points, np.arange(queries), new_block(rows, width, norm, queries, k))


@kernel
def scan_rows(
    rows: Rows,
    norm: Norm,
    work: ScanBuffers,
    queries: Rows,
    members: Integers,
    _homes: Integers,
    found: Collector,
    answers: Answers,
    stop: Mask,
) -> bool:
    """Search for the `members` of the queries. Says whether the answers, if any, are ordinary."""
    points, block, everyone = work.points, work.block, work.everyone[: len(members)]
    read_points(queries, members, points)
    if not begin_answers(found, points[: len(members)], answers):
        return False
    load_queries(block, rows, norm, (0, rows.size // 2, rows.size - 1), points, everyone)
    blocks = (rows.size - 1) // len(block.ids) + 1
    # In sorted rows each could beat all before it, so heaps take the blocks in scattered order.
    leap = int(0.618 * blocks) + 1 if found.k else 1
    while math.gcd(leap, blocks) > 1:
        leap += 1
    for turn in range(found.share, blocks, found.shares):
        if not stop[0]:
            count = _choose_rows(
                rows, turn * leap % blocks * len(block.ids), block, len(members), found
            )
            scan_block(rows, norm, block, count, points, everyone, found, stop)
    return finish_answers(found, rows, points, members, answers)
