"""The searchers of dense rows on the CPU: a scan, and a screen that is built over the rows."""

from abc import ABC, abstractmethod
from contextlib import nullcontext

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers, round_up
from vicinal.base.threads import one_blas_thread, run, spans
from vicinal.kernels.rows import Norm, Rows, as_rows, read_rows
from vicinal.kernels.screen.scan import new_block, scan_center, scan_rows
from vicinal.kernels.screen.sketches import (
    ERROR,
    NO_INT8,
    NO_INT16,
    NO_REFINER,
    Sketches,
    int16_sketches,
    new_projection,
    new_refiner,
    new_sketches,
    project,
    sketch,
)
from vicinal.kernels.screen.traverse import (
    EVERYWHERE,
    LocatedQueries,
    ProbeMasks,
    Traversal,
    new_workspace,
    search_batch,
)
from vicinal.kernels.screen.tree import (
    Leaves,
    Tree,
    build_tree,
    fill_leaves,
    fill_parents,
    find_homes,
    new_leaves,
    sketched_sizes,
)
from vicinal.kernels.topk import PADDING, Collector
from vicinal.search.backend import Route
from vicinal.search.exact.axes import GUIDE_WIDTH, choose_axes, find_center, leading_axes

_LONG_ROW = 48  # columns from which projecting and refining can pay
BOX_WIDTH = 24
_TASK_VALUES = 1 << 17  # coordinates that one task handles, so that they stay in cache
_PROJECTED_VALUES = 1 << 18


class Searcher(ABC):
    """Offers each query at least the rows that belong in its answer."""

    route: Route
    task_size: int  # the most queries in one call of `search`
    least_task = 1  # and the fewest that are worth a call
    lists_by_index = False  # whether a search by radius offers the rows in their order

    @property
    def nbytes(self) -> int:
        """What it holds of the host's memory."""
        return 0

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        """A good order for the queries and, for a searcher with leaves, each one's home leaf."""
        order = np.arange(queries.size)
        return order, order

    @abstractmethod
    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Collector, stop: Array
    ) -> None:
        """Search for the queries `members`, until done or until `stop[0]` is set."""


class Scan(Searcher):
    """Needs no build."""

    route: Route = "scan"
    lists_by_index = True

    def __init__(self, rows: Rows, norm: Norm) -> None:
        self.rows, self.norm, self.center = rows, norm, scan_center(rows)
        self.task_size = max(16, min(4096, (1 << 16) // rows.width))

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        """Deal the queries out to the threads."""
        order = np.concatenate(
            [np.arange(first, queries.size, threads) for first in range(threads)]
        )
        return order, order

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Collector, stop: Array
    ) -> None:
        points, everyone = read_rows(queries, members), np.arange(len(members))
        block = new_block(self.rows, self.center, len(members))
        scan_rows(self.rows, self.norm, block, points, everyone, found, stop)


class OwnValues:
    """The rows as they are. `center` is that of their sketches, and empty if they have none."""

    is_projected = False

    def __init__(self, width: int, center: Floats) -> None:
        self.width, self.center = round_up(width, 8), center

    def guides(self, rows: Rows, threads: int) -> Rows:
        """What leads each row through the tree."""
        return rows

    def locate(self, rows: Rows, ids: Integers, int16s: Sketches) -> tuple[Floats, Floats]:
        """The coordinates of these rows, and how far each may be from its true ones."""
        return read_rows(rows, ids), np.zeros(len(ids) + PADDING)


class Projected:
    """The screen's `width` coordinates, followed by those on the leading axes, which guide."""

    is_projected = True

    def __init__(self, axes: Floats, center: Floats, usual_length: float) -> None:
        self.width, self.center, self._unit = len(axes) + 1, center, 1 / usual_length
        self._leading = new_projection(axes[: GUIDE_WIDTH - 1])
        # One grid serves all coordinates, so spread the variance evenly over them.
        angles = 2 * np.pi / len(axes) * np.outer(np.arange(len(axes)), np.arange(len(axes)))
        hartley = np.cos(angles) + np.sin(angles)
        self._mixed = new_projection(hartley @ axes)

    def guides(self, rows: Rows, threads: int) -> Rows:
        guides = np.empty((rows.size, GUIDE_WIDTH), np.float32)

        def guide(span: slice) -> None:
            int16s = int16_sketches(rows, np.arange(span.start, span.stop), self.center)
            leading = np.empty((len(int16s.codes), GUIDE_WIDTH))
            project(self._leading, int16s, leading, 0)
            guides[span] = np.clip(leading * self._unit, -1e30, 1e30)

        pieces = spans(rows.size, _PROJECTED_VALUES // rows.width)
        run(guide, pieces, threads, 1e-9 * rows.size * rows.width)
        return as_rows(guides)

    def locate(self, rows: Rows, ids: Integers, int16s: Sketches) -> tuple[Floats, Floats]:
        points = np.empty((len(ids), self.width + GUIDE_WIDTH))
        project(self._mixed, int16s, points, 0)
        project(self._leading, int16s, points, self.width)
        return points, np.append(int16s.measures[:, ERROR], np.zeros(PADDING))


def is_sketched(rows: Rows, norm: Norm) -> bool:
    return norm.power == 2 and rows.width >= _LONG_ROW


def leaf_size(rows: Rows, k: int) -> int:
    """Small leaves prune better, but each visit has a cost that large ones spread."""
    return int(np.clip(max(min(5 * rows.size**0.5, 160 * rows.width), 4 * k), 128, 2048))


class Screen(Searcher):
    """Rows in leaves of int8 codes, with a full-length sketch if they are long.

    `queries` and `k` describe the work expected, and affect only the speed. Long rows are projected
    if that work would repay it, or if they must be `projected`.
    """

    share = 1.0
    """About how much of the rows in its range a query will meet."""

    def __init__(
        self,
        rows: Rows,
        norm: Norm,
        threads: int,
        queries: int,
        k: int,
        *,
        sketched: bool = True,
        projected: bool = False,
    ) -> None:
        self.rows, self.norm, self._scan_center = rows, norm, scan_center(rows)
        self.coordinates: OwnValues | Projected = OwnValues(rows.width, np.empty(0))
        self.sketches = NO_INT8
        if sketched and is_sketched(rows, norm):
            center, usual = find_center(rows)
            self.coordinates = OwnValues(rows.width, center)
            with one_blas_thread() if queries or projected else nullcontext():
                axes = choose_axes(rows, center, usual, queries, k, self.share) if queries else None
                if projected:
                    axes, usual = leading_axes(rows, center, usual)
                if axes is not None:
                    self.coordinates = Projected(axes, center, usual)
            self.sketches = new_sketches(rows.size, rows.width, np.int8)
        self.route = "projected" if self.coordinates.is_projected else "screen"
        self.group = 128 if rows.width <= 4 else 256  # queries that travel together
        self.task_size = 256 * max(1, 32 // rows.width)
        self.tree = self._partition(k, threads)
        self.leaves = self._empty_leaves()
        self._fill_leaves(threads)

    @property
    def nbytes(self) -> int:
        parts = (*self.sketches, *self.tree, *self.leaves)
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
        if coordinates.is_projected:
            columns = np.arange(width, width + GUIDE_WIDTH)
            int16s = int16_sketches(self.rows, sample, coordinates.center)
        else:
            columns, int16s = self._box_columns(), NO_INT16
        points, _ = coordinates.locate(self.rows, sample, int16s)
        origin = np.sort(points, axis=0)[len(sample) // 2, :width]
        return new_leaves(
            tree, origin, width if coordinates.is_projected else self.rows.width, columns
        )

    def _fill_leaves(self, threads: int) -> None:
        tree, rows, coordinates = self.tree, self.rows, self.coordinates
        sizes = sketched_sizes(tree)

        def fill(nodes: Integers) -> None:
            counts = sizes[nodes]
            ends = np.cumsum(counts)
            positions = np.arange(ends[-1]) + np.repeat(tree.starts[nodes] - ends + counts, counts)
            ids, int16s = tree.order[positions], NO_INT16
            if coordinates.is_projected:
                int16s = new_sketches(len(ids), rows.width, np.int16)
            if len(self.sketches.codes):
                sketch(rows, ids, coordinates.center, int16s, self.sketches, positions)
            points, errors = coordinates.locate(rows, ids, int16s)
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
        found: Collector,
        stop: Array,
        probed: ProbeMasks = EVERYWHERE,
    ) -> None:
        int16s, refiner = NO_INT16, NO_REFINER
        if len(self.sketches.codes):
            int16s = int16_sketches(queries, members, self.coordinates.center)
            refiner = new_refiner(self.sketches, int16s, found.k)
        located, errors = self.coordinates.locate(queries, members, int16s)
        points = read_rows(queries, members) if self.coordinates.is_projected else located
        batch = LocatedQueries(points, located, errors, homes, probed)
        block = new_block(self.rows, self._scan_center, len(members))
        work = new_workspace(block, self.tree, self.leaves, refiner, min(self.group, len(members)))
        search = Traversal(
            self.rows, self.norm, self.tree, self.leaves, batch, refiner, found, work
        )
        search_batch(search, self.group, stop)
