"""The quantized scan: queries visit listed cells, and measure the rows whose codes look near.

The exact screen allows for the worst that rounding to bytes can do, which in many columns lets
most near rows through. This one allows for what rounding usually does, so it can miss a row.
`mark_guaranteed` says which rows it cannot miss, and calibration counts only those.

A query's answer does not depend on the queries that travel with it.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    CACHE_LINE,
    Array,
    Bytes2D,
    Floats,
    Floats2D,
    Integers,
    Integers2D,
    Mask,
    Singles,
    round_up,
)
from vicinal.kernels.library import inline, kernel
from vicinal.kernels.rows import (
    Norm,
    Rows,
    eight_values,
    factor_of,
    one_value,
    prefetch_row,
    read_row,
    search_radius,
    squared_key,
)
from vicinal.kernels.screen.tile import (
    GROUP,
    LANE,
    LIMIT,
    PANEL,
    QUERIES,
    Lanes,
    Tile,
    fill_sums,
    fill_words,
    lane_limit,
    new_tile,
    round_to_bytes,
    set_caps,
    start_query,
)
from vicinal.kernels.screen.tree import Leaves, Tree
from vicinal.kernels.simd import (
    add_word_products,
    bits,
    convert,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    rounded,
    splat,
    store,
    total,
    without_lowest_bit,
)
from vicinal.kernels.topk import (
    Collector,
    Pairs,
    holds,
    k_with_own_row,
    new_pairs,
    offer,
    offer_duplicates,
)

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
    tile = new_tile(padded, -(-width // GROUP), leaf_size)
    return Coder(np.zeros(padded), np.zeros(padded, np.float32), np.zeros(padded, np.int32), tile)


@inline
def set_center(coder: Coder, center: Floats) -> None:
    for j in range(0, len(center), 8):
        store(coder.center, j, load(center, j, 8))
        store(coder.narrow_center, j, convert(load(center, j, 8), np.float32))


@inline
def _to_codes(scaled: Any) -> Any:
    return convert(rounded(minimum(maximum(scaled, -LIMIT), LIMIT)), np.int32)


@inline
def encode(coder: Coder, rows: Rows, row: int, scale: float) -> None:
    first, factor, whole = row * rows.width, factor_of(rows, row), rows.width & -8
    if rows.itemsize == 4 and 2.0**-100 < scale < 2.0**100 and 2.0**-100 < factor < 2.0**100:
        for j in range(0, whole, 8):
            values = reinterpret(load(rows.data, 4 * (first + j), 32), np.float32)
            gaps = values * factor - load(coder.narrow_center, j, 8)
            store(coder.codes, j, _to_codes(gaps * scale))
    else:
        for j in range(0, whole, 8):
            gaps = eight_values(rows, first + j) * factor - load(coder.center, j, 8)
            store(coder.codes, j, _to_codes(convert(gaps * scale, np.float32)))
    for j in range(whole, rows.width):
        gap = one_value(rows, first + j) * factor - coder.center[j]
        store(coder.codes, j, _to_codes(splat(gap * scale, 1)))


@inline
def enter_query(coder: Coder, slot: int) -> int:
    """Make the latest codes one of the tile's queries, and return their squared length."""
    tile = coder.tile
    sums = squares = splat(np.int32(0), 8)
    for j in range(0, len(coder.codes), 16):
        negated = convert(load(coder.codes, j, 16), np.int16) * -1
        squares = add_word_products(squares, negated, negated)
        sums = add_word_products(sums, negated, splat(np.int16(1), 16))
        store(tile.words[slot], j // GROUP, fill_words(convert(negated, np.int8)))
    start_query(tile, slot, total(sums), total(squares), False)
    return total(squares)


class Visits(NamedTuple):
    """Cell c is visited by visitors[starts[c]:starts[c + 1]], each a row of `Collector`."""

    starts: Integers
    visitors: Integers


class ScanBuffers(NamedTuple):
    coder: Coder
    points: Floats2D  # the query that is being verified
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
    return ScanBuffers(
        new_coder(width, tree.leaf_size),
        np.zeros((1, round_up(width, 8))),
        np.zeros(round_up(tree.leaf_size, PANEL), LANE),
        new_pairs(QUERIES * tree.leaf_size + 1),
    )


@inline
def allowed_square(radius: float, scale: float, width: int) -> float:
    """The squared distance between codes that a row within the search radius hardly exceeds."""
    return (radius * scale + _ROUNDING_MARGIN) ** 2 + width / 6


@inline
def _limit(scan: QuantizedScan, node: int, query: int) -> int:
    allowed = allowed_square(scan.found.radii[query], scan.leaves.scales[node], scan.rows.width)
    return lane_limit(allowed)


@inline
def _list_hits(
    scan: QuantizedScan, slot: int, size: int, least: int, limit: int, count: int
) -> int:
    tile, hits = scan.work.coder.tile, scan.work.hits
    for first in range(0, size, PANEL):
        sums = load(tile.sums, slot * tile.sums.shape[1] + first, PANEL)
        near = (sums <= limit) & (splat(LANE(least), PANEL) <= sums)
        mask = bits(
            near | (sums <= load(scan.work.row_limits, first, PANEL)) if scan.mutual else near
        )
        while mask:
            hits.owners[count], hits.ids[count] = slot, first + lowest_bit(mask)
            count += hits.ids[count] < size
            mask = without_lowest_bit(mask)
    return count


@inline
def _take_hits(scan: QuantizedScan, node: int, count: int) -> None:
    work, found, start = scan.work, scan.found, scan.tree.starts[node]
    for i in range(count):
        prefetch_row(scan.rows, scan.tree.order[start + work.hits.ids[i]])
    read = -1  # the slot whose query is in `points`
    for i in range(count):
        slot, at = work.hits.owners[i], work.hits.ids[i]
        query, row, gap = (
            work.coder.tile.queries[slot],
            scan.tree.order[start + at],
            work.coder.tile.sums[slot, at],
        )
        wanted, returned = gap <= _limit(scan, node, query), False
        if scan.mutual:
            wanted = wanted and not holds(found, query, row)
            returned = gap <= work.row_limits[at] and not holds(
                found, start + at, scan.members[query]
            )
        if wanted or returned:
            if slot != read:
                read_row(scan.queries, scan.members[query], work.points, 0)
            key, read = squared_key(scan.rows, row, work.points, 0), slot
            if wanted:
                offer(found, _EUCLIDEAN, query, key, row)
            if returned and offer(found, _EUCLIDEAN, start + at, key, scan.members[query]):
                work.row_limits[at] = _limit(scan, node, start + at)


@inline
def _screen(scan: QuantizedScan, node: int, used: int) -> None:
    tile, size = scan.work.coder.tile, scan.tree.stops[node] - scan.tree.starts[node]
    fill_sums(tile, scan.leaves.panels, scan.leaves.bases[node], size, False)
    count, capped = 0, False
    for slot in range(used):
        tile.firsts[slot] = lane_limit(0.0)
        if not scan.mutual and scan.found.radii[tile.queries[slot]] == np.inf:
            if not capped:
                set_caps(tile, size, k_with_own_row(scan.found), 0.0)
            cap, capped = lane_limit(2.0 * tile.caps[slot]), True
            count = _list_hits(scan, slot, size, tile.firsts[slot], cap, count)
            tile.firsts[slot] = cap + 1
    for later in range(2):  # The likely nearest come first, to set the limits for the rest.
        for slot in range(used * later):
            limit = _limit(scan, node, tile.queries[slot])
            count = _list_hits(scan, slot, size, tile.firsts[slot], limit, count)
        _take_hits(scan, node, count)
        count = 0


@inline
def _take_duplicates(scan: QuantizedScan, node: int, query: int) -> None:
    ids = scan.tree.order[scan.tree.starts[node] : scan.tree.stops[node]]
    read_row(scan.queries, scan.members[query], scan.work.points, 0)
    key = squared_key(scan.rows, ids[0], scan.work.points, 0)
    offer_duplicates(scan.found, _EUCLIDEAN, query, key, ids, scan.mutual)


@inline
def _prefetch_visitor(scan: QuantizedScan, query: int) -> None:
    size = scan.queries.width * scan.queries.itemsize
    for at in range(0, size, CACHE_LINE):
        prefetch(scan.queries.data, scan.members[query] * size + at)
    prefetch(scan.found.radii, query)


@inline
def _visit(scan: QuantizedScan, node: int, visitors: Integers, stop: Mask) -> None:
    work, leaves, start = scan.work, scan.leaves, scan.tree.starts[node]
    copies, used = scan.tree.uniform[node], 0
    set_center(work.coder, leaves.centers[node])
    for at in range(scan.tree.stops[node] - start if scan.mutual and not copies else 0):
        work.row_limits[at] = _limit(scan, node, start + at)
    for i, query in enumerate(visitors):
        _prefetch_visitor(scan, visitors[min(i + QUERIES, len(visitors) - 1)])
        if stop[0] or factor_of(scan.queries, scan.members[query]) == 0:
            pass
        elif copies:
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
                mask = np.int64(marks[query, byte])
                while mask:
                    cell = 8 * byte + lowest_bit(mask)
                    visits.starts[cell] += -1 if filling else 1
                    if filling:
                        visits.visitors[visits.starts[cell]] = first + query
                    mask = without_lowest_bit(mask)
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
    """Code each pair as its leaf does, with the neighbor as the visitor if `returned`.

    No limit of a query is ever below the one that its last true neighbor sets.
    """
    coder, point = work.coder, work.points[0]
    for query in range(len(neighbors)):
        read_row(queries, query, point, 0)
        last = neighbors[query, neighbors.shape[1] - 1]
        radius = search_radius(squared_key(rows, last, work.points, 0), norm)
        for rank, node in enumerate(nodes[query]):
            center, scale, row = leaves.centers[node], leaves.scales[node], neighbors[query, rank]
            set_center(coder, center)
            encode(coder, rows if returned else queries, row if returned else query, scale)
            read_row(queries if returned else rows, query if returned else row, point, 0)
            round_to_bytes(point, center, scale, LIMIT, False, coder.tile.codes)
            squares = 0
            for j in range(rows.width):
                squares += (coder.codes[j] - coder.tile.codes[j]) ** 2
            sure[query, rank] = squares + 1 <= allowed_square(radius, scale, rows.width)
