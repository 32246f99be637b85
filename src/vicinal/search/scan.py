"""The direct scan: every pair meets the defining function. It needs no build."""

import numpy as np

from vicinal.search.arrays import Array, Floats, Integers
from vicinal.search.collect import Found, Pairs, new_pairs, verify
from vicinal.search.compiler import kernel
from vicinal.search.keys import Norm
from vicinal.search.rows import Rows, read_rows

_BLOCK_BYTES = 1 << 16  # rows that stay in cache while each query passes over them


@kernel
def _scan(rows: Rows, norm: Norm, points: Floats, pairs: Pairs, found: Found, stop: Array) -> None:
    for start in range(0, rows.size, len(pairs.ids)):
        count = min(len(pairs.ids), rows.size - start)
        for i in range(count):
            pairs.ids[i] = start + i
        for query in range(len(points)):
            for i in range(count):
                pairs.owners[i] = query
            verify(rows, norm, points, pairs, count, found)
        if stop[0]:
            return


class Scan:
    def __init__(self, rows: Rows, norm: Norm) -> None:
        self.rows, self.norm = rows, norm
        self.task_size = 64

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        """An order for the queries, and a note on each for `search`. A scan needs neither."""
        order = np.arange(queries.size)
        return order, order

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Found, stop: Array
    ) -> None:
        block = min(512, 8 + _BLOCK_BYTES // (self.rows.width * self.rows.itemsize))
        _scan(self.rows, self.norm, read_rows(queries, members), new_pairs(block), found, stop)
