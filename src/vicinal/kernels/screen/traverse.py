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
from vicinal.kernels import simd, sorting, topk
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.row_filter import RowFilter, permitted
from vicinal.kernels.rows import MARGIN, Norm, Rows, compute_keys, prefetch_row
from vicinal.kernels.scan import block as blocks
from vicinal.kernels.scan.block import RowBlock, Scan
from vicinal.kernels.scan.scan import scan_block
from vicinal.kernels.screen import tile as tiles
from vicinal.kernels.screen.sketches import (
    Coordinates,
    Int8Sketches,
    Refiner,
    hit_error,
    locate,
    measure_hits,
    new_refiner,
    prefetch_sketch,
    projected_width,
    sketch_rows,
)
from vicinal.kernels.screen.tile import ENOUGH_HITS, MAX_HITS, PANEL, QUERIES, Tile
from vicinal.kernels.screen.tree import Leaves, Tree, home_of
from vicinal.kernels.sorting import Pairs
from vicinal.kernels.topk import PADDING, Answers, Collector

_LEEWAY = 1.5
WHOLE_LEAF_WIDTH = 4  # in so few columns, a radius often takes in whole leaves
_VISITS, _SCREENED, _SCANNED, _HITS = range(4)


class ProbeMasks(NamedTuple):
    """Which queries may visit which leaves. With no cells, all may visit all."""

    cells: Integers  # each leaf's row of the masks, and -1 for other nodes
    masks: Bytes2D  # a bit for each query


EVERYWHERE = ProbeMasks(integers(0), np.empty((0, 0), np.uint8))


class Workspace(NamedTuple):
    """Room for some queries, which are best sorted by their own leaf."""

    points: Floats2D
    coordinates: Floats2D  # the same array, if there is no projection
    errors: Floats  # how far each query's coordinates may be from the true ones
    homes: Integers
    refiner: Refiner
    group: int  # queries that travel together
    guides: Floats2D  # [box coordinate, query of the group]
    active: Integers  # the queries that visit the current leaf
    stack: Integers
    queue: Integers  # the leaves to visit
    queue_keys: Floats
    tile: Tile
    hits: Pairs
    waiting: Pairs  # one query's refined rows, while they are verified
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
    """Allocate the working memory for up to this many queries. k is 0 in a search by radius."""
    rows, norm, tree, leaves, coordinates, _ = built
    points, group = aligned((queries, round_up(rows.width, 8)), np.float64), min(group, queries)
    width = projected_width(coordinates)
    images = np.empty((queries, width)) if width else points
    located = points, images, np.zeros(queries + PADDING), integers(queries)
    refined = queries if len(coordinates.center) else 0
    refiner = new_refiner(refined, rows, coordinates.center, k)
    return Workspace(
        *located,
        refiner,
        group,
        np.zeros((len(leaves.columns), round_up(group, 8))),
        integers(round_up(group, 8)),
        integers(tree.depth + 1),
        integers(len(tree.starts)),
        np.empty(len(tree.starts)),
        tiles.new_tile(leaves.centers.shape[1], leaves.groups, tree.leaf_size),
        topk.new_pairs(MAX_HITS),
        topk.new_pairs(refiner.waiting.shape[1]),
        integers(group),
        blocks.new_block(tree.leaf_size, rows.width, norm, 0 if refined else group, min(k, 4)),
        np.zeros(4, np.int64),
    )


class Traversal(NamedTuple):
    rows: Rows
    norm: Norm
    tree: Tree
    leaves: Leaves
    sketches: Int8Sketches
    probed: ProbeMasks
    found: Collector
    work: Workspace
    stop: Mask


def _in_range(search: Traversal, node: int, first: int, count: int, offset: int) -> int:
    """A mask of the eight queries from first + offset on that the node's box does not rule out."""
    leaves, guides, manhattan = search.leaves, search.work.guides, search.norm.power <= 1
    at, allowed = first + offset, (1 << min(8, count - offset)) - 1
    cell = search.probed.cells[node] if len(search.probed.cells) else -1
    if cell >= 0:
        allowed &= search.probed.masks[cell, at >> 3]
        if not allowed:
            return 0
    bounds = simd.splat(0.0, 8)
    for g in range(len(guides)):
        values = simd.load(guides[g], offset, 8)
        below = simd.splat(leaves.lows[node, g], 8) - values
        gaps = simd.maximum(simd.maximum(below, values - leaves.highs[node, g]), 0.0)
        bounds = bounds + (gaps if manhattan else gaps * gaps)
    radii = (simd.load(search.found.radii, at, 8) + simd.load(search.work.errors, at, 8)) * MARGIN
    return simd.bits(bounds <= (radii if manhattan else radii * radii)) & allowed


@subroutine
def _queue_leaves(search: Traversal, first: int, count: int) -> int:
    """List the leaves that some query of the group may need, nearest first."""
    tree, work = search.tree, search.work
    work.stack[0], height, length = 0, 1, 0
    while height:
        height -= 1
        node, offset = work.stack[height], 0
        while offset < count and not _in_range(search, node, first, count, offset):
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
    sorting.sort_pairs(work.queue_keys[:length], work.queue[:length])
    return length


def _permitted_hits(hits: Pairs, count: int, order: Integers, row_filter: RowFilter) -> int:
    """Drop the excluded hits, before their upper bounds can shrink the search radius."""
    kept = 0
    for i in range(count):
        hits.owners[kept], hits.ids[kept] = hits.owners[i], hits.ids[i]
        kept += permitted(row_filter, hits.owners[i], order[hits.ids[i]])
    return kept


@subroutine
def _verify_waiting(search: Traversal, query: int) -> None:
    """Verify the query's waiting rows that are still in range."""
    refiner, pairs, count = search.work.refiner, search.work.waiting, 0
    for i in range(refiner.counts[query]):
        if refiner.floors[query, i] <= search.found.radii[query]:
            pairs.owners[count], pairs.ids[count] = query, refiner.waiting[query, i]
            prefetch_row(search.rows, pairs.ids[count])
            count += 1
    topk.verify(search.rows, search.norm, search.work.points, pairs, count, search.found)
    refiner.counts[query] = 0


def _refine_hits(search: Traversal, count: int) -> None:
    """Bound each hit by the sketches, and let it wait if it may be in range."""
    hits, refiner, radii = search.work.hits, search.work.refiner, search.found.radii
    measure_hits(search.sketches, search.rows, search.tree.order, refiner, hits, count)
    for i in range(count):
        query, position, distance = hits.owners[i], hits.ids[i], hits.keys[i]
        error = hit_error(search.sketches, refiner, hits, i)
        floor, ceiling = distance - error, (distance + error) * MARGIN
        if floor > radii[query]:
            continue
        ceilings = refiner.ceilings[query]
        if len(ceilings) and ceiling < ceilings[0]:
            sorting.replace_greatest(ceilings, refiner.ceiling_ids[query], ceiling, position)
            radii[query] = min(radii[query], ceilings[0])
        at = refiner.counts[query]
        refiner.waiting[query, at], refiner.floors[query, at] = search.tree.order[position], floor
        refiner.counts[query] = at + 1
        if at + 1 == refiner.waiting.shape[1]:
            _verify_waiting(search, query)


def _take_hits(search: Traversal, count: int) -> None:
    work, found, order = search.work, search.found, search.tree.order
    work.done[_HITS] += count
    # Without a refiner, it is cheaper to measure a query's own row and let `offer` refuse it.
    allowed, groups, excluded = found.row_filter
    if len(allowed) or len(groups) or (len(excluded) and len(work.refiner.counts)):
        count = _permitted_hits(work.hits, count, order, found.row_filter)
    if len(work.refiner.counts):
        _refine_hits(search, count)
    else:
        for i in range(count):
            work.hits.ids[i] = order[work.hits.ids[i]]
            prefetch_row(search.rows, work.hits.ids[i])
        topk.verify(search.rows, search.norm, work.points, work.hits, count, found)


def _visit_duplicates(search: Traversal, node: int, visitors: int) -> None:
    hits, points = search.work.hits, search.work.points
    ids = search.tree.order[search.tree.starts[node] : search.tree.stops[node]]
    for query in search.work.active[:visitors]:
        hits.owners[0], hits.ids[0] = query, ids[0]
        compute_keys(search.rows, search.norm.power, points, hits, 1)
        key = topk.countable_key(hits.keys[0], search.rows, ids[0], points[query], search.found)
        topk.offer_duplicates(search.found, search.norm, query, key, ids, False)


def _tally_whole_leaf(search: Traversal, node: int, visitors: int) -> int:
    """Count the whole leaf for each query whose radius covers its box. Return how many remain."""
    leaves, active, staying = search.leaves, search.work.active, 0
    for query in active[:visitors]:
        farthest = 0.0
        for g, column in enumerate(leaves.columns):
            value = search.work.points[query, column]
            gap = max(value - leaves.lows[node, g], leaves.highs[node, g] - value)
            farthest += gap if search.norm.power == 1 else gap * gap
        whole = farthest * MARGIN < search.found.safe_keys[query]
        search.found.tallies[query] += whole * (search.tree.stops[node] - search.tree.starts[node])
        active[staying], staying = query, staying + (not whole)
    return staying


def _scan_for_far_visitors(search: Traversal, node: int, visitors: int, codes: float) -> int:
    """Scan the leaf for each query whose radius exceeds `codes` steps. Return how many remain."""
    tree, work, found, block = search.tree, search.work, search.found, search.work.block
    far, scanning = codes / search.leaves.scales[node], 0
    for i in range(visitors):
        query = work.active[i]
        if far < found.radii[query] < np.inf:
            work.scanning[scanning], scanning = query, scanning + 1
        else:
            work.active[i - scanning] = query
    if scanning:
        ids, queries = tree.order[tree.starts[node] : tree.stops[node]], work.scanning[:scanning]
        work.done[_SCANNED] += scanning * len(ids)
        scan = Scan(search.rows, search.norm, block, work.points, queries, found, search.stop)
        blocks.load_queries(scan, (ids[0], ids[len(ids) // 2], ids[len(ids) - 1]))
        for start in range(0, len(ids), len(block.ids)):
            count = min(len(block.ids), len(ids) - start)
            for i in range(count):
                block.ids[i] = ids[start + i]
            scan_block(scan, count)
    return visitors - scanning


def _set_limits(search: Traversal, node: int, used: int) -> None:
    tile, scale = search.work.tile, search.leaves.scales[node]
    for slot in range(QUERIES):
        radius = 0.0
        if slot < used:
            query = tile.queries[slot]
            radius = (search.found.radii[query] + search.work.errors[query]) * scale
            radius = (radius + search.leaves.slacks[node] + tile.roundings[slot]) * MARGIN
        tiles.set_limit(tile, slot, radius, search.norm.power <= 1)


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
            point = search.work.coordinates[query]
            tiles.set_query(tile, slot, point, leaves.centers[node], leaves.scales[node], manhattan)
        if capped:
            # In few columns a little more spares most queries the second pass.
            leeway = _LEEWAY if tile.groups <= 4 else 0.0
            tiles.cap_at_nearest(tile, leaves.panels, base, stop - start, k, leeway, manhattan)
        while panel < panels:
            _set_limits(search, node, used)
            if not tiles.can_pass(tile):
                break
            codes, room = leaves.panels, ENOUGH_HITS - count
            panel, marked = tiles.screen_panels(tile, codes, base, panel, panels, room, manhattan)
            listed = tiles.list_hits(tile, marked, used, start, stop, hits, count)
            for position in hits.ids[count:listed]:
                simd.prefetch(search.tree.order, position)
                if len(search.work.refiner.counts):
                    prefetch_sketch(search.sketches, search.rows, search.tree.order, position)
            count = listed
            last = capped or first + QUERIES >= visitors
            if count and (last or panel < panels or count >= ENOUGH_HITS):
                _take_hits(search, count)
                count = 0
            if capped and panel == panels:
                tiles.lift_caps(tile)
                panel, capped = 0, False


def _search_group(search: Traversal, first: int, count: int) -> None:
    work, homes = search.work, search.work.homes
    for g, column in enumerate(search.leaves.columns):
        for i in range(count):
            work.guides[g, i] = search.work.coordinates[first + i, column]
    next_query, visited, length = first, search.found.share, -1
    in_bulk = topk.tallies_in_bulk(search.found, search.rows, search.norm)
    # The codes cannot help a radius that dwarfs a leaf. Nor can they tally, as the scan does.
    far = tiles.passes_most(search.leaves.centers.shape[1], search.norm.power <= 1)
    far = far / 16 if in_bulk and search.rows.width <= WHOLE_LEAF_WIDTH else far
    # One loop serves both phases, so that the visit is compiled once.
    while not search.stop[0]:
        visitors = 0
        if next_query < first + count:
            node = homes[next_query]
            while next_query < first + count and homes[next_query] == node:
                work.active[visitors] = next_query
                visitors, next_query = visitors + 1, next_query + 1
        else:
            if length < 0:
                length = _queue_leaves(search, first, count)
            if visited >= length:
                break
            node, visited = work.queue[visited], visited + search.found.shares
            for offset in range(0, count, 8):
                for lane in simd.set_bits(_in_range(search, node, first, count, offset)):
                    query = work.active[visitors] = first + offset + lane
                    visitors += homes[query] != node
        if in_bulk and len(search.leaves.columns) == search.rows.width:
            visitors = _tally_whole_leaf(search, node, visitors)
        if search.tree.uniform[node]:
            _visit_duplicates(search, node, visitors)
        else:
            if (length >= 0 or in_bulk) and not len(search.work.refiner.counts):
                visitors = _scan_for_far_visitors(search, node, visitors, far)
            _visit(search, node, visitors, topk.k_with_own_row(search.found) if length < 0 else 0)


def _locate(
    built: Built, queries: Rows, members: Integers, homes: Integers, work: Workspace
) -> None:
    coordinates, tree, count = built.coordinates, built.tree, len(members)
    if len(coordinates.center):
        int16s, scratch, sketches = work.refiner.queries, work.block.center, built.sketches
        sketch_rows(queries, members, coordinates.center, scratch, int16s, sketches, members[:0])
        work.refiner.counts[:count] = work.refiner.ceiling_ids[:count] = 0
        work.refiner.ceilings[:count] = np.inf
        if projected_width(coordinates):
            locate(coordinates, int16s, work.coordinates[:count], work.errors)
        if not len(sketches.codes):  # rows of bytes are refined about another center
            center = work.refiner.whole_center
            sketch_rows(queries, members, center, scratch, int16s, sketches, members[:0])
    for i in range(count):
        guides = work.coordinates[i, coordinates.mixed.width :]
        work.homes[i] = homes[i] if homes[i] >= 0 else home_of(tree, guides, coordinates.unit)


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
    if not topk.begin_answers(found, queries, members, work.points, answers):
        return False
    _locate(built, queries, members, homes, work)
    search = Traversal(rows, norm, tree, leaves, sketches, probed, found, work, stop)
    for first in range(0, len(members), work.group):
        count = min(work.group, len(members) - first)
        _search_group(search, first, count)
        for query in range(first, first + count if len(work.refiner.counts) else first):
            _verify_waiting(search, query)
    return topk.finish_answers(found, rows, work.points, members, answers)
