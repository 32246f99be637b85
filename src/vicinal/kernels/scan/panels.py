"""The scan for many queries: a panel of them, one to a lane, against four rows at a time."""

from typing import Any

import numpy as np

from vicinal.base.arrays import Integers, Singles2D
from vicinal.kernels import simd, topk
from vicinal.kernels.rows import add_gaps
from vicinal.kernels.scan import block as blocks
from vicinal.kernels.scan.block import (
    LANES,
    LENGTH,
    PAIRS_AT_ONCE,
    SQUARED_LENGTH,
    STEP,
    RowBlock,
    Scan,
)


def _add_word(sums: Any, lanes: Any, word: Any, manhattan: bool, coded: bool) -> Any:
    if not coded:
        return add_gaps(sums, lanes - word, manhattan)
    codes = simd.reinterpret(lanes, np.int16), simd.reinterpret(simd.splat(word, LANES), np.int16)
    sums = simd.add_word_products(simd.reinterpret(sums, np.int32), *codes)
    return simd.reinterpret(sums, np.float32)


def _from_products(block: RowBlock, products: Any, row: int, steps: Any, squares: Any) -> Any:
    products = simd.convert(simd.reinterpret(products, np.int32), np.float32)
    scaled = products * block.measures[STEP, row]
    return simd.add_product(squares + block.measures[SQUARED_LENGTH, row], scaled, steps)


def _store_of(block: RowBlock, panel: int) -> tuple[Singles2D, Integers]:
    at = min(panel, len(block.scores) - 1)
    return block.scores[at], block.kept[at]


def _keep_near_rows(
    block: RowBlock, start: int, count: int, width: int, panel: int, manhattan: bool, coded: bool
) -> None:
    """Score the loaded rows, which begin at `start`, and keep those in some lane's range."""
    ceilings, lanes, words = simd.load(block.ceilings, 0, LANES), block.panels[panel], block.words
    steps = simd.load(block.query_measures[STEP], panel * LANES, LANES) * -2
    squares = simd.load(block.query_measures[SQUARED_LENGTH], panel * LANES, LANES)
    kept, pairs = (block.counts[panel, 0], block.counts[panel, 1]) if start else (0, 0)
    kept_scores, kept_rows = _store_of(block, panel)
    for first in range(0, count, 4):
        p, q, r = min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)
        a = b = c = d = simd.splat(np.float32(0), LANES)
        for j in range((width + 1) // 2 if coded else width):
            queries = simd.load(lanes, j * LANES, LANES)
            a = _add_word(a, queries, words[first, j], manhattan, coded)
            b = _add_word(b, queries, words[p, j], manhattan, coded)
            c = _add_word(c, queries, words[q, j], manhattan, coded)
            d = _add_word(d, queries, words[r, j], manhattan, coded)
        if coded:
            a = _from_products(block, a, first, steps, squares)
            b = _from_products(block, b, p, steps, squares)
            c = _from_products(block, c, q, steps, squares)
            d = _from_products(block, d, r, steps, squares)
        if simd.bits(simd.minimum(simd.minimum(a, b), simd.minimum(c, d)) <= ceilings):
            for slot, scores in enumerate((a, b, c, d)):
                near = simd.bits(scores <= ceilings) if first + slot < count else 0
                simd.store(kept_scores, kept * LANES, scores)
                kept_rows[kept] = start + first + slot
                kept, pairs = kept + (near != 0), pairs + simd.count_bits(near)
    block.counts[panel, 0], block.counts[panel, 1] = kept, pairs


def _set_ceilings(scan: Scan, panel: int, queries: Integers) -> bool:
    """Set each lane's ceiling, and say whether some query has none."""
    block, coded = scan.block, blocks.is_coded(scan.rows.width, scan.norm)
    lengths = block.query_measures[LENGTH, panel * LANES :]
    simd.store(block.ceilings, 0, simd.splat(np.float32(-np.inf), LANES))
    for lane, query in enumerate(queries):
        radius = scan.found.radii[query]
        block.ceilings[lane] = blocks.ceiling_for(scan, radius, lengths[lane], coded)
    ceilings = simd.load(block.ceilings, 0, LANES)
    return simd.bits(simd.splat(np.float32(np.inf), LANES) <= ceilings) != 0


def _tally_panel(scan: Scan, panel: int, queries: Integers, scores: Singles2D) -> Any:
    """Tally the rows that are surely in range, and return the floors that they are under."""
    block, coded = scan.block, blocks.is_coded(scan.rows.width, scan.norm)
    lengths = block.query_measures[LENGTH, panel * LANES :]
    ceilings, counts = simd.load(block.ceilings, 0, LANES), simd.splat(np.int32(0), LANES)
    for lane, query in enumerate(queries):
        radius = topk.safe_radius(scan.found, scan.norm, query)
        block.ceilings[lane] = blocks.floor_for(scan, radius, lengths[lane], coded)
    floors = simd.load(block.ceilings, 0, LANES)
    for i in range(len(scores)):
        counts = simd.select(simd.load(scores, i * LANES, LANES) <= floors, counts + 1, counts)
    simd.store(block.ceilings, 0, simd.convert(counts, np.float32))
    for lane, query in enumerate(queries):
        scan.found.tallies[query] += int(block.ceilings[lane])
    simd.store(block.ceilings, 0, ceilings)
    return floors


def _caps(scores: Singles2D, rank: int, minima: Singles2D) -> Any:
    """For each lane, a score that `rank` of the kept rows reach, and not many more."""
    groups = min(len(scores), len(minima))
    if rank >= groups:
        return simd.splat(np.float32(np.inf), LANES)
    low, high = simd.splat(np.int32(2**31 - 1), LANES), simd.splat(np.int32(0), LANES)
    for group in range(groups):
        least = simd.load(scores, group * LANES, LANES)
        for row in range(group + groups, len(scores), groups):
            least = simd.minimum(least, simd.load(scores, row * LANES, LANES))
        simd.store(minima, group * LANES, least)
        # Floats from 0 up have the order of their bits, which spread evenly over any scale.
        as_bits = simd.maximum(simd.reinterpret(least, np.int32), 0)
        low, high = simd.minimum(low, as_bits), simd.maximum(high, as_bits)
    high = low if rank == 1 else high
    while simd.bits(low + 256 < high):
        middle = low + simd.convert(simd.convert(high - low, np.float32) * 0.5, np.int32)
        counts = simd.splat(np.int32(0), LANES)
        for group in range(groups):
            within = simd.load(minima, group * LANES, LANES) <= simd.reinterpret(middle, np.float32)
            counts = simd.select(within, counts + 1, counts)
        low = simd.select(counts <= rank + rank // 16, middle, low)
        high = simd.select(counts < rank, high, middle)
    return simd.reinterpret(high, np.float32)


def _verify_marked(scan: Scan, queries: Integers, count: int) -> None:
    marks, hits, at = scan.block.marks, scan.block.hits, 0
    while at < count:
        taken = 0
        while at < count and taken < PAIRS_AT_ONCE:  # with no branch on the end of a mask
            hits.owners[taken] = queries[simd.lowest_bit(marks[at])]
            hits.ids[taken] = scan.block.ids[marks[at] >> 32]
            mark = marks[at] = simd.without_lowest_bit(marks[at])
            at, taken = at + (mark & 0xFFFFFFFF == 0), taken + 1
        blocks.verify_hits(scan, taken)


def _verify_panel(scan: Scan, panel: int, queries: Integers) -> None:
    """Verify the likely nearest first, so that their search radius can rule out the rest."""
    block = scan.block
    (scores, kept), rank = _store_of(block, panel), topk.k_with_own_row(scan.found)
    scores, pairs = scores[: block.counts[panel, 0]], block.counts[panel, 1]
    floors, capped = simd.splat(np.float32(-np.inf), LANES), 0 < 3 * rank * len(queries) < 2 * pairs
    if topk.tallies_in_bulk(scan.found, scan.rows, scan.norm):
        floors = _tally_panel(scan, panel, queries, scores)
    while pairs and simd.bits(floors < simd.load(block.ceilings, 0, LANES)):
        caps, count = simd.load(block.ceilings, 0, LANES), 0
        if capped:
            caps = simd.minimum(caps, _caps(scores, rank, block.minima))
        for i in range(len(scores)):
            own = simd.load(scores, i * LANES, LANES)
            mask = simd.bits((floors < own) & (own <= caps))
            block.marks[count] = kept[i] << 32 | mask
            count += mask != 0
        _verify_marked(scan, queries, count)
        floors, rank = simd.maximum(floors, caps), 2 * rank
        capped = capped and _set_ceilings(scan, panel, queries)


def scan_in_panels(scan: Scan, count: int) -> None:
    block, width = scan.block, scan.rows.width
    for start in range(0, count, len(block.words)):
        loaded = min(len(block.words), count - start)
        blocks.load_rows(block, scan.rows, scan.norm, block.ids[start : start + loaded])
        for panel in range((len(scan.queries) + LANES - 1) // LANES):
            if scan.stop[0]:
                return
            queries = scan.queries[panel * LANES : (panel + 1) * LANES]
            _set_ceilings(scan, panel, queries)
            if blocks.is_coded(width, scan.norm):
                _keep_near_rows(block, start, loaded, width, panel, False, True)
            elif scan.norm.power <= 1:
                _keep_near_rows(block, start, loaded, width, panel, True, False)
            else:
                _keep_near_rows(block, start, loaded, width, panel, False, False)
            if start + loaded == count:
                _verify_panel(scan, panel, queries)
