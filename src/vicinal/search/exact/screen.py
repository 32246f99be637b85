"""The searcher that is built over the rows: a tree whose leaves hold int8 codes."""

from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import numpy as np

from vicinal.base.arrays import Floats, Integers, column_medians, integers
from vicinal.base.memory import trim_heap
from vicinal.base.threads import in_threads, one_blas_thread, run, spans
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.kernels.rows import Norm, Rows, as_rows, norm_for, read_rows, some_rows
from vicinal.kernels.screen.sketches import (
    NO_INT8,
    NO_INT16,
    Coordinates,
    Sketches,
    int16_sketches,
    locate,
    new_projection,
    new_row_sketches,
    new_sketches,
    project,
    projected_width,
    sketch_rows,
)
from vicinal.kernels.screen.traverse import EVERYWHERE, Built, new_workspace, search_batch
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
from vicinal.kernels.topk import NO_ANSWERS, new_heaps
from vicinal.search.exact.axes import GUIDE_WIDTH, choose_axes, find_center, leading_axes
from vicinal.search.exact.costs import is_sketched, leaf_size, screen_seconds, worst_seconds
from vicinal.search.exact.searcher import NEVER_STOP, UNSORTED, HostSearcher, bytes_in, pilot_rows

BOX_WIDTH = 24
_TASK_VALUES = 1 << 17  # coordinates that one task handles, so that they stay in cache
_PROJECTED_VALUES = 1 << 18
_PILOT_QUERIES = 16
_BYTES_WORTH_A_TRIM = 1 << 24


def _projecting_on(axes: Floats, center: Floats, usual_length: float) -> Coordinates:
    # One grid serves all coordinates, so spread the variance evenly over them.
    angles = 2 * np.pi / len(axes) * np.outer(np.arange(len(axes)), np.arange(len(axes)))
    mixed = new_projection((np.cos(angles) + np.sin(angles)) @ axes)
    return Coordinates(center, mixed, new_projection(axes[: GUIDE_WIDTH - 1]), 1 / usual_length)


class Screen(HostSearcher):
    """Rows in leaves of int8 codes, with a full-length sketch if they are long.

    `queries` and `k` describe the work expected, and affect only the speed. Long rows are projected
    if that work would repay it, or if they must be `projected`.
    """

    least_task = 8
    share = 1.0  # about how much of the rows in its range a query will meet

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
        self.rows, self.norm = rows, norm
        self.coordinates, self.sketches = Coordinates(), NO_INT8
        if sketched and is_sketched(rows, norm):
            center, usual = find_center(rows)
            self.coordinates = Coordinates(center)
            with one_blas_thread() if queries or projected else nullcontext():
                work = queries, k, self.share, threads
                axes = choose_axes(rows, center, usual, *work) if queries else None
                if projected:
                    axes, usual = leading_axes(rows, center, usual)
                if axes is not None:
                    self.coordinates = _projecting_on(axes, center, usual)
            self.sketches = new_row_sketches(rows)
        self.tree = self._partition(k, threads)
        self.leaves = self.empty_leaves()
        self._fill_leaves(threads)
        self._adopt(Built(rows, norm, self.tree, self.leaves, self.coordinates, self.sketches), {})
        if rows.data.nbytes > _BYTES_WORTH_A_TRIM:
            trim_heap()

    @classmethod
    def of(cls, built: Built, usual_work: dict[int, list[float]]) -> Self:
        """Make a screen from its stored parts, and from what `usual_work` gave for some k."""
        (screen := cls.__new__(cls))._adopt(built, usual_work)
        return screen

    def _adopt(self, built: Built, usual_work: dict[int, list[float]]) -> None:
        self.built, self._usual_work, self.layout = built, usual_work, object()
        self.rows, self.norm, self.tree, self.leaves, self.coordinates, self.sketches = built
        self.route = "projected" if self.is_projected else "screen"
        self.group = 128 if self.rows.width <= 4 else 256  # queries that travel together
        self.task_size = 256 * max(1, 32 // self.rows.width)
        self.nbytes = bytes_in((self.sketches, self.tree, self.leaves))

    @property
    def is_projected(self) -> bool:
        return projected_width(self.coordinates) > 0

    def seconds(self, queries: int, k: int) -> float:
        width = self.coordinates.mixed.width or self.rows.width
        return screen_seconds(self.rows, self.norm, queries, k, width, self.usual_work(k))

    def usual_work(self, k: int) -> list[float]:
        """Measure the work that is `done` for each query, with a few of the rows as queries."""
        if k not in self._usual_work:
            ids = pilot_rows(_PILOT_QUERIES, self.rows.size)
            sample, work = some_rows(self.rows, ids), self.new_work(len(ids), k)
            order, homes = self.arrange(sample, 1)
            found = new_heaps(len(ids), k, RowFilter(excluded=ids[order]))
            stop, seconds = np.zeros(1, bool), worst_seconds(self.rows, self.norm, len(ids))
            pilot = partial(self.run, work, sample, order, homes, found, NO_ANSWERS)
            list(in_threads(pilot, [stop], 1, seconds, stop))  # so that Ctrl-C can stop it
            self._usual_work[k] = (work.done / len(ids)).tolist()
        return self._usual_work[k]

    def locate(
        self, rows: Rows, ids: Integers, int16s: Sketches | None = None
    ) -> tuple[Floats, Floats]:
        """The coordinates of these rows, and how far each may be from its true ones."""
        errors = np.zeros(len(ids))
        if not self.is_projected:
            return read_rows(rows, ids), errors
        points = np.empty((len(ids), projected_width(self.coordinates)))
        int16s = int16s or int16_sketches(rows, ids, self.coordinates.center)
        locate(self.coordinates, int16s, points, errors)
        return points, errors

    def _guides(self, rows: Rows, threads: int) -> Rows:
        """Give the coordinates by which each row is led through the tree."""
        if not self.is_projected:
            return rows
        guides = np.empty((rows.size, GUIDE_WIDTH), np.float32)
        center, _, axes, unit = self.coordinates

        def guide(span: slice) -> None:
            int16s = int16_sketches(rows, np.arange(span.start, span.stop), center)
            leading = np.empty((len(int16s.codes), GUIDE_WIDTH))
            project(axes, int16s, leading, 0)
            guides[span] = np.clip(leading * unit, -1e30, 1e30)

        pieces = spans(rows.size, _PROJECTED_VALUES // rows.width)
        run(guide, pieces, threads, 1e-9 * rows.size * rows.width)
        return as_rows(guides)

    def _partition(self, k: int, threads: int) -> Tree:
        guides = self._guides(self.rows, threads)
        return build_tree(self.rows, guides, leaf_size(self.rows, k), threads)

    def _box_columns(self) -> Integers:
        """The columns on which the most rows were split."""
        tree, split = self.tree, np.isfinite(self.tree.pivots)
        loads = np.bincount(tree.columns, (tree.stops - tree.starts) * split, self.rows.width)
        return np.sort(np.argsort(-loads, kind="stable")[:BOX_WIDTH])

    def empty_leaves(self) -> Leaves:
        points, _ = self.locate(self.rows, self.tree.order[:: -(-self.rows.size // 31)].copy())
        origin = column_medians(points)
        if width := self.coordinates.mixed.width:
            return new_leaves(self.tree, origin[:width], width, np.arange(width, len(origin)))
        return new_leaves(self.tree, origin, self.rows.width, self._box_columns())

    def _fill_leaves(self, threads: int) -> None:
        tree, rows, center = self.tree, self.rows, self.coordinates.center
        sizes = sketched_sizes(tree)

        def fill(nodes: Integers) -> None:
            counts = sizes[nodes]
            ends = np.cumsum(counts)
            positions = np.arange(ends[-1]) + np.repeat(tree.starts[nodes] - ends + counts, counts)
            ids, int16s = tree.order[positions], NO_INT16
            if self.is_projected:
                int16s = new_sketches(len(ids), rows.width, np.int16)
            if self.is_projected or len(self.sketches.codes):
                point, places = np.empty(len(center)), positions[: len(self.sketches.codes)]
                sketch_rows(rows, ids, center, point, int16s, self.sketches, places)
            points, errors = self.locate(rows, ids, int16s)
            fill_leaves(self.leaves, nodes, sizes, points, errors, self.norm.power <= 1)

        nodes = np.flatnonzero(sizes)
        tasks = np.cumsum(sizes[nodes]) * max(8, rows.width) // _TASK_VALUES
        pieces = np.split(nodes, np.flatnonzero(np.diff(tasks)) + 1)
        run(fill, pieces, threads, 2e-9 * rows.size * max(8, rows.width))
        fill_parents(tree.children, self.leaves.lows, self.leaves.highs)

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        """An order that puts nearby queries together, and in that order each one's own leaf."""
        if queries.size <= UNSORTED:
            return super().arrange(queries, threads)
        guides, homes = self._guides(queries, threads), integers(queries.size)

        def find(span: slice) -> None:
            find_homes(self.tree, guides, span.start, homes[span])

        run(find, spans(queries.size, 8192), threads, 5e-8 * queries.size)
        # NumPy sorts 16-bit numbers in linear time.
        places = (self.tree.starts * 0xFFFF // self.rows.size).astype(np.uint16)
        order = places[homes].argsort(kind="stable")
        return order, homes[order]

    def new_work(self, queries: int, k: int) -> Any:
        return new_workspace(self.built, queries, self.group, k)

    def run(self, work: Any, queries: Rows, members: Integers, *rest: Any) -> bool:
        return search_batch(self.built, EVERYWHERE, work, queries, members, *rest)


def count_pairs(rows: Floats, queries: Floats, k: int) -> tuple[int, int]:
    """Run a Euclidean search, and count the pairs screened, and those passed or scanned."""
    screen, asked = Screen(as_rows(rows), norm_for(2, rows.shape[1]), 1, 0, k), as_rows(queries)
    work, found = screen.new_work(asked.size, k), new_heaps(asked.size, k, EVERY_ROW)
    screen.run(work, asked, *screen.arrange(asked, 1), found, NO_ANSWERS, NEVER_STOP)
    _, screened, scanned, hits = work.done.tolist()
    return screened, scanned + hits
