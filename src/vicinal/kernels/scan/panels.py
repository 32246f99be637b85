"""The scan for many queries: a panel of them, one to a lane, against four rows at a time."""

from typing import Any

import numpy as np

from vicinal.base.arrays import (
    Floats,
    Floats2D,
    Integers,
    Mask,
    Singles2D,
)
from vicinal.kernels.library import inline
from vicinal.kernels.rows import (
    Norm,
    Rows,
)
from vicinal.kernels.scan.block import (
    LANES,
    LENGTH,
    PAIRS_AT_ONCE,
    SQUARED_LENGTH,
    STEP,
    RowBlock,
    add_gaps,
    ceiling_for,
    floor_for,
    is_coded,
    load_rows,
)
from vicinal.kernels.simd import (
    add_product,
    add_word_products,
    bits,
    convert,
    count_bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
    store,
    without_lowest_bit,
)
from vicinal.kernels.topk import (
    Collector,
    k_with_own_row,
    sure_radius,
    tallies_in_bulk,
    verify,
)


@inline
def _add_word(sums: Any, lanes: Any, word: Any, manhattan: bool, coded: bool) -> Any:
    if not coded:
        return add_gaps(sums, lanes - word, manhattan)
    codes = reinterpret(lanes, np.int16), reinterpret(splat(word, LANES), np.int16)
    return reinterpret(add_word_products(reinterpret(sums, np.int32), *codes), np.float32)


@inline
def _from_products(block: RowBlock, products: Any, row: int, steps: Any, squares: Any) -> Any:
    scaled = convert(reinterpret(products, np.int32), np.float32) * block.measures[STEP, row]
    return add_product(squares + block.measures[SQUARED_LENGTH, row], scaled, steps)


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
    steps = load(block.query_measures[STEP], panel * LANES, LANES) * -2
    squares = load(block.query_measures[SQUARED_LENGTH], panel * LANES, LANES)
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
def _set_ceilings(
    block: RowBlock, width: int, norm: Norm, panel: int, queries: Integers, radii: Floats
) -> bool:
    """Say whether some query has none."""
    store(block.ceilings, 0, splat(np.float32(-np.inf), LANES))
    lengths, coded = block.query_measures[LENGTH, panel * LANES :], is_coded(width, norm)
    for lane, query in enumerate(queries):
        block.ceilings[lane] = ceiling_for(
            radii[query], lengths[lane], width, norm.power <= 1, coded
        )
    return bits(splat(np.float32(np.inf), LANES) <= load(block.ceilings, 0, LANES)) != 0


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
    lengths, coded = block.query_measures[LENGTH, panel * LANES :], is_coded(width, norm)
    ceilings, counts = load(block.ceilings, 0, LANES), splat(np.int32(0), LANES)
    for lane, query in enumerate(queries):
        radius = sure_radius(found, norm, query)
        block.ceilings[lane] = floor_for(radius, lengths[lane], width, norm.power <= 1, coded)
    floors = load(block.ceilings, 0, LANES)
    for i in range(len(scores)):
        counts = select(load(scores, i * LANES, LANES) <= floors, counts + 1, counts)
    store(block.ceilings, 0, convert(counts, np.float32))
    for lane, query in enumerate(queries):
        found.tallies[query] += int(block.ceilings[lane])
    store(block.ceilings, 0, ceilings)
    return floors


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
        while at < count and taken < PAIRS_AT_ONCE:  # with no branch on the end of a mask
            hits.owners[taken] = queries[lowest_bit(marks[at])]
            hits.ids[taken] = block.ids[marks[at] >> 32]
            mark = marks[at] = without_lowest_bit(marks[at])
            at, taken = at + (mark & 0xFFFFFFFF == 0), taken + 1
        verify(rows, norm, points, hits, taken, found)
        block.verified[0] += taken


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
def scan_in_panels(
    rows: Rows,
    norm: Norm,
    block: RowBlock,
    count: int,
    points: Floats2D,
    queries: Integers,
    found: Collector,
    stop: Mask,
) -> None:
    for start in range(0, count, len(block.words)):
        loaded, width = min(len(block.words), count - start), rows.width
        load_rows(block, rows, norm, block.ids[start : start + loaded])
        for panel in range((len(queries) + LANES - 1) // LANES):
            if stop[0]:
                return
            own = queries[panel * LANES : (panel + 1) * LANES]
            _set_ceilings(block, width, norm, panel, own, found.radii)
            if is_coded(width, norm):
                _keep_near_rows(block, start, loaded, width, panel, False, True)
            elif norm.power <= 1:
                _keep_near_rows(block, start, loaded, width, panel, True, False)
            else:
                _keep_near_rows(block, start, loaded, width, panel, False, False)
            if start + loaded == count:
                _settle_panel(rows, norm, block, panel, points, own, found)
