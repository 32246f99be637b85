"""The direct scan: every pair meets the defining function. It needs no build."""

from typing import NamedTuple

import numpy as np

from vicinal.search.arrays import Array, Floats, Integers, aligned, round_up
from vicinal.search.collect import Found, Pairs, new_pairs, offer, verify
from vicinal.search.compiler import inline, kernel, subroutine
from vicinal.search.keys import ZERO_ROW_KEY, Norm, four_keys
from vicinal.search.rows import Rows, factor_of, read_row, read_rows
from vicinal.search.vectors import bits, load, lowest_bit, splat, store

_BLOCK_VALUES = 1 << 11


class Block(NamedTuple):
    """Room for rows that stay in the nearest cache while each query passes over them."""

    values: Floats
    tails: Floats  # their last width % 8 columns, each as a row
    pairs: Pairs


def new_block(rows: Rows) -> Block:
    stride = round_up(rows.width, 8)
    size = round_up(min(rows.size, 1 + _BLOCK_VALUES // stride), 4)
    values = aligned((size, stride), np.float64)
    values[:] = 0
    return Block(values, np.zeros((7, size)), new_pairs(size))


@inline
def _offer_by_fours(
    rows: Rows, norm: Norm, block: Block, count: int, points: Floats, query: int, found: Found
) -> None:
    ids, keys, limit = block.pairs.ids, block.pairs.keys, found.limits[query]
    for first in range(0, count, 4):
        if norm.power == 2:
            four = four_keys(block.values, block.tails, first, points, query, rows.width, True)
        else:
            four = four_keys(block.values, block.tails, first, points, query, rows.width, False)
        near = bits(four <= limit)
        if not near:
            continue
        # A tie enters only by a lower index.
        near &= bits(load(ids, first, 4) <= found.last_ids[query]) | ~bits(splat(limit, 4) <= four)
        store(keys, 0, four)
        while near and first + lowest_bit(near) < count:
            row = ids[first + lowest_bit(near)]
            key = keys[lowest_bit(near)] if factor_of(rows, row) else ZERO_ROW_KEY
            offer(found, norm, query, key, row)
            near &= near - 1
        limit = found.limits[query]


@subroutine
def scan_block(
    rows: Rows,
    norm: Norm,
    block: Block,
    count: int,
    points: Floats,
    queries: Integers,
    found: Found,
) -> None:
    """Offer the rows block.pairs.ids[:count] to each of the queries."""
    if norm.power != 1 and norm.power != 2:
        for query in queries:
            for i in range(count):
                block.pairs.owners[i] = query
            verify(rows, norm, points, block.pairs, count, found)
        return
    whole = rows.width & -8
    for i in range(count):
        read_row(rows, block.pairs.ids[i], block.values, i * block.values.shape[1])
        for j in range(rows.width - whole):
            block.tails[j, i] = block.values[i, whole + j]
    for query in queries:
        _offer_by_fours(rows, norm, block, count, points, query, found)


@kernel
def _scan(
    rows: Rows,
    norm: Norm,
    block: Block,
    points: Floats,
    queries: Integers,
    found: Found,
    stop: Array,
) -> None:
    for start in range(0, rows.size, len(block.values)):
        count = min(len(block.values), rows.size - start)
        for i in range(count):
            block.pairs.ids[i] = start + i
        scan_block(rows, norm, block, count, points, queries, found)
        if stop[0]:
            return


class Scan:
    def __init__(self, rows: Rows, norm: Norm) -> None:
        self.rows, self.norm = rows, norm
        self.task_size = max(16, min(4096, (1 << 16) // rows.width))

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        """An order for the queries, and a note on each for `search`. A scan needs neither."""
        order = np.arange(queries.size)
        return order, order

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Found, stop: Array
    ) -> None:
        points, everyone = read_rows(queries, members), np.arange(len(members))
        _scan(self.rows, self.norm, new_block(self.rows), points, everyone, found, stop)
