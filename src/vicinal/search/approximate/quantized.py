"""Quantized Euclidean scans of the nearest cells: for a batch, and for the rows' own graph.

The exact screen allows for the worst that rounding to int8 can do. These scans allow for about
three standard deviations of it, so they can miss a row within a cell that they search.
"""

from collections.abc import Iterator
from threading import Event

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.progress import task
from vicinal.base.threads import gather, run, spans
from vicinal.kernels.quantized import (
    QuantizedScan,
    Visits,
    list_visitors,
    mark_guaranteed,
    new_scan_buffers,
    visit_leaves,
)
from vicinal.kernels.row_filter import RowFilter
from vicinal.kernels.rows import Rows
from vicinal.kernels.topk import Collector, new_heaps, with_own_scratch, write_heaps
from vicinal.search.approximate.ivf import IvfIndex, Probing, mark_cells

MOST_MUTUAL_K = 128  # past this, looking for a row among those taken costs more than it saves
_CELLS_IN_A_BLOCK, _MOST_BLOCKS = 16, 64
_POLL_SECONDS = 0.1


class QuantizedSearcher(Probing):
    """As `IvfSearcher`, but faster, and able to miss the rows that `guaranteed_ranks` rules out."""

    task_size = 1024

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Collector, stop: Array
    ) -> None:
        cells = self.cells
        scan = _new_scan(cells, queries, members, found, False)
        for visits in _visits(cells, self.marks[members], cells.cell_of_node[homes], 0):
            visit_leaves(scan, cells.leaf_nodes, visits, stop)


def mutual_graph(cells: IvfIndex, probes: int, k: int) -> tuple[Floats, Integers]:
    """The keys and ids of each row's nearest others. A pair is seen if either probes the other.

    The cells form blocks, and a task has two blocks to itself. Each block's tasks run in a fixed
    order, so no thread can change the answer.
    """
    rows, order = cells.rows, cells.tree.order
    found, edges = new_heaps(rows.size, k, RowFilter(excluded=order)), np.cumsum([0, *cells.sizes])
    blocks = spans(len(cells.sizes), max(_CELLS_IN_A_BLOCK, -(-len(cells.sizes) // _MOST_BLOCKS)))
    leaf_cells = cells.cell_of_node[cells.leaf_nodes]
    nodes = np.split(cells.leaf_nodes, np.searchsorted(leaf_cells, [b.start for b in blocks[1:]]))
    pairs = list(_block_pairs(len(blocks)))
    finished, away = [Event() for _ in pairs], {}
    latest: dict[int, Event] = {}
    awaited = []
    for pair, event in zip(pairs, finished, strict=True):
        awaited.append([latest[block] for block in pair if block in latest])
        latest |= dict.fromkeys(pair, event)

    def search_blocks(pair: tuple[int, int], stop: Array) -> None:
        one, other = pair
        if one == other:
            first = edges[blocks[one].start]
            members = order[first : edges[blocks[one].stop]]
            marks = mark_cells(cells, rows, members, probes, k + 1, 1)[0]
            home, away[one] = _visits(cells, marks, cells.cell_of_row[members], first)
            visit_leaves(_new_scan(cells, rows, order, found, False), nodes[one], home, stop)
        scan = _new_scan(cells, rows, order, found, True)
        for guest, host in sorted({(one, other), (other, one)}):
            visit_leaves(scan, nodes[host], away[guest], stop)

    def work(span: slice, stop: Array) -> None:
        try:
            for event in awaited[span.start]:
                while not event.wait(_POLL_SECONDS):
                    if stop[0]:  # The awaited task may have been canceled before it began.
                        return
            search_blocks(pairs[span.start], stop)
        finally:
            finished[span.start].set()

    with task("Searching", len(pairs)) as advance:
        gather(work, spans(len(pairs), 1), cells.threads, 1e-5 * rows.size, advance)

    keys, ids = np.empty((rows.size, k)), np.empty((rows.size, k), np.int64)

    def write(span: slice) -> None:
        part = found._replace(keys=found.keys[span], ids=found.ids[span], counts=found.counts[span])
        write_heaps(with_own_scratch(part), order[span], keys, ids)

    run(write, spans(rows.size, 1 << 14), cells.threads, 1e-8 * keys.size)
    return keys, ids


def _block_pairs(blocks: int) -> Iterator[tuple[int, int]]:
    """Each pair once, every block with itself first, in rounds that use no block twice."""
    for apart in range(1 << (blocks - 1).bit_length()):
        yield from ((one, one ^ apart) for one in range(blocks) if one <= one ^ apart < blocks)


def _new_scan(
    cells: IvfIndex, queries: Rows, members: Integers, found: Collector, mutual: bool
) -> QuantizedScan:
    tree, leaves = cells.tree, cells.leaves
    work, found = new_scan_buffers(tree, queries.width), with_own_scratch(found)
    return QuantizedScan(
        cells.rows, tree, leaves, cells.cell_of_node, queries, members, found, mutual, work
    )


def _visits(cells: IvfIndex, marks: Array, homes: Integers, first: int) -> tuple[Visits, Visits]:
    """The visits to home cells, which must be in order, and to the other marked cells."""
    count, numbers = len(cells.sizes), np.arange(len(homes))
    home = Visits(np.searchsorted(homes, np.arange(count + 1)), first + numbers)
    marks[numbers, homes >> 3] &= ~(1 << (homes & 7)).astype(np.uint8)
    starts = np.zeros(8 * marks.shape[1] + 1, np.int64)
    away = Visits(starts, np.empty(int(np.bitwise_count(marks).sum()), np.int64))
    list_visitors(marks, first, away)
    return home, away


def guaranteed_ranks(
    cells: IvfIndex, queries: Rows, neighbors: Integers, own: Integers | None
) -> Integers:
    """For each true neighbor, a number of cells past which it is found, whatever else is.

    `own` holds the queries' own row numbers if the search is `mutual_graph`.
    """
    rows, uniform, never = cells.rows, cells.tree.uniform, len(cells.sizes)
    neighbors, work = np.ascontiguousarray(neighbors), new_scan_buffers(cells.tree, rows.width)

    def passes(nodes: Integers, returned: bool) -> Array:
        sure = np.empty(neighbors.shape, bool)
        mark_guaranteed(
            rows, cells.norm, cells.leaves, queries, neighbors, nodes, returned, work, sure
        )
        return sure

    theirs = cells.nodes_of(neighbors)
    ranks = cells.ranks(queries, np.arange(queries.size), cells.cell_of_row[neighbors])
    ranks[~(passes(theirs, False) | uniform[theirs])] = never
    if own is None:
        return ranks
    homes = np.repeat(cells.nodes_of(own)[:, None], neighbors.shape[1], axis=1)
    home_cells = cells.cell_of_node[homes]
    returns = cells.ranks(rows, neighbors.ravel(), home_cells.reshape(-1, 1)).reshape(ranks.shape)
    visits = passes(homes, True) & ~uniform[homes] & (home_cells != cells.cell_of_row[neighbors])
    if len(rows.factors):
        visits &= rows.factors[neighbors] != 0
    return np.minimum(ranks, np.where(visits, returns, never))
