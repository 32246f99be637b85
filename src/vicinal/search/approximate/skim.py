"""The kernel of a quick search: queries visit listed cells, and verify the rows that look near.

The exact screen allows for the worst that rounding to bytes can do, which in many columns lets
most near rows through. This one allows for what rounding usually does. So it can miss a row, and
`sure_ranks` says which it cannot miss, so that calibration counts only those.

A query's answer does not depend on the queries that travel with it.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import CACHE_LINE, Array, Floats, Integers, round_up
from vicinal.kernels.compiler import inline, kernel
from vicinal.kernels.simd import bits, load, lowest_bit, prefetch, splat, without_lowest_bit
from vicinal.search.approximate.rough_codes import Coder, encode, enter_query, new_coder, set_center
from vicinal.search.collect import Found, Pairs, holds, new_pairs, offer
from vicinal.search.keys import Norm, squared_key
from vicinal.search.leaves import Leaves
from vicinal.search.partition import Tree
from vicinal.search.rows import Rows, factor_of, prefetch_row, read_row
from vicinal.search.tile import (
    LANE,
    PANEL,
    QUERIES,
    fill_sums,
    lane_limit,
    set_caps,
)

_ALLOWANCE = 1.3  # in codes. Rounding two points changes their distance by about 0.4.
_EUCLIDEAN = Norm(2.0, 1.0)


class Visits(NamedTuple):
    """Cell c is visited by visitors[starts[c]:starts[c + 1]], each a row of `Found`."""

    starts: Integers
    visitors: Array


class Workspace(NamedTuple):
    coder: Coder
    points: Floats  # the query that is being verified
    bars: Array  # the largest sum at which each row of the leaf wants a visitor
    hits: Pairs  # slots, and rows of the leaf


class Skim(NamedTuple):
    """Row i of `found` is for the query members[i].

    If `mutual`, the members are the tree's order, and each row that a visitor meets may take it.
    """

    rows: Rows
    tree: Tree
    leaves: Leaves
    cell_of_node: Integers
    queries: Rows
    members: Integers
    found: Found
    mutual: bool
    work: Workspace


def new_workspace(tree: Tree, width: int) -> Workspace:
    return Workspace(
        new_coder(width, tree.leaf_size),
        np.zeros((1, round_up(width, 8))),
        np.zeros(round_up(tree.leaf_size, PANEL), LANE),
        new_pairs(QUERIES * tree.leaf_size + 1),
    )


@inline
def allowed_square(reach: float, scale: float, width: int) -> float:
    """The squared distance between codes that a row within the reach hardly exceeds."""
    return (reach * scale + _ALLOWANCE) ** 2 + width / 6


@inline
def _limit(skim: Skim, node: int, query: int) -> int:
    allowed = allowed_square(skim.found.reaches[query], skim.leaves.scales[node], skim.rows.width)
    return lane_limit(allowed)


@inline
def _list_hits(skim: Skim, slot: int, size: int, least: int, limit: int, count: int) -> int:
    tile, hits = skim.work.coder.tile, skim.work.hits
    for first in range(0, size, PANEL):
        sums = load(tile.sums, slot * tile.sums.shape[1] + first, PANEL)
        near = (sums <= limit) & (splat(LANE(least), PANEL) <= sums)
        mask = bits(near | (sums <= load(skim.work.bars, first, PANEL)) if skim.mutual else near)
        while mask:
            hits.owners[count], hits.ids[count] = slot, first + lowest_bit(mask)
            count += hits.ids[count] < size
            mask = without_lowest_bit(mask)
    return count


@inline
def _take_hits(skim: Skim, node: int, count: int) -> None:
    work, found, start = skim.work, skim.found, skim.tree.starts[node]
    for i in range(count):
        prefetch_row(skim.rows, skim.tree.order[start + work.hits.ids[i]])
    read = -1  # the slot whose query is in `points`
    for i in range(count):
        slot, at = work.hits.owners[i], work.hits.ids[i]
        query, row, gap = (
            work.coder.tile.queries[slot],
            skim.tree.order[start + at],
            work.coder.tile.sums[slot, at],
        )
        wanted, returned = gap <= _limit(skim, node, query), False
        if skim.mutual:
            wanted = wanted and not holds(found, query, row)
            returned = gap <= work.bars[at] and not holds(found, start + at, skim.members[query])
        if wanted or returned:
            if slot != read:
                read_row(skim.queries, skim.members[query], work.points, 0)
            key, read = squared_key(skim.rows, row, work.points, 0), slot
            if wanted:
                offer(found, _EUCLIDEAN, query, key, row)
            if returned and offer(found, _EUCLIDEAN, start + at, key, skim.members[query]):
                work.bars[at] = _limit(skim, node, start + at)


@inline
def _screen(skim: Skim, node: int, used: int) -> None:
    tile, size = skim.work.coder.tile, skim.tree.stops[node] - skim.tree.starts[node]
    fill_sums(tile, skim.leaves.panels, skim.leaves.bases[node], size, False)
    count, capped = 0, False
    for slot in range(used):
        tile.firsts[slot] = lane_limit(0.0)
        if not skim.mutual and skim.found.reaches[tile.queries[slot]] == np.inf:
            if not capped:
                set_caps(tile, size, skim.found.k, 0.0)
            cap, capped = lane_limit(2.0 * tile.caps[slot]), True
            count = _list_hits(skim, slot, size, tile.firsts[slot], cap, count)
            tile.firsts[slot] = cap + 1
    for later in range(2):  # The likely nearest come first, to set the limits for the rest.
        for slot in range(used * later):
            limit = _limit(skim, node, tile.queries[slot])
            count = _list_hits(skim, slot, size, tile.firsts[slot], limit, count)
        _take_hits(skim, node, count)
        count = 0


@inline
def _take_copies(skim: Skim, node: int, query: int) -> None:
    """One key serves all rows, and once one is turned away so are all after it."""
    ids = skim.tree.order[skim.tree.starts[node] : skim.tree.stops[node]]
    read_row(skim.queries, skim.members[query], skim.work.points, 0)
    key = squared_key(skim.rows, ids[0], skim.work.points, 0)
    for row in ids:
        known = skim.mutual and holds(skim.found, query, row)
        if not (known or offer(skim.found, _EUCLIDEAN, query, key, row)):
            break


@inline
def _prefetch_visitor(skim: Skim, query: int) -> None:
    size = skim.queries.width * skim.queries.itemsize
    for at in range(0, size, CACHE_LINE):
        prefetch(skim.queries.data, skim.members[query] * size + at)
    prefetch(skim.found.reaches, query)


@inline
def _visit(skim: Skim, node: int, visitors: Array, stop: Array) -> None:
    work, leaves, start = skim.work, skim.leaves, skim.tree.starts[node]
    copies, used = skim.tree.uniform[node], 0
    set_center(work.coder, leaves.centers[node])
    for at in range(skim.tree.stops[node] - start if skim.mutual and not copies else 0):
        work.bars[at] = _limit(skim, node, start + at)
    for i, query in enumerate(visitors):
        _prefetch_visitor(skim, visitors[min(i + QUERIES, len(visitors) - 1)])
        if stop[0] or factor_of(skim.queries, skim.members[query]) == 0:
            pass
        elif copies:
            _take_copies(skim, node, query)
        else:
            encode(work.coder, skim.queries, skim.members[query], leaves.scales[node])
            enter_query(work.coder, used)
            work.coder.tile.queries[used] = query
            used += 1
        if used == QUERIES or (used and i == len(visitors) - 1):
            _screen(skim, node, used)
            used = 0


@kernel
def visit_leaves(skim: Skim, nodes: Integers, visits: Visits, stop: Array) -> None:
    for node in nodes:
        cell = skim.cell_of_node[node]
        if visits.starts[cell] < visits.starts[cell + 1]:
            _visit(skim, node, visits.visitors[visits.starts[cell] : visits.starts[cell + 1]], stop)
