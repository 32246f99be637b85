"""Builds the screen over some rows, and sends queries through it."""

import numpy as np

from vicinal.search.arrays import Array, Floats, Integers, integers, round_up
from vicinal.search.axes import GUIDE_WIDTH, choose_axes, find_center
from vicinal.search.collect import PADDING, Found
from vicinal.search.keys import Norm
from vicinal.search.leaves import fill_leaves, fill_parents, new_leaves, sketched_sizes
from vicinal.search.partition import Tree, build_tree, find_homes
from vicinal.search.projection import Projection, new_projection, project
from vicinal.search.refine import NO_REFINER, new_refiner
from vicinal.search.rows import Rows, as_rows, read_rows
from vicinal.search.sketches import ERROR, NO_BYTES, NO_WORDS, Sketches, new_sketches, sketch
from vicinal.search.threads import run, spans
from vicinal.search.traverse import Batch, Search, new_workspace, search_batch

LONG_ROW = 48  # columns from which projecting and refining can pay
_BOX_WIDTH = 24
_LEAF, _GROUP = 768, 128
_TASK_VALUES = 1 << 17  # coordinates that one task handles, so that they stay in cache


def may_project(rows: Rows, norm: Norm) -> bool:
    return norm.power == 2 and rows.width >= LONG_ROW


def _busiest_columns(tree: Tree, width: int) -> Integers:
    """The columns on which the most rows were split."""
    split = np.isfinite(tree.pivots)
    loads = np.bincount(tree.columns[split], (tree.stops - tree.starts)[split], minlength=width)
    return np.sort(np.argsort(-loads, kind="stable")[:_BOX_WIDTH])


class Screen:
    """Rows in leaves of byte codes, with a longer sketch if they are long.

    `queries` and `k` describe the work expected, which decides whether to project.
    """

    def __init__(self, rows: Rows, norm: Norm, threads: int, queries: int, k: int) -> None:
        self.rows, self.norm = rows, norm
        self.center, self.octets = np.empty(0), NO_BYTES
        self.projections: tuple[Projection, ...] = ()  # the guide, then the screen's own
        self.width = round_up(rows.width, 8)
        if may_project(rows, norm):
            self.center, usual = find_center(rows)
            self.octets = new_sketches(rows.size, rows.width, np.int8)
            axes = choose_axes(rows, self.center, usual, queries, k) if queries else None
            if axes is not None:
                self.projections = (new_projection(axes[: GUIDE_WIDTH - 1]), new_projection(axes))
                self.width = len(axes) + 1
        leaf_size = _LEAF
        self.group = _GROUP
        self.task_size = self.group * max(1, _TASK_VALUES // (self.group * 8 * rows.width))
        self.tree = build_tree(rows, self._guides(rows, threads), leaf_size, threads)
        self._fill(threads)

    def _words(self, rows: Rows, ids: Integers, positions: Integers | None = None) -> Sketches:
        """The rows' words if a projection needs them. With `positions`, also keep their bytes."""
        wanted = self.projections or positions is None
        words = new_sketches(len(ids), rows.width, np.int16) if wanted else NO_WORDS
        if positions is None:
            sketch(rows, ids, self.center, words, NO_BYTES, ids)
        else:
            sketch(rows, ids, self.center, words, self.octets, positions)
        return words

    def _guides(self, rows: Rows, threads: int) -> Rows:
        """The coordinates that lead a row through the tree."""
        if not self.projections:
            return rows
        guides = np.empty((rows.size, GUIDE_WIDTH))

        def guide(span: slice) -> None:
            words = self._words(rows, np.arange(span.start, span.stop))
            project(self.projections[0], words, guides[span], 0)

        run(
            guide,
            spans(rows.size, 2 * _TASK_VALUES // rows.width),
            threads,
            1e-9 * rows.size * rows.width,
        )
        return as_rows(guides)

    def _projected(self, words: Sketches) -> tuple[Floats, Floats]:
        """The screen's coordinates, followed by the guides, and each row's error."""
        coordinates = np.empty((len(words.codes), self.width + GUIDE_WIDTH))
        project(self.projections[1], words, coordinates, 0)
        project(self.projections[0], words, coordinates, self.width)
        return coordinates, np.append(words.measures[:, ERROR], np.zeros(PADDING))

    def _fill(self, threads: int) -> None:
        tree, rows = self.tree, self.rows
        guides = np.arange(self.width, self.width + GUIDE_WIDTH)
        columns = guides if self.projections else _busiest_columns(tree, rows.width)
        self.leaves = new_leaves(tree, columns, self.width)
        sizes = sketched_sizes(tree)

        def fill(nodes: Integers) -> None:
            counts = sizes[nodes]
            ends = np.cumsum(counts)
            positions = np.arange(ends[-1]) + np.repeat(tree.starts[nodes] - ends + counts, counts)
            ids = tree.order[positions]
            words = self._words(rows, ids, positions) if len(self.center) else NO_WORDS
            if self.projections:
                coordinates, errors = self._projected(words)
            else:
                coordinates, errors = read_rows(rows, ids), np.zeros(len(ids))
            fill_leaves(self.leaves, nodes, sizes, coordinates, errors, self.norm.power <= 1)

        nodes = np.flatnonzero(sizes)
        tasks = np.cumsum(sizes[nodes]) * max(8, rows.width) // _TASK_VALUES
        pieces = np.split(nodes, np.flatnonzero(np.diff(tasks)) + 1)
        run(fill, pieces, threads, 2e-9 * rows.size * self.width)
        fill_parents(tree.children, self.leaves.lows, self.leaves.highs)

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        """An order that puts nearby queries together, and in that order each one's own leaf."""
        guides, homes = self._guides(queries, threads), integers(queries.size)

        def house(span: slice) -> None:
            find_homes(self.tree, guides, span.start, homes[span])

        run(house, spans(queries.size, 8192), threads, 5e-8 * queries.size)
        order = np.argsort(self.tree.starts[homes])
        return order, homes[order]

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Found, stop: Array
    ) -> None:
        points = coordinates = read_rows(queries, members)
        errors, refiner = np.zeros(len(members) + PADDING), NO_REFINER
        if len(self.center):
            words = self._words(queries, members)
            refiner = new_refiner(
                self.octets, words, 0 if len(found.owners) else found.keys.shape[1]
            )
            if self.projections:
                coordinates, errors = self._projected(words)
        batch = Batch(points, coordinates, errors, homes)
        work = new_workspace(self.tree, self.leaves, refiner, self.group)
        search = Search(self.rows, self.norm, self.tree, self.leaves, batch, refiner, found, work)
        search_batch(search, self.group, stop)
