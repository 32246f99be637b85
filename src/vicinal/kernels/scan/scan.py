"""Which rows are scanned, and in what order."""

import math
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Floats2D,
    Integers,
    Mask,
    aligned,
    round_up,
)
from vicinal.kernels.library import inline, kernel, subroutine
from vicinal.kernels.rows import (
    Norm,
    Rows,
    read_points,
    row_values,
    rows_equal,
)
from vicinal.kernels.scan.block import (
    LANES,
    RowBlock,
    load_queries,
    new_block,
    takes_panels,
)
from vicinal.kernels.scan.panels import scan_in_panels
from vicinal.kernels.scan.singly import scan_one_by_one
from vicinal.kernels.simd import (
    bits,
    convert,
    count_bits,
    load_some,
    lowest_bit,
    reinterpret,
    shifted,
    splat,
    total,
    without_lowest_bit,
)
from vicinal.kernels.topk import (
    Answers,
    Collector,
    begin_answers,
    finish_answers,
    k_with_own_row,
)

_SAMPLED_FOR_COPIES = 64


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
    if takes_panels(rows.width, len(queries)):
        scan_in_panels(rows, norm, block, count, points, queries, found, stop)
    else:
        scan_one_by_one(rows, norm, block, count, points, queries, found)


@inline
def _hash(rows: Rows, row: int, slots: int) -> int:
    """Equal rows get the same slot. Some of a long row's columns are enough."""
    mixed = splat(0.0, 8)
    for j in range(0, rows.width, max(8, rows.width // 8)):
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
def _allowed_bits(allowed: Mask, start: int, stop: int) -> int:
    """One for each of the next 32 rows."""
    zeros = splat(np.uint8(0), 32)
    return bits(zeros < load_some(allowed, start, stop - start, zeros))


@inline
def _span(rows: Rows, block: RowBlock, allowed: Mask) -> int:
    """How many rows hold about a block of allowed ones."""
    count = 0 if len(allowed) else rows.size
    for start in range(0, len(allowed), 32):
        count += count_bits(_allowed_bits(allowed, start, rows.size))
    return len(block.ids) * max(1, rows.size // max(1, count))


@inline
def _list_rows(start: int, stop: int, allowed: Mask, ids: Integers) -> tuple[int, int]:
    """List allowed rows until `ids` is full. Returns how many, and the row to go on from."""
    if not len(allowed):
        for row in range(start, stop):
            ids[row - start] = row
        return stop - start, stop
    count = 0
    for first in range(start, stop, 32):
        mask = _allowed_bits(allowed, first, stop)
        while mask:
            if count == len(ids):
                return count, first + lowest_bit(mask)
            ids[count] = first + lowest_bit(mask)
            count, mask = count + 1, without_lowest_bit(mask)
    return count, stop


class ScanWorkspace(NamedTuple):
    points: Floats2D
    everyone: Integers
    block: RowBlock


def new_scan_workspace(rows: int, width: int, norm: Norm, queries: int, k: int) -> ScanWorkspace:
    points = aligned((queries, round_up(width, 8)), np.float64)
    return ScanWorkspace(points, np.arange(queries), new_block(rows, width, norm, queries, k))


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
    """Search for the `members` of the queries. Says whether the answers, if any, are ordinary."""
    points, block, everyone = work.points, work.block, work.everyone[: len(members)]
    read_points(queries, members, points)
    if not begin_answers(found, points[: len(members)], answers):
        return False
    load_queries(block, rows, norm, (0, rows.size // 2, rows.size - 1), points, everyone)
    allowed, groups, _ = found.row_filter
    span = _span(rows, block, allowed)
    blocks = (rows.size - 1) // span + 1
    # In sorted rows each could beat all before it, so heaps take the blocks in scattered order.
    leap = int(0.618 * blocks) + 1 if found.k else 1
    while math.gcd(leap, blocks) > 1:
        leap += 1
    for turn in range(found.share, blocks, found.shares):
        start = turn * leap % blocks * span
        end = min(start + span, rows.size)
        while start < end and not stop[0]:
            count, start = _list_rows(start, end, allowed, block.ids)
            # Where groups are excluded, any copy may be a neighbor.
            if found.k and len(members) >= LANES // 2 and not len(groups):
                count = _drop_spare_copies(rows, block, count, k_with_own_row(found))
            scan_block(rows, norm, block, count, points, everyone, found, stop)
    return finish_answers(found, rows, points, members, answers)
