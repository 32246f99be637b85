"""Quick Euclidean searches of the nearest cells: for a batch, and for the rows' own graph."""

from collections.abc import Iterator
from threading import Event

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.progress import task
from vicinal.base.threads import gather, run, spans
from vicinal.kernels.compiler import kernel
from vicinal.kernels.simd import lowest_bit, without_lowest_bit
from vicinal.search.approximate.cells import Cells
from vicinal.search.approximate.probing import Probing, mark_cells
from vicinal.search.approximate.skim import Skim, Visits, new_workspace, visit_leaves
from vicinal.search.collect import Found, new_heaps, with_own_scratch, write_heaps
from vicinal.search.rows import Rows

MOST_MUTUAL_K = 128  # past this, looking for a row among those taken costs more than it saves
_CELLS_IN_A_BLOCK, _MOST_BLOCKS = 16, 64
_SECONDS_BETWEEN_LOOKS = 0.1


class Skimming(Probing):
    """As `Probing`, but faster, and able to miss the rows that `sure_ranks` rules out."""

    task_size = 1024

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Found, stop: Array
    ) -> None:
        cells = self.cells
        skim = _new_skim(cells, queries, members, found, False)
        for visits in _visits(cells, self.marks[members], cells.cell_of_node[homes], 0):
            visit_leaves(skim, cells.leaf_nodes, visits, stop)


def mutual_graph(cells: Cells, probes: int, keys: Floats, ids: Integers) -> None:
    """Write each row's nearest others. A pair meets if either row searches the other's cell.

    The cells form blocks, and a task has two blocks to itself. Each block's tasks run in a fixed
    order, so no thread can change the answer.
    """
    rows, order, k = cells.rows, cells.tree.order, ids.shape[1] + 1
    found, edges = new_heaps(rows.size, k), np.cumsum([0, *cells.sizes])
    blocks = spans(len(cells.sizes), max(_CELLS_IN_A_BLOCK, -(-len(cells.sizes) // _MOST_BLOCKS)))
    leaf_cells = cells.cell_of_node[cells.leaf_nodes]
    nodes = np.split(cells.leaf_nodes, np.searchsorted(leaf_cells, [b.start for b in blocks[1:]]))
    pairs = list(_meetings(len(blocks)))
    finished, away = [Event() for _ in pairs], {}
    latest: dict[int, Event] = {}
    awaited = []
    for pair, event in zip(pairs, finished, strict=True):
        awaited.append([latest[block] for block in pair if block in latest])
        latest |= dict.fromkeys(pair, event)

    def meet(pair: tuple[int, int], stop: Array) -> None:
        one, other = pair
        if one == other:
            first = edges[blocks[one].start]
            members = order[first : edges[blocks[one].stop]]
            marks = mark_cells(cells, rows, members, probes, k, 1)[0]
            home, away[one] = _visits(cells, marks, cells.cell_of_row[members], first)
            visit_leaves(_new_skim(cells, rows, order, found, False), nodes[one], home, stop)
        skim = _new_skim(cells, rows, order, found, True)
        for guest, host in sorted({(one, other), (other, one)}):
            visit_leaves(skim, nodes[host], away[guest], stop)

    def work(span: slice, stop: Array) -> None:
        try:
            for event in awaited[span.start]:
                while not event.wait(_SECONDS_BETWEEN_LOOKS):
                    if stop[0]:  # The awaited task may have been canceled before it began.
                        return
            meet(pairs[span.start], stop)
        finally:
            finished[span.start].set()

    with task("Searching", len(pairs)) as advance:
        gather(work, spans(len(pairs), 1), cells.threads, 1e-5 * rows.size, advance)

    def write(span: slice) -> None:
        part = found._replace(keys=found.keys[span], ids=found.ids[span], counts=found.counts[span])
        write_heaps(with_own_scratch(part), order[span], 0, keys, ids)

    run(write, spans(rows.size, 1 << 14), cells.threads, 1e-8 * keys.size)


def _meetings(blocks: int) -> Iterator[tuple[int, int]]:
    """Each pair once, every block with itself first, in rounds that use no block twice."""
    for apart in range(1 << (blocks - 1).bit_length()):
        yield from ((one, one ^ apart) for one in range(blocks) if one <= one ^ apart < blocks)


def _new_skim(cells: Cells, queries: Rows, members: Integers, found: Found, mutual: bool) -> Skim:
    tree, leaves = cells.tree, cells.leaves
    work, found = new_workspace(tree, queries.width), with_own_scratch(found)
    return Skim(cells.rows, tree, leaves, cells.cell_of_node, queries, members, found, mutual, work)


def _visits(cells: Cells, marks: Array, homes: Integers, first: int) -> tuple[Visits, Visits]:
    """The visits to home cells, which must be in order, and to the other marked cells."""
    count, numbers = len(cells.sizes), np.arange(len(homes))
    home = Visits(np.searchsorted(homes, np.arange(count + 1)), first + numbers)
    marks[numbers, homes >> 3] &= ~(1 << (homes & 7)).astype(np.uint8)
    starts = np.zeros(8 * marks.shape[1] + 1, np.int64)
    away = Visits(starts, np.empty(int(np.bitwise_count(marks).sum()), np.int64))
    _list_visitors(marks, first, away)
    return home, away


@kernel
def _list_visitors(marks: Array, first: int, visits: Visits) -> None:
    for filling in range(2):
        for query in range(len(marks) - 1, -1, -1):
            for byte in range(marks.shape[1]):
                mask = np.int64(marks[query, byte])
                while mask:
                    cell = 8 * byte + lowest_bit(mask)
                    visits.starts[cell] += -1 if filling else 1
                    if filling:
                        visits.visitors[visits.starts[cell]] = first + query
                    mask = without_lowest_bit(mask)
        for cell in range(0 if filling else len(visits.starts) - 1):
            visits.starts[cell + 1] += visits.starts[cell]
