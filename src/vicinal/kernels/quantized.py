"""The quantized scan: queries visit listed cells, and measure the rows whose codes look near.

The exact screen allows for the worst that rounding to bytes can do, which in many columns lets
most near rows through. This one allows for what rounding usually does, so it can miss a row.
`mark_guaranteed` says which rows it cannot miss, and calibration counts only those.

A query's answer does not depend on the queries that travel with it.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Array,
    Bytes2D,
    Floats,
    Integers,
    Integers2D,
    Mask,
    Singles,
    round_up,
)
from vicinal.kernels import simd, topk
from vicinal.kernels.library import kernel
from vicinal.kernels.rows import (
    Norm,
    Rows,
    eight_values,
    factor_of,
    one_value,
    prefetch_bytes,
    prefetch_row,
    read_row,
    search_radius,
    summed_key,
)
from vicinal.kernels.screen import tile as tiles
from vicinal.kernels.screen.tile import GROUP, LANE, LIMIT, PANEL, QUERIES, Lanes, Tile
from vicinal.kernels.screen.tree import Leaves, Tree
from vicinal.kernels.sorting import Pairs
from vicinal.kernels.topk import Collector

_ROUNDING_MARGIN = 1.3  # in codes. Rounding two points changes their distance by about 0.4.
_EUCLIDEAN = Norm(2.0, 1.0)


class Coder(NamedTuple):
    """Makes a row's codes straight from its stored values, with no bound on their error."""

    center: Floats
    narrow_center: Singles  # which serves float32 rows at twice the speed
    codes: Annotated[Array, np.int32]  # the latest row's
    tile: Tile


def new_coder(width: int, leaf_size: int) -> Coder:
    padded = round_up(width, 16)
    tile = tiles.new_tile(padded, -(-width // GROUP), leaf_size)
    return Coder(np.zeros(padded), np.zeros(padded, np.float32), np.zeros(padded, np.int32), tile)


def set_center(coder: Coder, center: Floats) -> None:
    for j in range(0, len(center), 8):
        simd.store(coder.center, j, simd.load(center, j, 8))
        simd.store(coder.narrow_center, j, simd.convert(simd.load(center, j, 8), np.float32))


def _to_codes(scaled: Any) -> Any:
    return simd.convert(simd.rounded(simd.minimum(simd.maximum(scaled, -LIMIT), LIMIT)), np.int32)


def encode(coder: Coder, rows: Rows, row: int, scale: float) -> None:
    first, factor, whole = row * rows.width, factor_of(rows, row), rows.width & -8
    if rows.itemsize == 4 and 2.0**-100 < scale < 2.0**100 and 2.0**-100 < factor < 2.0**100:
        for j in range(0, whole, 8):
            values = simd.reinterpret(simd.load(rows.data, 4 * (first + j), 32), np.float32)
            gaps = values * factor - simd.load(coder.narrow_center, j, 8)
            simd.store(coder.codes, j, _to_codes(gaps * scale))
    else:
        for j in range(0, whole, 8):
            gaps = eight_values(rows, first + j) * factor - simd.load(coder.center, j, 8)
            simd.store(coder.codes, j, _to_codes(simd.convert(gaps * scale, np.float32)))
    for j in range(whole, rows.width):
        gap = one_value(rows, first + j) * factor - coder.center[j]
        simd.store(coder.codes, j, _to_codes(simd.splat(gap * scale, 1)))


def enter_query(coder: Coder, slot: int) -> int:
    """Make the latest codes one of the tile's queries, and return their squared length."""
    tile = coder.tile
    sums = squares = simd.splat(np.int32(0), 8)
    for j in range(0, len(coder.codes), 16):
        negated = simd.convert(simd.load(coder.codes, j, 16), np.int16) * -1
        squares = simd.add_word_products(squares, negated, negated)
        sums = simd.add_word_products(sums, negated, simd.splat(np.int16(1), 16))
        tiles.store_words(tile.words[slot], j, simd.convert(negated, np.int8))
    tiles.start_query(tile, slot, simd.total(sums), simd.total(squares), False)
    return simd.total(squares)


class Visits(NamedTuple):
    """Cell c is visited by visitors[starts[c]:starts[c + 1]], each a row of `Collector`."""

    starts: Integers
    visitors: Integers


class ScanBuffers(NamedTuple):
    coder: Coder
    point: Floats  # the query that is being verified
    row_limits: Lanes  # the largest sum at which each row of the leaf wants a visitor
    hits: Pairs  # slots, and rows of the leaf


class QuantizedScan(NamedTuple):
    """Row i of `found` is for the query members[i].

    If `mutual`, the members are the tree's order, and each row that a visitor meets may take it.
    """

    rows: Rows
    tree: Tree
    leaves: Leaves
    cell_of_node: Integers
    queries: Rows
    members: Integers
    found: Collector
    mutual: bool
    work: ScanBuffers


def new_scan_buffers(tree: Tree, width: int) -> ScanBuffers:
    size, point = tree.leaf_size, np.zeros(round_up(width, 8))
    limits = np.zeros(round_up(size, PANEL), LANE)
    return ScanBuffers(new_coder(width, size), point, limits, topk.new_pairs(QUERIES * size + 1))


def allowed_square(radius: float, scale: float, width: int) -> float:
    """The squared distance between codes that a row within the search radius hardly exceeds."""
    return (radius * scale + _ROUNDING_MARGIN) ** 2 + width / 6


def _limit(scan: QuantizedScan, node: int, query: int) -> int:
    allowed = allowed_square(scan.found.radii[query], scan.leaves.scales[node], scan.rows.width)
    return tiles.lane_limit(allowed)


def _list_hits(
    scan: QuantizedScan, slot: int, size: int, least: int, limit: int, count: int
) -> int:
    tile, hits = scan.work.coder.tile, scan.work.hits
    for first in range(0, size, PANEL):
        sums = simd.load(tile.sums[slot], first, PANEL)
        near = (sums <= limit) & (simd.splat(LANE(least), PANEL) <= sums)
        if scan.mutual:
            near = near | (sums <= simd.load(scan.work.row_limits, first, PANEL))
        for lane in simd.set_bits(simd.bits(near)):
            hits.owners[count], hits.ids[count] = slot, first + lane
            count += first + lane < size
    return count


def _take_hits(scan: QuantizedScan, node: int, count: int) -> None:
    work, found, start = scan.work, scan.found, scan.tree.starts[node]
    for i in range(count):
        prefetch_row(scan.rows, scan.tree.order[start + work.hits.ids[i]])
    tile, read = work.coder.tile, -1  # the slot whose query is in `point`
    for i in range(count):
        slot, at = work.hits.owners[i], work.hits.ids[i]
        query, row, gap = tile.queries[slot], scan.tree.order[start + at], tile.sums[slot, at]
        member, wanted, returned = scan.members[query], gap <= _limit(scan, node, query), False
        if scan.mutual:
            wanted = wanted and not topk.holds(found, query, row)
            returned = gap <= work.row_limits[at] and not topk.holds(found, start + at, member)
        if wanted or returned:
            if slot != read:
                read_row(scan.queries, member, work.point, 0)
            key, read = summed_key(scan.rows, row, work.point, True), slot
            if wanted:
                topk.offer(found, _EUCLIDEAN, query, key, row)
            if returned and topk.offer(found, _EUCLIDEAN, start + at, key, member):
                work.row_limits[at] = _limit(scan, node, start + at)


def _screen(scan: QuantizedScan, node: int, used: int) -> None:
    tile, size = scan.work.coder.tile, scan.tree.stops[node] - scan.tree.starts[node]
    tiles.fill_sums(tile, scan.leaves.panels, scan.leaves.bases[node], size, False)
    count, capped = 0, False
    for slot in range(used):
        tile.firsts[slot] = tiles.lane_limit(0.0)
        if not scan.mutual and scan.found.radii[tile.queries[slot]] == np.inf:
            if not capped:
                tiles.set_caps(tile, size, topk.k_with_own_row(scan.found), 0.0)
            cap, capped = tiles.lane_limit(2.0 * tile.caps[slot]), True
            count = _list_hits(scan, slot, size, tile.firsts[slot], cap, count)
            tile.firsts[slot] = cap + 1
    for later in range(2):  # The likely nearest come first, to set the limits for the rest.
        for slot in range(used * later):
            limit = _limit(scan, node, tile.queries[slot])
            count = _list_hits(scan, slot, size, tile.firsts[slot], limit, count)
        _take_hits(scan, node, count)
        count = 0


def _take_duplicates(scan: QuantizedScan, node: int, query: int) -> None:
    ids = scan.tree.order[scan.tree.starts[node] : scan.tree.stops[node]]
    read_row(scan.queries, scan.members[query], scan.work.point, 0)
    key = summed_key(scan.rows, ids[0], scan.work.point, True)
    topk.offer_duplicates(scan.found, _EUCLIDEAN, query, key, ids, scan.mutual)


def _prefetch_visitor(scan: QuantizedScan, query: int) -> None:
    size = scan.queries.width * scan.queries.itemsize
    prefetch_bytes(scan.queries.data, scan.members[query] * size, size)
    simd.prefetch(scan.found.radii, query)


def _visit(scan: QuantizedScan, node: int, visitors: Integers, stop: Mask) -> None:
    work, leaves, start = scan.work, scan.leaves, scan.tree.starts[node]
    uniform, used = scan.tree.uniform[node], 0
    set_center(work.coder, leaves.centers[node])
    for at in range(scan.tree.stops[node] - start if scan.mutual and not uniform else 0):
        work.row_limits[at] = _limit(scan, node, start + at)
    for i, query in enumerate(visitors):
        _prefetch_visitor(scan, visitors[min(i + QUERIES, len(visitors) - 1)])
        if stop[0] or factor_of(scan.queries, scan.members[query]) == 0:
            pass
        elif uniform:
            _take_duplicates(scan, node, query)
        else:
            encode(work.coder, scan.queries, scan.members[query], leaves.scales[node])
            enter_query(work.coder, used)
            work.coder.tile.queries[used] = query
            used += 1
        if used == QUERIES or (used and i == len(visitors) - 1):
            _screen(scan, node, used)
            used = 0


@kernel
def visit_leaves(scan: QuantizedScan, nodes: Integers, visits: Visits, stop: Mask) -> None:
    for node in nodes:
        cell = scan.cell_of_node[node]
        if visits.starts[cell] < visits.starts[cell + 1]:
            _visit(scan, node, visits.visitors[visits.starts[cell] : visits.starts[cell + 1]], stop)


@kernel
def list_visitors(marks: Bytes2D, first: int, visits: Visits) -> None:
    for filling in range(2):
        for query in range(len(marks) - 1, -1, -1):
            for byte in range(marks.shape[1]):
                for bit in simd.set_bits(marks[query, byte]):
                    cell = 8 * byte + bit
                    visits.starts[cell] += -1 if filling else 1
                    if filling:
                        visits.visitors[visits.starts[cell]] = first + query
        for cell in range(0 if filling else len(visits.starts) - 1):
            visits.starts[cell + 1] += visits.starts[cell]


@kernel
def mark_guaranteed(
    rows: Rows,
    norm: Norm,
    leaves: Leaves,
    queries: Rows,
    neighbors: Integers2D,
    nodes: Integers2D,
    returned: bool,
    work: ScanBuffers,
    sure: Annotated[Mask, 2],
) -> None:
    """Mark the neighbors that the scan cannot miss. If `returned`, each is its query's visitor.

    Each pair gets the codes that its leaf would give it. No limit of a query is ever below the one
    that its last true neighbor sets.
    """
    coder, point = work.coder, work.point
    for query in range(len(neighbors)):
        read_row(queries, query, point, 0)
        last = neighbors[query, neighbors.shape[1] - 1]
        radius = search_radius(summed_key(rows, last, point, True), norm)
        for rank, node in enumerate(nodes[query]):
            center, scale, row = leaves.centers[node], leaves.scales[node], neighbors[query, rank]
            set_center(coder, center)
            encode(coder, rows if returned else queries, row if returned else query, scale)
            read_row(queries if returned else rows, query if returned else row, point, 0)
            tiles.round_to_bytes(point, center, scale, LIMIT, False, coder.tile.codes)
            squares = 0
            for j in range(rows.width):
                squares += (coder.codes[j] - coder.tile.codes[j]) ** 2
            sure[query, rank] = squares + 1 <= allowed_square(radius, scale, rows.width)
