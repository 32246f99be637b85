"""A screen whose leaves are the rows nearest to each centroid."""

import math

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.threads import run, spans
from vicinal.search.approximate.byte_ranking import quickest_ranking
from vicinal.search.approximate.ranking import Centroids, Ranking, WordRanking
from vicinal.search.keys import Norm
from vicinal.search.partition import Tree, build_tree
from vicinal.search.rows import Rows, read_rows, some_rows
from vicinal.search.screen import BOX_WIDTH, Screen
from vicinal.search.sketches import NO_WORDS, sketch_words

_LARGEST_LEAF = 2048
_GROUP = 512
_USUAL_K = 10


def cell_count(rows: Rows, queries: int) -> int:
    """Smaller cells are a little quicker to search, which only many queries repay."""
    count = math.sqrt(rows.size) / (1 if 4 * queries >= rows.size else 2)
    return 16 * max(1, round(count / 16))


class Cells(Screen):
    """Searched as it is, it gives exact answers. `Probing` searches a part of it.

    `plain` cells are quick to build, and are for `Skimming`.
    """

    share = 0.3

    def __init__(
        self, rows: Rows, norm: Norm, threads: int, centroids: Centroids, plain: bool
    ) -> None:
        def ranking_of(some: Centroids) -> Ranking:
            return quickest_ranking(some, rows.width) if plain else WordRanking(some)

        cells = ranking_of(centroids).nearest(rows, np.arange(rows.size), threads)
        sizes = np.bincount(cells, minlength=len(centroids.points))
        self.ranking = ranking_of(centroids._replace(points=centroids.points[sizes > 0]))
        self.cell_of_row, self.sizes = (np.cumsum(sizes > 0) - 1)[cells], sizes[sizes > 0]
        super().__init__(rows, norm, threads, rows.size, _USUAL_K, plain)
        self.group = self.task_size = _GROUP
        self.threads, self.plain = threads, plain
        leaves = np.flatnonzero(self.tree.children == 0)
        self.leaf_nodes = leaves = leaves[np.argsort(self.tree.starts[leaves])]
        self.cell_of_node = np.full(len(self.tree.starts), -1)
        self.cell_of_node[leaves] = self.cell_of_row[self.tree.order[self.tree.starts[leaves]]]
        self._homes = leaves[np.unique(self.cell_of_node[leaves], return_index=True)[1]]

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
                ids[:], starts, copies = (
                    ids[inner.order],
                    inner.starts[leaves],
                    inner.uniform[leaves],
                )
            firsts.append(starts + stop - size)
            uniform.append(copies)
        return _tree_over(order, np.concatenate(firsts), np.concatenate(uniform))

    def _box_columns(self) -> Integers:
        with np.errstate(over="ignore"):
            spreads = np.abs(self.ranking.centroids.points[:, : self.rows.width]).sum(axis=0)
        return np.sort(np.argsort(-spreads, kind="stable")[:BOX_WIDTH])

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        return self.grouped(self.ranking.nearest(queries, np.arange(queries.size), threads))

    def grouped(self, cells: Integers) -> tuple[Integers, Integers]:
        """The order of queries by their nearest cells, and in that order a leaf of each."""
        order = np.argsort(cells, kind="stable")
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
            scores = self.ranking.scores(queries, ids[span])
            for column, wanted in enumerate(cells[span].T):
                own = np.take_along_axis(scores, wanted[:, None], axis=1)
                ranks[span, column] = np.count_nonzero(scores < own, axis=1)

        run(rank, spans(len(ids), _GROUP), self.threads, 1e-9 * cells.size * len(self.sizes))
        return ranks

    def rows_screened(self, queries: Rows, last: Integers, probed: Array) -> tuple[float, float]:
        """The rows that a query meets in all cells and in those `probed`, by its last neighbor."""
        members, leaves = np.arange(queries.size), np.flatnonzero(self.cell_of_node >= 0)
        words = NO_WORDS
        if self.coordinates.needs_words:
            words = sketch_words(queries, members, self.coordinates.center)
        points = self.coordinates.locate(queries, members, words)[0][:, None, self.leaves.columns]
        order = 1 if self.norm.power <= 1 else 2
        with np.errstate(all="ignore"):
            gaps: Floats = read_rows(queries, members) - read_rows(self.rows, last)
            outside = np.maximum(
                self.leaves.lows[leaves] - points, points - self.leaves.highs[leaves]
            )
            reaches = np.linalg.norm(gaps, order, axis=1, keepdims=True)
            in_reach = np.linalg.norm(outside.clip(min=0), order, axis=2) <= reaches
        sizes = (self.tree.stops - self.tree.starts)[leaves] * ~self.tree.uniform[leaves]
        probed = probed[:, self.cell_of_node[leaves]] & (in_reach | self.plain)
        return (sizes * in_reach).sum() / len(members), (sizes * probed).sum() / len(members)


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
