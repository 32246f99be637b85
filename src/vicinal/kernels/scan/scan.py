"""The scan's entry point: which rows it takes and in what order, and the case of a few queries."""

import math
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Floats2D, Integers, Mask, Singles, aligned, round_up
from vicinal.kernels import simd, topk
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.rows import Norm, Rows, add_gaps, plain_rows, row_values, rows_equal
from vicinal.kernels.scan import block as blocks
from vicinal.kernels.scan.block import (
    LANES,
    LENGTH,
    NEAREST_CACHE_VALUES,
    PAIRS_AT_ONCE,
    RowBlock,
    Scan,
)
from vicinal.kernels.scan.panels import scan_in_panels
from vicinal.kernels.topk import Answers, Collector

_SAMPLED_FOR_DUPLICATES = 64


def _score_rows(
    rows: Rows, ids: Integers, point: Floats, out: Singles, manhattan: bool, narrow: bool
) -> None:
    last = len(ids) - 1
    for i in range(0, len(ids), 4):
        p, q, r = ids[min(i + 1, last)], ids[min(i + 2, last)], ids[min(i + 3, last)]
        a = b = c = d = simd.splat(np.float32(0), 16)
        for j in range(0, rows.width, 16):
            values = simd.load_some(point, j, rows.width - j, simd.splat(0.0, 16))
            a = add_gaps(a, blocks.gaps_from(rows, ids[i], j, values, narrow), manhattan)
            b = add_gaps(b, blocks.gaps_from(rows, p, j, values, narrow), manhattan)
            c = add_gaps(c, blocks.gaps_from(rows, q, j, values, narrow), manhattan)
            d = add_gaps(d, blocks.gaps_from(rows, r, j, values, narrow), manhattan)
        simd.store(out, i, simd.minimum(simd.totals(a, b, c, d), np.inf))  # NaN becomes infinity


def _count_within(scores: Singles, most: Any) -> int:
    count = 0
    for i in range(0, len(scores), 32):
        count += simd.count_bits(simd.bits(simd.load(scores, i, 32) <= most))
    return count


def _cap(scores: Singles, rank: int, ceiling: Any) -> Any:
    """A score that `rank` rows reach and not many more, or else the ceiling."""
    low, high = 0, int(np.float32(ceiling).view(np.int32))  # floats have the order of their bits
    within = _count_within(scores, ceiling)
    while within > rank + rank // 8 + 1 and low + 256 < high:
        middle = (low + high) // 2
        count = _count_within(scores, np.int32(middle).view(np.float32))
        low, high, within = (middle, high, within) if count < rank else (low, middle, count)
    return np.int32(high).view(np.float32)


def _scan_one_by_one(scan: Scan, count: int) -> None:
    """Scan for a few queries, which read the rows where they are stored."""
    rows, norm, block, points, queries, found, _ = scan
    hits, manhattan, narrow = block.hits, norm.power <= 1, blocks.is_narrow(rows)
    step = max(8, NEAREST_CACHE_VALUES // rows.width & -4)
    for first in range(0, count, step):
        ids = block.ids[first : min(count, first + step)]
        for i, query in enumerate(queries):
            point, out = points[query], block.own_scores[i, first:]
            if manhattan or not narrow:
                _score_rows(rows, ids, point, out, manhattan, narrow)
            elif rows.itemsize == 4:
                _score_rows(plain_rows(rows, 4), ids, point, out, False, True)
            else:
                _score_rows(rows, ids, point, out, False, True)
    for i, query in enumerate(queries):
        scores, rank = block.own_scores[i, : count + -count % 32], topk.k_with_own_row(found)
        simd.store(block.own_scores[i], count, simd.splat(np.float32(np.nan), 32))
        length, floor = block.query_measures[LENGTH, i] if narrow else 0.0, np.float32(-1)
        if topk.tallies_in_bulk(found, rows, norm):
            safe = topk.safe_radius(found, norm, query)
            floor = np.float32(blocks.floor_for(scan, safe, length, False))
            found.tallies[query] += _count_within(scores, floor)
        while True:  # the likely nearest first, so that their search radius can rule out the rest
            cap = np.float32(blocks.ceiling_for(scan, found.radii[query], length, False))
            if cap <= floor:
                break
            if rank and (floor < 0 or cap == np.inf):
                cap = max(floor, _cap(scores, rank, cap))
            taken = 0
            for first in range(0, count, 32):
                own = simd.load(scores, first, 32)
                for lane in simd.set_bits(simd.bits((simd.splat(floor, 32) < own) & (own <= cap))):
                    hits.owners[taken], hits.ids[taken] = query, block.ids[first + lane]
                    taken += 1
                if taken >= PAIRS_AT_ONCE - 32 or (taken and first + 32 >= count):
                    blocks.verify_hits(scan, taken)
                    taken = 0
            floor, rank = cap, 2 * rank


@subroutine
def scan_block(scan: Scan, count: int) -> None:
    """Offer the rows block.ids[:count] to each of the queries, which have been loaded."""
    if blocks.takes_panels(scan.rows.width, len(scan.queries)):
        scan_in_panels(scan, count)
    else:
        _scan_one_by_one(scan, count)


def _hash(rows: Rows, row: int, slots: int) -> int:
    """Hash a row to a slot, so that equal rows share one. A long row's columns are sampled."""
    mixed = simd.splat(0.0, 8)
    for j in range(0, rows.width, max(8, rows.width // 8)):
        mixed = mixed * 1.1 + row_values(rows, row, j)
    halves = simd.convert(simd.reinterpret(mixed * 1.3, np.int32), np.int64)
    others = simd.shifted(simd.shifted(halves)) + 0x3C6EF372FE94F82B
    value = simd.total(halves * others * 0x2545F4914F6CDD1D)
    return (value >> 32 & 0x7FFFFFFF) * slots >> 31


def _drop_spare_duplicates(rows: Rows, block: RowBlock, count: int, most: int) -> int:
    """Keep only the first `most` of equal rows, if the first rows show that there are some."""
    ids, known, copies = block.ids, block.marks, block.kept[0]
    copies[: len(known)] = 0
    kept, seen = 0, False
    for i in range(count):
        if i == _SAMPLED_FOR_DUPLICATES and not seen:
            return count
        row = ids[kept] = ids[i]
        slot = _hash(rows, row, len(known))
        is_copy = copies[slot] > 0 and rows_equal(rows, known[slot], row)
        if is_copy or copies[slot] <= 1:
            known[slot], copies[slot] = row, copies[slot] * is_copy + 1
        kept, seen = kept + (not is_copy or copies[slot] <= most), seen or is_copy
    return kept


def _allowed_bits(allowed: Mask, start: int, stop: int) -> int:
    """Give one bit for each of the next 32 rows, which is 1 if the row is allowed."""
    zeros = simd.splat(np.uint8(0), 32)
    return simd.bits(zeros < simd.load_some(allowed, start, stop - start, zeros))


def _span(rows: Rows, block: RowBlock, allowed: Mask) -> int:
    """How many rows hold about a block of allowed ones."""
    count = 0 if len(allowed) else rows.size
    for start in range(0, len(allowed), 32):
        count += simd.count_bits(_allowed_bits(allowed, start, rows.size))
    return len(block.ids) * max(1, rows.size // max(1, count))


def _list_rows(start: int, stop: int, allowed: Mask, ids: Integers) -> tuple[int, int]:
    """List allowed rows until `ids` is full. Returns how many, and the row to go on from."""
    if not len(allowed):
        for row in range(start, stop):
            ids[row - start] = row
        return stop - start, stop
    count = 0
    for first in range(start, stop, 32):
        for lane in simd.set_bits(_allowed_bits(allowed, first, stop)):
            if count == len(ids):
                return count, first + lane
            ids[count], count = first + lane, count + 1
    return count, stop


class ScanWorkspace(NamedTuple):
    points: Floats2D
    everyone: Integers
    block: RowBlock


def new_scan_workspace(rows: int, width: int, norm: Norm, queries: int, k: int) -> ScanWorkspace:
    points = aligned((queries, round_up(width, 8)), np.float64)
    block = blocks.new_block(rows, width, norm, queries, k)
    return ScanWorkspace(points, np.arange(queries), block)


@kernel
def scan_rows(
    rows: Rows,
    norm: Norm,
    work: ScanWorkspace,
    queries: Rows,
    members: Integers,
    _homes: Integers,
    found: Collector,
    answers: Answers,
    stop: Mask,
) -> bool:
    """Search for the `members` of the queries. Say whether the answers, if any, can be used."""
    points, block = work.points, work.block
    if not topk.begin_answers(found, queries, members, points, answers):
        return False
    scan = Scan(rows, norm, block, points, work.everyone[: len(members)], found, stop)
    blocks.load_queries(scan, (0, rows.size // 2, rows.size - 1))
    allowed, groups, _ = found.row_filter
    span = _span(rows, block, allowed)
    turns = (rows.size - 1) // span + 1
    # In sorted rows each could beat all before it, so heaps take the blocks in scattered order.
    leap = int(0.618 * turns) + 1 if found.k else 1
    while math.gcd(leap, turns) > 1:
        leap += 1
    for turn in range(found.share, turns, found.shares):
        start = turn * leap % turns * span
        end = min(start + span, rows.size)
        while start < end and not stop[0]:
            count, start = _list_rows(start, end, allowed, block.ids)
            # Where groups are excluded, any duplicate may be a neighbor.
            if found.k and len(members) >= LANES // 2 and not len(groups):
                count = _drop_spare_duplicates(rows, block, count, topk.k_with_own_row(found))
            scan_block(scan, count)
    return topk.finish_answers(found, rows, points, members, answers)
