"""An inverted file: a screen whose leaves are the cells, or inverted lists, of the centroids."""

import math
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers, round_up
from vicinal.base.cores import thread_count
from vicinal.base.threads import in_threads, run, spans
from vicinal.kernels.ivf import mark_nearest, transpose_marks
from vicinal.kernels.rows import Norm, Rows, read_rows, some_rows
from vicinal.kernels.screen.traverse import ProbeMasks, search_batch
from vicinal.kernels.screen.tree import Tree, build_tree
from vicinal.search.approximate.ranking import (
    Centroids,
    CoarseQuantizer,
    Int16Quantizer,
    quickest_quantizer,
)
from vicinal.search.exact.cache import USUAL_K
from vicinal.search.exact.screen import BOX_WIDTH, Screen
from vicinal.search.exact.searcher import HostSearcher, Searcher

_LARGEST_LEAF = 2048
_GROUP = 512
_TASK_QUERIES = 256


def cell_count(rows: Rows, queries: int) -> int:
    """Smaller cells are a little quicker to search, which only many queries repay."""
    count = math.sqrt(rows.size) / (1 if 4 * queries >= rows.size else 2)
    return 16 * max(1, round(count / 16))


class IvfIndex(Screen):
    """The rows in their cells. As a searcher it is exact, and `IvfSearcher` probes some cells.

    A `quantized` one has no sketches, so it is quick to build. It is for `QuantizedSearcher`.
    """

    share = 0.3

    def __init__(
        self, rows: Rows, norm: Norm, n_jobs: int | None, centroids: Centroids, quantized: bool
    ) -> None:
        self._n_jobs, self.quantized = n_jobs, quantized

        def quantizer_of(some: Centroids) -> CoarseQuantizer:
            return quickest_quantizer(some, rows.width) if quantized else Int16Quantizer(some)

        cells = quantizer_of(centroids).nearest(rows, np.arange(rows.size), self.threads)
        sizes = np.bincount(cells, minlength=len(centroids.points))
        self.quantizer = quantizer_of(centroids._replace(points=centroids.points[sizes > 0]))
        self.cell_of_row, self.sizes = (np.cumsum(sizes > 0) - 1)[cells], sizes[sizes > 0]
        super().__init__(rows, norm, self.threads, rows.size, USUAL_K, sketched=not quantized)
        self.group = self.task_size = _GROUP
        leaves = np.flatnonzero(self.tree.children == 0)
        self.leaf_nodes = leaves = leaves[np.argsort(self.tree.starts[leaves])]
        self.cell_of_node = np.full(len(self.tree.starts), -1)
        self.cell_of_node[leaves] = self.cell_of_row[self.tree.order[self.tree.starts[leaves]]]
        self._homes = leaves[np.unique(self.cell_of_node[leaves], return_index=True)[1]]

    @property
    def threads(self) -> int:
        return thread_count(self._n_jobs)

    def _partition(self, k: int, threads: int) -> Tree:
        rows, order = self.rows, np.argsort(self.cell_of_row.astype(np.int32), kind="stable")
        largest = max(_LARGEST_LEAF, 3 * rows.size // len(self.sizes))
        firsts, uniform = [], []
        for stop, size in zip(np.cumsum(self.sizes).tolist(), self.sizes.tolist(), strict=True):
            starts, copies = np.zeros(1, np.int64), np.zeros(1, bool)
            if size > largest:  # as where many rows are equal
                ids = order[stop - size : stop]
                part = some_rows(rows, ids)
                inner = build_tree(part, part, largest, threads)
                leaves = np.flatnonzero((inner.children == 0) & (inner.stops > inner.starts))
                leaves = leaves[np.argsort(inner.starts[leaves])]
                ids[:] = ids[inner.order]
                starts, copies = inner.starts[leaves], inner.uniform[leaves]
            firsts.append(starts + stop - size)
            uniform.append(copies)
        return _tree_over(order, np.concatenate(firsts), np.concatenate(uniform))

    def _box_columns(self) -> Integers:
        with np.errstate(over="ignore"):
            spreads = np.abs(self.quantizer.centroids.points[:, : self.rows.width]).sum(axis=0)
        return np.sort(np.argsort(-spreads, kind="stable")[:BOX_WIDTH])

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        return self.grouped(self.quantizer.nearest(queries, np.arange(queries.size), threads))

    def grouped(self, cells: Integers) -> tuple[Integers, Integers]:
        """The order of queries by their nearest cells, and in that order a leaf of each."""
        order = cells.argsort(kind="stable")
        return order, self._homes[cells[order]]

    def nodes_of(self, rows: Integers) -> Integers:
        """The leaf of each of these rows."""
        positions = integers(self.rows.size)
        positions[self.tree.order] = np.arange(self.rows.size)
        stops = self.tree.stops[self.leaf_nodes]
        return self.leaf_nodes[np.searchsorted(stops, positions[rows], "right")]

    def ranks(self, queries: Rows, ids: Integers, cells: Integers) -> Integers:
        """For each of these queries and each of its `cells`, how many cells are nearer to it."""
        ranks = integers(*cells.shape)

        def rank(span: slice) -> None:
            scores = self.quantizer.scores(queries, ids[span])
            for column, wanted in enumerate(cells[span].T):
                own = np.take_along_axis(scores, wanted[:, None], axis=1)
                ranks[span, column] = np.count_nonzero(scores < own, axis=1)

        run(rank, spans(len(ids), _GROUP), self.threads, 1e-9 * cells.size * len(self.sizes))
        return ranks

    def rows_screened(self, queries: Rows, last: Integers, probed: Array) -> tuple[float, float]:
        """Estimate the rows screened in all cells and in those `probed`, from `last` neighbors."""
        members, leaves = np.arange(queries.size), np.flatnonzero(self.cell_of_node >= 0)
        points = self.locate(queries, members)[0][:, None, self.leaves.columns]
        order = 1 if self.norm.power <= 1 else 2
        with np.errstate(all="ignore"):
            gaps: Floats = read_rows(queries, members) - read_rows(self.rows, last)
            lows, highs = self.leaves.lows[leaves], self.leaves.highs[leaves]
            outside = np.maximum(lows - points, points - highs)
            radii = np.linalg.norm(gaps, order, axis=1, keepdims=True)
            in_range = np.linalg.norm(outside.clip(min=0), order, axis=2) <= radii
        sizes = (self.tree.stops - self.tree.starts)[leaves] * ~self.tree.uniform[leaves]
        probed = probed[:, self.cell_of_node[leaves]] & (in_range | self.quantized)
        return (sizes * in_range).sum() / len(members), (sizes * probed).sum() / len(members)


def _tree_over(order: Integers, firsts: Integers, uniform: Array) -> Tree:
    """A balanced tree whose leaves start at these positions. No query is led down it."""
    ranges, children = [(0, len(firsts))], []
    for low, high in ranges:
        children.append(len(ranges) * (high - low > 1))
        if high - low > 1:
            ranges += [(low, (low + high) // 2), ((low + high) // 2, high)]
    lows, highs = np.array(ranges).T
    edges, is_leaf = np.append(firsts, len(order)), highs - lows == 1
    return Tree(
        order,
        edges[lows],
        edges[highs],
        np.array(children),
        np.zeros(len(ranges), np.int64),
        np.full(len(ranges), np.inf),
        uniform[lows] & is_leaf,
        len(firsts).bit_length() + 1,
        int(np.diff(edges)[~uniform].max(initial=1)),
    )


class Probing(Searcher):
    """Each query searches its `probes` nearest cells, or all if those hold fewer than k rows.

    It serves one call, since `search` uses what the latest `arrange` found.
    """

    task_size = 512

    def __init__(self, cells: IvfIndex, probes: int, k: int) -> None:
        self.cells, self.layout, self._probes, self._k = cells, cells.layout, probes, k
        self.marks = np.empty((0, 0), np.uint8)

    def seconds(self, queries: int, k: int) -> float:
        return self.cells.seconds(queries, k) * min(1, 2 * self._probes / len(self.cells.sizes))

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        ids = np.arange(queries.size)
        self.marks, nearest = mark_cells(self.cells, queries, ids, self._probes, self._k, threads)
        return self.cells.grouped(nearest)

    def probed(self, queries: Rows) -> Array:
        """For each query and cell, whether the one searches the other."""
        self.arrange(queries, 1)
        count = len(self.cells.sizes)
        return np.unpackbits(self.marks, axis=1, count=count, bitorder="little").view(bool)


class IvfSearcher(Probing, HostSearcher):
    """Searches each query's probed cells exactly."""

    def new_work(self, queries: int, k: int) -> Any:
        return self.cells.new_work(queries, k)

    def run(self, work: Any, queries: Rows, members: Integers, *rest: Any) -> bool:
        masks = np.zeros((round_up(len(self.cells.sizes), 8), -(-len(members) // 8)), np.uint8)
        transpose_marks(self.marks, members, masks)
        probed = ProbeMasks(self.cells.cell_of_node, masks)
        return search_batch(self.cells.built, probed, work, queries, members, *rest)


def mark_cells(
    cells: IvfIndex, queries: Rows, ids: Integers, probes: int, k: int, threads: int
) -> tuple[Array, Integers]:
    """For each of these queries, a bit for each cell that it searches, and its nearest cell."""
    count, marks = len(cells.sizes), np.empty((len(ids), -(-len(cells.sizes) // 8)), np.uint8)

    def mark(span: slice) -> Integers:
        scores = cells.quantizer.scores(queries, ids[span])
        mark_nearest(scores, cells.sizes, min(probes, count), k, marks[span])
        return scores.argmin(axis=1)

    if len(ids) <= _TASK_QUERIES:
        return marks, mark(slice(None))
    seconds = 1e-11 * len(ids) * count * queries.width
    nearest = in_threads(mark, spans(len(ids), _TASK_QUERIES), threads, seconds)
    return marks, np.concatenate(list(nearest))
