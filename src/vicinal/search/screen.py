"""Builds the screen over some rows, and sends queries through it."""

import numpy as np

from vicinal.base.arrays import Array, Integers, integers
from vicinal.base.threads import run, spans
from vicinal.search.axes import GUIDE_WIDTH
from vicinal.search.collect import Found
from vicinal.search.coordinates import OwnValues, Projected, choose_coordinates
from vicinal.search.keys import Norm
from vicinal.search.leaves import Leaves, fill_leaves, fill_parents, new_leaves, sketched_sizes
from vicinal.search.partition import Tree, build_tree, find_homes
from vicinal.search.refine import NO_REFINER, new_refiner
from vicinal.search.rows import Rows, read_rows
from vicinal.search.scan import new_block, scan_center
from vicinal.search.sketches import NO_BYTES, NO_WORDS, new_sketches, sketch, sketch_words
from vicinal.search.traverse import EVERYWHERE, Batch, Passes, Search, new_workspace, search_batch

_LONG_ROW = 48  # columns from which projecting and refining can pay
BOX_WIDTH = 24
_TASK_VALUES = 1 << 17  # coordinates that one task handles, so that they stay in cache


def is_sketched(rows: Rows, norm: Norm) -> bool:
    return norm.power == 2 and rows.width >= _LONG_ROW


def leaf_size(rows: Rows, k: int) -> int:
    """Small leaves prune better, but each visit has a cost that large ones spread."""
    return int(np.clip(max(min(5 * rows.size**0.5, 160 * rows.width), 4 * k), 128, 2048))


class Screen:
    """Rows in leaves of byte codes, with a full-length sketch if they are long.

    `queries` and `k` describe the work expected. They affect only the speed. If it is `plain`, it
    has neither sketches nor a projection.
    """

    share = 1.0
    """About how much of the rows in its reach a query will meet."""

    def __init__(
        self, rows: Rows, norm: Norm, threads: int, queries: int, k: int, plain: bool = False
    ) -> None:
        self.rows, self.norm, self._scan_center = rows, norm, scan_center(rows)
        self.coordinates: OwnValues | Projected = OwnValues(rows.width, np.empty(0))
        self.octets = NO_BYTES
        if is_sketched(rows, norm) and not plain:
            self.coordinates = choose_coordinates(rows, queries, k, self.share)
            self.octets = new_sketches(rows.size, rows.width, np.int8)
        self.group = 128 if rows.width <= 4 else 256  # queries that travel together
        self.task_size = 256 * max(1, 32 // rows.width)
        self.tree = self._partition(k, threads)
        self.leaves = self._empty_leaves()
        self._fill_leaves(threads)

    @property
    def nbytes(self) -> int:
        parts = (*self.octets, *self.tree, *self.leaves)
        return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))

    def _partition(self, k: int, threads: int) -> Tree:
        guides = self.coordinates.guides(self.rows, threads)
        return build_tree(self.rows, guides, leaf_size(self.rows, k), threads)

    def _box_columns(self) -> Integers:
        """The columns on which the most rows were split."""
        tree, split = self.tree, np.isfinite(self.tree.pivots)
        loads = np.bincount(tree.columns, (tree.stops - tree.starts) * split, self.rows.width)
        return np.sort(np.argsort(-loads, kind="stable")[:BOX_WIDTH])

    def _empty_leaves(self) -> Leaves:
        tree, coordinates, width = self.tree, self.coordinates, self.coordinates.width
        sample = tree.order[:: -(-self.rows.size // 31)].copy()
        if coordinates.needs_words:
            columns = np.arange(width, width + GUIDE_WIDTH)
            words = sketch_words(self.rows, sample, coordinates.center)
        else:
            columns, words = self._box_columns(), NO_WORDS
        points, _ = coordinates.locate(self.rows, sample, words)
        origin = np.sort(points, axis=0)[len(sample) // 2, :width]
        return new_leaves(
            tree, origin, width if coordinates.needs_words else self.rows.width, columns
        )

    def _fill_leaves(self, threads: int) -> None:
        tree, rows, coordinates = self.tree, self.rows, self.coordinates
        sizes = sketched_sizes(tree)

        def fill(nodes: Integers) -> None:
            counts = sizes[nodes]
            ends = np.cumsum(counts)
            positions = np.arange(ends[-1]) + np.repeat(tree.starts[nodes] - ends + counts, counts)
            ids, words = tree.order[positions], NO_WORDS
            if coordinates.needs_words:
                words = new_sketches(len(ids), rows.width, np.int16)
            if len(self.octets.codes):
                sketch(rows, ids, coordinates.center, words, self.octets, positions)
            points, errors = coordinates.locate(rows, ids, words)
            fill_leaves(self.leaves, nodes, sizes, points, errors, self.norm.power <= 1)

        nodes = np.flatnonzero(sizes)
        tasks = np.cumsum(sizes[nodes]) * max(8, rows.width) // _TASK_VALUES
        pieces = np.split(nodes, np.flatnonzero(np.diff(tasks)) + 1)
        run(fill, pieces, threads, 2e-9 * rows.size * coordinates.width)
        fill_parents(tree.children, self.leaves.lows, self.leaves.highs)

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        """An order that puts nearby queries together, and in that order each one's own leaf."""
        guides, homes = self.coordinates.guides(queries, threads), integers(queries.size)

        def house(span: slice) -> None:
            find_homes(self.tree, guides, span.start, homes[span])

        run(house, spans(queries.size, 8192), threads, 5e-8 * queries.size)
        order = np.argsort(self.tree.starts[homes])
        return order, homes[order]

    def search(
        self,
        queries: Rows,
        members: Integers,
        homes: Integers,
        found: Found,
        stop: Array,
        passes: Passes = EVERYWHERE,
    ) -> None:
        words, refiner = NO_WORDS, NO_REFINER
        if len(self.octets.codes):
            words = sketch_words(queries, members, self.coordinates.center)
            refiner = new_refiner(self.octets, words, found.k)
        located, errors = self.coordinates.locate(queries, members, words)
        points = read_rows(queries, members) if self.coordinates.needs_words else located
        batch = Batch(points, located, errors, homes, passes)
        block = new_block(self.rows, self._scan_center, len(members))
        work = new_workspace(block, self.tree, self.leaves, refiner, min(self.group, len(members)))
        search = Search(self.rows, self.norm, self.tree, self.leaves, batch, refiner, found, work)
        search_batch(search, self.group, stop)
