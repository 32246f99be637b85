"""A group of nearby queries visits the leaves: each its own, then the rest nearest first."""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Bytes2D,
    Floats,
    Floats2D,
    Integers,
    Mask,
    aligned,
    integers,
    round_up,
)
from vicinal.kernels.library import inline, kernel, subroutine
from vicinal.kernels.row_filter import RowFilter, permitted
from vicinal.kernels.rows import MARGIN, Norm, Rows, compute_keys, prefetch_row, read_points
from vicinal.kernels.scan.block import RowBlock, load_queries, new_block
from vicinal.kernels.scan.scan import scan_block
from vicinal.kernels.screen.sketches import (
    Coordinates,
    Int8Sketches,
    Refiner,
    admit,
    clear_refiner,
    locate,
    measure_hits,
    new_refiner,
    prefetch_sketch,
    projected_width,
    settle,
    sketch_rows,
)
from vicinal.kernels.screen.tile import (
    ENOUGH_HITS,
    MAX_HITS,
    PANEL,
    QUERIES,
    Tile,
    can_pass,
    cap_at_nearest,
    lift_caps,
    list_hits,
    new_tile,
    passes_most,
    screen_panels,
    set_limit,
    set_query,
)
from vicinal.kernels.screen.tree import Leaves, Tree, home_of
from vicinal.kernels.simd import bits, load, lowest_bit, maximum, prefetch, splat
from vicinal.kernels.sorting import sort_pairs
from vicinal.kernels.topk import (
    PADDING,
    Answers,
    Collector,
    Pairs,
    begin_answers,
    countable_key,
    finish_answers,
    k_with_own_row,
    new_pairs,
    offer_duplicates,
    tallies_in_bulk,
    verify,
)

_LEEWAY = 1.5
WHOLE_LEAF_WIDTH = 4  # in so few columns, a radius often takes in whole leaves
_VISITS, _SCREENED, _SCANNED, _HITS = range(4)


class ProbeMasks(NamedTuple):
    """Which queries may visit which leaves. With no cells, all may visit all."""

    cells: Integers  # each leaf's row of the masks, and -1 for other nodes
    masks: Bytes2D  # a bit for each query


EVERYWHERE = ProbeMasks(integers(0), np.empty((0, 0), np.uint8))


class Located(NamedTuple):
    """Room for queries, which are best sorted by their own leaf."""

    points: Floats2D
    coordinates: Floats2D  # the same array, if there is no projection
    errors: Floats  # how far each query's coordinates may be from the true ones
    homes: Integers


class Workspace(NamedTuple):
    batch: Located
    refiner: Refiner
    group: int  # queries that travel together
    guides: Floats2D  # [box coordinate, query of the group]
    active: Integers  # the queries that visit the current leaf
    stack: Integers
    queue: Integers  # the leaves to visit
    queue_keys: Floats
    tile: Tile
    hits: Pairs
    settling: Pairs
    scanning: Integers  # the visitors that the screen cannot help
    block: RowBlock
    done: Integers  # the leaves visited so far, the rows screened and scanned, and the hits


class Built(NamedTuple):
    """All that a screen holds."""

    rows: Rows
    norm: Norm
    tree: Tree
    leaves: Leaves
    coordinates: Coordinates
    sketches: Int8Sketches  # by position in the tree


def new_workspace(built: Built, queries: int, group: int, k: int) -> Workspace:
    """It serves up to so many queries. k is 0 in a search by radius."""
    rows, norm, tree, leaves, coordinates, _ = built
    points, group = aligned((queries, round_up(rows.width, 8)), np.float64), min(group, queries)
    width = projected_width(coordinates)
    located = np.empty((queries, width)) if width else points
    refined = queries if len(coordinates.center) else 0
    refiner = new_refiner(refined, rows, coordinates.center, k)
    return Workspace(
        Located(points, located, np.zeros(queries + PADDING), integers(queries)),
        refiner,
        group,
        np.zeros((len(leaves.columns), round_up(group, 8))),
        integers(round_up(group, 8)),
        integers(tree.depth + 1),
        integers(len(tree.starts)),
        np.empty(len(tree.starts)),
        new_tile(leaves.centers.shape[1], leaves.groups, tree.leaf_size),
        new_pairs(MAX_HITS),
        new_pairs(refiner.waiting.shape[1]),
        integers(group),
        new_block(tree.leaf_size, rows.width, norm, 0 if refined else group, min(k, 4)),
        np.zeros(4, np.int64),
    )


class Traversal(NamedTuple):
    rows: Rows
    norm: Norm
    tree: Tree
    leaves: Leaves
    sketches: Int8Sketches
    probed: ProbeMasks
    batch: Located
    refiner: Refiner
    found: Collector
    work: Workspace
    stop: Mask


@inline
def _cell_of(search: Traversal, node: int) -> int:
    return search.probed.cells[node] if len(search.probed.cells) else -1


@inline
def _in_range(search: Traversal, node: int, cell: int, first: int, count: int, offset: int) -> int:
    """A mask of the eight queries from first + offset on that the node's box does not rule out."""
    leaves, guides, manhattan = search.leaves, search.work.guides, search.norm.power <= 1
    at, allowed = first + offset, (1 << min(8, count - offset)) - 1
    if cell >= 0:
        allowed &= search.probed.masks[cell, at >> 3]
        if not allowed:
            return 0
    bounds = splat(0.0, 8)
    for g in range(len(guides)):
        values = load(guides[g], offset, 8)
        below = splat(leaves.lows[node, g], 8) - values
        gaps = maximum(maximum(below, values - leaves.highs[node, g]), 0.0)
        bounds = bounds + (gaps if manhattan else gaps * gaps)
    radii = (load(search.found.radii, at, 8) + load(search.batch.errors, at, 8)) * MARGIN
    near = bits(bounds <= (radii if manhattan else radii * radii))
    return near & allowed


@subroutine
def _queue_leaves(search: Traversal, first: int, count: int) -> int:
    """List the leaves that some query of the group may need, nearest first."""
    tree, work = search.tree, search.work
    work.stack[0], height, length = 0, 1, 0
    while height:
        height -= 1
        node, offset = work.stack[height], 0
        cell = _cell_of(search, node)
        while offset < count and not _in_range(search, node, cell, first, count, offset):
            offset += 8
        if offset >= count:
            continue
        left = tree.children[node]
        if left:
            work.stack[height], work.stack[height + 1] = left, left + 1
            height += 2
        else:
            work.queue[length], work.queue_keys[length] = node, 0.0
            length += 1
    for g in range(len(work.guides)):
        mean = 0.0
        for i in range(count):
            mean += work.guides[g, i]
        for i in range(length):
            work.queue_keys[i] += (search.leaves.middles[work.queue[i], g] - mean / count) ** 2
    sort_pairs(work.queue_keys[:length], work.queue[:length])
    return length


@inline
def _permitted_hits(hits: Pairs, count: int, order: Integers, row_filter: RowFilter) -> int:
    """Drop the excluded hits, before their upper bounds can shrink the search radius."""
    kept = 0
    for i in range(count):
        hits.owners[kept], hits.ids[kept] = hits.owners[i], hits.ids[i]
        kept += permitted(row_filter, hits.owners[i], order[hits.ids[i]])
    return kept


@inline
def _take_hits(search: Traversal, count: int) -> None:
    rows, norm, points, found = search.rows, search.norm, search.batch.points, search.found
    hits, refiner, order = search.work.hits, search.refiner, search.tree.order
    search.work.done[_HITS] += count
    # Without a refiner, it is cheaper to measure a query's own row and let `offer` refuse it.
    allowed, groups, excluded = found.row_filter
    if len(allowed) or len(groups) or (len(excluded) and len(refiner.counts)):
        count = _permitted_hits(hits, count, order, found.row_filter)
    if len(refiner.counts):
        measure_hits(search.sketches, rows, order, refiner, hits, count)
        for i in range(count):
            if admit(
                search.sketches, refiner, hits.owners[i], hits.ids[i], hits.keys[i], order, found
            ):
                settle(refiner, hits.owners[i], rows, norm, points, search.work.settling, found)
    else:
        for i in range(count):
            hits.ids[i] = order[hits.ids[i]]
            prefetch_row(rows, hits.ids[i])
        verify(rows, norm, points, hits, count, found)


@inline
def _visit_duplicates(search: Traversal, node: int, visitors: int) -> None:
    hits, ids = (
        search.work.hits,
        search.tree.order[search.tree.starts[node] : search.tree.stops[node]],
    )
    points = search.batch.points
    for query in search.work.active[:visitors]:
        hits.owners[0], hits.ids[0] = query, ids[0]
        compute_keys(search.rows, search.norm.power, points, hits.owners, hits.ids, 1, hits.keys)
        key = countable_key(hits.keys[0], search.rows, ids[0], points, query, search.found)
        offer_duplicates(search.found, search.norm, query, key, ids, False)


@inline
def _tally_whole_leaf(search: Traversal, node: int, visitors: int) -> int:
    """Tally it for those whose radius takes in all its box. Returns how many stay active."""
    leaves, active, staying = search.leaves, search.work.active, 0
    for query in active[:visitors]:
        farthest = 0.0
        for g, column in enumerate(leaves.columns):
            value = search.batch.points[query, column]
            gap = max(value - leaves.lows[node, g], leaves.highs[node, g] - value)
            farthest += gap if search.norm.power == 1 else gap * gap
        whole = farthest * MARGIN < search.found.sure_keys[query]
        search.found.tallies[query] += whole * (search.tree.stops[node] - search.tree.starts[node])
        active[staying], staying = query, staying + (not whole)
    return staying


@inline
def _scan_for_far_visitors(search: Traversal, node: int, visitors: int, codes: float) -> int:
    """Scan for those whose radius is over so many of the leaf's codes. Returns how many stay."""
    work, leaves, block = search.work, search.leaves, search.work.block
    far = codes / leaves.scales[node]
    scanning = 0
    for i in range(visitors):
        query = work.active[i]
        if far < search.found.radii[query] < np.inf:
            work.scanning[scanning] = query
            scanning += 1
        else:
            work.active[i - scanning] = query
    if scanning:
        ids = search.tree.order[search.tree.starts[node] : search.tree.stops[node]]
        points, queries = search.batch.points, work.scanning[:scanning]
        work.done[_SCANNED] += scanning * len(ids)
        typical = ids[0], ids[len(ids) // 2], ids[len(ids) - 1]
        load_queries(block, search.rows, search.norm, typical, points, queries)
        for start in range(0, len(ids), len(block.ids)):
            count = min(len(block.ids), len(ids) - start)
            for i in range(count):
                block.ids[i] = ids[start + i]
            scan_block(
                search.rows, search.norm, block, count, points, queries, search.found, search.stop
            )
    return visitors - scanning


@inline
def _set_limits(search: Traversal, node: int, used: int) -> None:
    tile, scale = search.work.tile, search.leaves.scales[node]
    for slot in range(QUERIES):
        radius = 0.0
        if slot < used:
            query = tile.queries[slot]
            radius = (search.found.radii[query] + search.batch.errors[query]) * scale
            radius = (radius + search.leaves.slacks[node] + tile.roundings[slot]) * MARGIN
        set_limit(tile, slot, radius, search.norm.power <= 1)


@inline
def _visit(search: Traversal, node: int, visitors: int, k: int) -> None:
    """Screen a leaf. If k is not 0, each query first takes its likely k nearest."""
    leaves, tile, hits = search.leaves, search.work.tile, search.work.hits
    start, stop, base = search.tree.starts[node], search.tree.stops[node], leaves.bases[node]
    manhattan, panels, count = search.norm.power <= 1, (stop - start + PANEL - 1) // PANEL, 0
    if visitors * k > stop - start and search.rows.width <= 16:  # most of its rows will be hits
        for row in search.tree.order[start:stop]:
            prefetch_row(search.rows, row)
    search.work.done[_VISITS] += visitors
    search.work.done[_SCREENED] += visitors * (stop - start)
    for first in range(0, visitors, QUERIES):
        used, panel, capped = min(QUERIES, visitors - first), 0, 0 < k < stop - start
        for slot in range(used):
            query = tile.queries[slot] = search.work.active[first + slot]
            point = search.batch.coordinates[query]
            set_query(tile, slot, point, leaves.centers[node], leaves.scales[node], manhattan)
        if capped:
            # In few columns a little more spares most queries the second pass.
            leeway = _LEEWAY if tile.groups <= 4 else 0.0
            cap_at_nearest(tile, leaves.panels, base, stop - start, k, leeway, manhattan)
        while panel < panels:
            _set_limits(search, node, used)
            if not can_pass(tile):
                break
            room = ENOUGH_HITS - count
            panel, marked = screen_panels(tile, leaves.panels, base, panel, panels, room, manhattan)
            listed = list_hits(tile, marked, used, start, stop, hits.owners, hits.ids, count)
            for position in hits.ids[count:listed]:
                prefetch(search.tree.order, position)
                if len(search.refiner.counts):
                    prefetch_sketch(search.sketches, search.rows, search.tree.order, position)
            count = listed
            last = capped or first + QUERIES >= visitors
            if count and (last or panel < panels or count >= ENOUGH_HITS):
                _take_hits(search, count)
                count = 0
            if capped and panel == panels:
                lift_caps(tile)
                panel, capped = 0, False


@inline
def _search_group(search: Traversal, first: int, count: int) -> None:
    work, homes = search.work, search.batch.homes
    for g, column in enumerate(search.leaves.columns):
        for i in range(count):
            work.guides[g, i] = search.batch.coordinates[first + i, column]
    housed, visited, length = first, search.found.share, -1
    in_bulk = tallies_in_bulk(search.found, search.rows, search.norm)
    # The codes cannot help a radius that dwarfs a leaf. Nor can they tally, as the scan does.
    far = passes_most(search.leaves.centers.shape[1], search.norm.power <= 1)
    far = far / 16 if in_bulk and search.rows.width <= WHOLE_LEAF_WIDTH else far
    # One loop serves both phases, so that the visit is compiled once.
    while not search.stop[0]:
        visitors = 0
        if housed < first + count:
            node = homes[housed]
            while housed < first + count and homes[housed] == node:
                work.active[visitors] = housed
                visitors, housed = visitors + 1, housed + 1
        else:
            if length < 0:
                length = _queue_leaves(search, first, count)
            if visited >= length:
                break
            node, visited = work.queue[visited], visited + search.found.shares
            cell = _cell_of(search, node)
            for offset in range(0, count, 8):
                mask = _in_range(search, node, cell, first, count, offset)
                while mask:
                    query = work.active[visitors] = first + offset + lowest_bit(mask)
                    visitors, mask = visitors + (homes[query] != node), mask & (mask - 1)
        if in_bulk and len(search.leaves.columns) == search.rows.width:
            visitors = _tally_whole_leaf(search, node, visitors)
        if search.tree.uniform[node]:
            _visit_duplicates(search, node, visitors)
        else:
            if (length >= 0 or in_bulk) and not len(search.refiner.counts):
                visitors = _scan_for_far_visitors(search, node, visitors, far)
            _visit(search, node, visitors, k_with_own_row(search.found) if length < 0 else 0)


@inline
def _locate(
    built: Built, queries: Rows, members: Integers, homes: Integers, work: Workspace
) -> None:
    batch, coordinates, count = work.batch, built.coordinates, len(members)
    if len(coordinates.center):
        int16s, scratch, sketches = work.refiner.queries, work.block.center, built.sketches
        sketch_rows(queries, members, coordinates.center, scratch, int16s, sketches, members[:0])
        clear_refiner(work.refiner, count)
        if projected_width(coordinates):
            locate(coordinates, int16s, batch.coordinates[:count], batch.errors)
        if not len(sketches.codes):  # rows of bytes are refined about another center
            center = work.refiner.whole_center
            sketch_rows(queries, members, center, scratch, int16s, sketches, members[:0])
    for i in range(count):
        guides = batch.coordinates[i, coordinates.mixed.width :]
        batch.homes[i] = (
            homes[i] if homes[i] >= 0 else home_of(built.tree, guides, coordinates.unit)
        )


@kernel
def search_batch(
    built: Built,
    probed: ProbeMasks,
    work: Workspace,
    queries: Rows,
    members: Integers,
    homes: Integers,
    found: Collector,
    answers: Answers,
    stop: Mask,
) -> bool:
    """As `scan_rows`. A query's home may be -1, for the leaf that it falls in."""
    rows, norm, tree, leaves, _, sketches = built
    size, batch, refiner = len(members), work.batch, work.refiner
    read_points(queries, members, batch.points)
    if not begin_answers(found, batch.points[:size], answers):
        return False
    _locate(built, queries, members, homes, work)
    search = Traversal(
        rows, norm, tree, leaves, sketches, probed, batch, refiner, found, work, stop
    )
    for first in range(0, size, work.group):
        count = min(work.group, size - first)
        _search_group(search, first, count)
        for query in range(first, first + count if len(refiner.counts) else first):
            settle(refiner, query, rows, norm, batch.points, work.settling, found)
    return finish_answers(found, rows, batch.points, members, answers)
