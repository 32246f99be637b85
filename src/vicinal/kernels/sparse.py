"""The defining function on sparse rows, and the screen that spares most pairs from it.

Sums run in the dense search's lanes. A column that neither row has would add 0, so the keys have
the same bits as those of the dense rows.

In real arithmetic a key is S - 2 o. S sums the two rows' sizes, their squares or absolute values.
The overlap o sums x q, or min(|x|, |q|) where the signs agree, so only shared columns add to it.
With m stored values, rounding moves the key and this estimate apart by under (5 m + 16) 2**-53 S.

A group of queries passes over the rows a chunk at a time. Each query adds up its rare columns from
their lists, and bounds each panel of the chunk. A panel that is left adds its common columns in
vectors. Its rows that are left wait for the end of the pass, which rules out most of them.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Floats2D, Integers, Integers2D, Mask
from vicinal.kernels import simd, sorting
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.row_filter import RowFilter, permitted
from vicinal.kernels.rows import UNDERFLOW, ZERO_ROW_KEY, add_gaps
from vicinal.kernels.sorting import Pairs

PANEL = 64  # rows whose sums fit in registers
BOXES = 16  # panels whose boxes are tested at once
_LANES = 16
_TRUTHS = np.array([0.0, 1.0])  # a look-up, which the compiler cannot turn into a branch
_Places = Annotated[Array, (np.int32, np.int64)]


class Compressed(NamedTuple):
    """Rows with their columns in order, or columns with their rows."""

    starts: Integers
    places: _Places
    values: Floats


class SparseRows(NamedTuple):
    lists: Compressed
    factors: Floats  # row i stands for its values times factors[i]


class Inverted(NamedTuple):
    """The rows by column, at their positions in `order`. A size is a key against a row of zeros."""

    order: Integers
    lists: Compressed  # of the rare columns
    common_places: Annotated[Array, np.int32]  # each column's place in a panel, or -1
    panels: Annotated[Array, 3, np.float64]  # of shape (panels, common columns, PANEL)
    sizes: Floats2D  # over all columns and over the rare ones, with inf after the last row
    boxes: Annotated[Array, 3, np.float64]  # (panels / BOXES, common columns, 2 BOXES), or empty


class SparseNorm(NamedTuple):
    squared: bool  # the key sums squares, or else absolute values
    whole: int  # the columns before this go to lanes
    slack: float  # more than the relative rounding of a key and its estimate together


class SparseQueries(NamedTuple):
    rows: SparseRows
    slots: _Places  # for each stored value, its column's list in the inverted index
    extreme: Mask  # these get distances for keys, from a scan at each pair's own scale


class Found(NamedTuple):
    """Each query's k nearest. In a search by radius `ids` is empty, and `keys` has every row."""

    keys: Floats2D
    ids: Integers2D
    limits: Floats  # no row of a query's answer has a larger key
    row_filter: RowFilter


class Group(NamedTuple):
    """Room for the queries that pass over a chunk of rows together."""

    sums: Floats2D  # the overlaps in the rare columns, with a spare panel against cache conflicts
    floors: Floats2D  # a lower bound for each panel
    bounds: Floats2D  # indexed by the constants below
    marks: Integers2D  # likewise
    # The stored values, with each query's common ones first. A common one's cursor is its place in
    # a panel. A rare one has the position reached in its list, and that list.
    values: Floats
    cursors: Integers2D
    # The upper bounds and positions of the rows that wait for the defining function, with room for
    # 2k + 2 PANEL. Two more lists are scratch.
    uppers: Floats2D
    waiting: Integers2D


class _Search(NamedTuple):
    norm: SparseNorm
    rows: SparseRows
    inverted: Inverted
    queries: SparseQueries
    found: Found
    group: Group
    lanes: Floats  # scratch space for the defining function


# A row is looked at if its lower bound is within the cutoff, which is at most the query's limit.
_SIZE, _RARE_SIZE, _CUTOFF = range(3)
_FIRST_RARE, _NEXT_ROW, _WAITING = range(3)


@kernel
def invert_lengths(rows: Compressed, lanes: Floats, factors: Floats) -> None:
    """Set the factor that makes each row a unit vector, or 0 for a row with no direction."""
    for row in range(len(factors)):
        peak = 0.0
        for at in range(rows.starts[row], rows.starts[row + 1]):
            peak = max(peak, abs(np.float64(rows.values[at])))
        shrink = 1 / peak
        simd.store(lanes, 0, simd.splat(0.0, 8))
        for at in range(rows.starts[row], rows.starts[row + 1]):
            value = rows.values[at] * shrink
            lanes[rows.places[at] & 7] += value * value
        length = np.sqrt(simd.total(simd.load(lanes, 0, 8)))
        factors[row] = shrink / length if shrink < np.inf else 0.0


def _add_gap(norm: SparseNorm, lanes: Floats, column: int, gap: float) -> None:
    """Each of the last columns has a lane to itself, after the eight."""
    lane = np.uint64((column & 7) + 8 * (column >= norm.whole))
    lanes[lane] += gap * gap if norm.squared else abs(gap)


@subroutine
def _key(search: _Search, row: int, query: int, scale: float) -> float:
    """The pair's key, with each difference multiplied by `scale`."""
    norm, rows, _, (queries, _, _), _, _, lanes = search
    left, right, one = rows.lists, queries.lists, np.uint64(1)
    factor, other = rows.factors[row], queries.factors[query]
    # Unsigned positions spare the test for a negative index.
    i, end = np.uint64(left.starts[row]), np.uint64(left.starts[row + 1])
    j, stop = np.uint64(right.starts[query]), np.uint64(right.starts[query + 1])
    simd.store(lanes, 0, simd.splat(0.0, _LANES))
    while i < end and j < stop:
        # Which list is next is unpredictable, so this multiplies where it might branch.
        column, other_column = left.places[i], right.places[j]
        mine, theirs = np.uint64(column <= other_column), np.uint64(other_column <= column)
        gap = left.values[i] * factor * _TRUTHS[mine] - right.values[j] * other * _TRUTHS[theirs]
        _add_gap(norm, lanes, min(column, other_column), gap * scale)
        i, j = i + mine, j + theirs
    while i < end:
        _add_gap(norm, lanes, left.places[i], left.values[i] * factor * scale)
        i += one
    while j < stop:
        _add_gap(norm, lanes, right.places[j], right.values[j] * other * scale)
        j += one
    low = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])
    key = low + ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]))
    for lane in range(8, _LANES):
        key += lanes[lane]
    return key


@subroutine
def _scaled_distance(search: _Search, row: int, query: int) -> float:
    """The distance, not the key, with the pair scaled by its own power of two."""
    key = _key(search, row, query, 1.0)
    if not search.norm.squared:
        return key
    scale = 2.0**-600 if key > 2.0**800 else 2.0**600 if key < 2.0**-800 else 1.0
    return np.sqrt(key if scale == 1 else _key(search, row, query, scale)) / scale


@kernel
def invert(rows: SparseRows, slots: _Places, squared: bool, index: Inverted) -> None:
    """Fill the index. The start of each list comes in one place late, and moves to its end."""
    for position, row in enumerate(index.order):
        # A row with no direction acts as if it had a 1 in a rare column of its own.
        common, rare = 0.0, 0.0 if rows.factors[row] else 1.0
        for at in range(rows.lists.starts[row], rows.lists.starts[row + 1]):
            value, slot = rows.lists.values[at] * rows.factors[row], slots[at]
            if index.common_places[slot] >= 0:
                index.panels[position // PANEL, index.common_places[slot], position % PANEL] = value
                common += value * value if squared else abs(value)
            else:
                end = index.lists.starts[slot + 1]
                index.lists.places[end], index.lists.values[end] = position, value
                index.lists.starts[slot + 1] += 1
                rare += value * value if squared else abs(value)
        index.sizes[0, position], index.sizes[1, position] = common + rare, rare


def _bisect(places: Array, low: int, high: int, place: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if places[middle] < place else (low, middle)
    return low


@kernel
def find_homes(queries: SparseRows, columns: Integers, splits: Floats, homes: Integers) -> None:
    """The panel that each query falls in. Entry i tells the panels before i from the others."""
    starts, places, values = queries.lists
    for query in range(len(homes)):
        low, high = 0, len(splits)
        while high - low > 1:
            middle = (low + high) >> 1
            at = _bisect(places, starts[query], starts[query + 1], columns[middle])
            stored = at < starts[query + 1] and places[at] == columns[middle]
            value = values[at] * queries.factors[query] if stored else 0.0
            low, high = (low, middle) if value < splits[middle] else (middle, high)
        homes[query] = low


@subroutine
def _enter(search: _Search, query: int, member: int) -> None:
    """Load the query into the group, as this member."""
    norm, _, index, queries, _, group, _ = search
    (lists, factor), squared = queries.rows, norm.squared
    front, back = lists.starts[query], lists.starts[query + 1]
    common, rare = 0.0, 0.0 if factor[query] else 1.0
    for at in range(lists.starts[query], lists.starts[query + 1]):
        value, slot = lists.values[at] * factor[query], queries.slots[at]
        if index.common_places[slot] >= 0:
            group.values[front], group.cursors[front, 0] = value, index.common_places[slot]
            front, common = front + 1, common + (value * value if squared else abs(value))
        else:
            back, rare = back - 1, rare + (value * value if squared else abs(value))
            group.values[back], group.cursors[back, 1] = value, slot
    group.bounds[member, _SIZE], group.bounds[member, _RARE_SIZE] = common + rare, rare
    group.marks[member, _FIRST_RARE], group.marks[member, _NEXT_ROW] = front, -1
    group.marks[member, _WAITING] = 0


def _add_lists(
    squared: bool, lists: Compressed, group: Group, member: int, stop: int, first: int, last: int
) -> None:
    """Sum the overlaps in the rare columns with the rows from `first` up to `last`."""
    sums, resumes = group.sums[member], group.marks[member, _NEXT_ROW] == first
    for at in range(0, last - first, PANEL):
        simd.store(sums, at, simd.splat(0.0, PANEL))
    for term in range(group.marks[member, _FIRST_RARE], stop):
        value, at, slot = group.values[term], group.cursors[term, 0], group.cursors[term, 1]
        end, sign = lists.starts[slot + 1], np.sign(value)
        if not resumes:
            at = _bisect(lists.places, lists.starts[slot], end if first else 0, first)
        while at < end and lists.places[at] < last:
            other = lists.values[at]
            overlap = other * value if squared else max(0.0, min(other * sign, abs(value)))
            sums[lists.places[at] - first] += overlap
            at += 1
        group.cursors[term, 0] = at
    group.marks[member, _NEXT_ROW] = last


@subroutine
def _bound_panels(search: _Search, query: int, member: int, first: int, last: int) -> None:
    """Bound these panels by their boxes and, unless that rules out all, by the rare columns too."""
    norm, _, index, queries, _, group, _ = search
    start, stop = queries.rows.lists.starts[query], queries.rows.lists.starts[query + 1]
    floors, cutoff, near = group.floors[member], group.bounds[member, _CUTOFF], 0
    for panel in range(first, last, BOXES):
        gaps = simd.splat(0.0, BOXES)
        for term in range(start, group.marks[member, _FIRST_RARE] if len(index.boxes) else 0):
            box, value = index.boxes[panel // BOXES, group.cursors[term, 0]], group.values[term]
            low, high = simd.load(box, 0, BOXES), simd.load(box, BOXES, BOXES)
            nearest = simd.minimum(simd.maximum(simd.splat(value, BOXES), low), high)
            gaps = add_gaps(gaps, nearest - value, not norm.squared)
        gaps = gaps * (1 - norm.slack)
        simd.store(floors, panel - first, gaps)
        near |= simd.bits(gaps <= cutoff)
    if not near:
        return
    if norm.squared:
        _add_lists(True, index.lists, group, member, stop, first * PANEL, last * PANEL)
    else:
        _add_lists(False, index.lists, group, member, stop, first * PANEL, last * PANEL)
    for at in range(last - first if len(index.boxes) else 0):
        sizes = simd.load(index.sizes[1], (first + at) * PANEL, PANEL)
        sizes = sizes + group.bounds[member, _RARE_SIZE]
        sums = simd.load(group.sums[member], at * PANEL, PANEL)
        floors[at] -= simd.largest(sums + sums - sizes * (1 - norm.slack))


def _add_panel(squared: bool, panel: Array, group: Group, start: int, stop: int, sums: Any) -> Any:
    for term in range(start, stop):
        values, value = simd.load(panel, group.cursors[term, 0] * PANEL, PANEL), group.values[term]
        if squared:
            sums = simd.add_product(sums, values, simd.splat(value, PANEL))
        else:
            low, high = simd.splat(min(value, 0.0), PANEL), simd.splat(max(value, 0.0), PANEL)
            sums = sums + simd.absolute(simd.minimum(simd.maximum(values, low), high))
    return sums


@subroutine
def _prune(search: _Search, query: int, member: int) -> None:
    """Take the k-th upper bound for a limit, and drop the waiting rows that it rules out."""
    norm, _, index, _, found, group, _ = search
    uppers, waiting, count = group.uppers, group.waiting, group.marks[member, _WAITING]
    k, spare, kept = found.ids.shape[1], len(uppers) - 1, 0
    if count < k:
        return
    in_order = Pairs(waiting[spare - 1], waiting[spare], uppers[spare])
    sorting.sort_into(uppers[member][:count], waiting[member][:count], in_order)
    found.limits[query] = min(found.limits[query], uppers[spare, k - 1] + 2 * UNDERFLOW)
    cutoff = min(group.bounds[member, _CUTOFF], found.limits[query])
    for i in range(count):
        upper, position = uppers[spare, i], waiting[spare, i]
        lower = upper - 3 * norm.slack * (index.sizes[0, position] + group.bounds[member, _SIZE])
        if lower <= found.limits[query] and kept < k + (k >> 1) + PANEL // 4:
            uppers[member, kept], waiting[member, kept] = upper, position
            kept += 1
        elif lower <= found.limits[query]:
            # Too many tie. Nearer rows may yet come, and if none do, a second pass takes these.
            cutoff = min(cutoff, lower - abs(lower) * norm.slack - UNDERFLOW)
    group.bounds[member, _CUTOFF], group.marks[member, _WAITING] = cutoff, kept


def _keep(found: Found, query: int, row: int, key: float) -> None:
    if not found.ids.size:
        found.keys[query, row] = key
    elif sorting.comes_after(found.keys[query, 0], found.ids[query, 0], key, row):
        sorting.replace_greatest(found.keys[query], found.ids[query], key, row)


def _verify(search: _Search, row: int, query: int) -> None:
    has_directions = search.rows.factors[row] and search.queries.rows.factors[query]
    key = _key(search, row, query, 1.0) if has_directions else ZERO_ROW_KEY
    _keep(search.found, query, row, key)


def _screen_panel(
    search: _Search, query: int, member: int, panel: int, at: int, waits: bool
) -> None:
    """Queue or verify the panel's rows that may be in range. It is panel `at` of its chunk."""
    norm, _, index, queries, found, group, _ = search
    sums, offset = simd.load(group.sums[member], at * PANEL, PANEL), panel * PANEL
    start, stop = queries.rows.lists.starts[query], group.marks[member, _FIRST_RARE]
    if norm.squared:
        sums = _add_panel(True, index.panels[panel], group, start, stop, sums)
    else:
        sums = _add_panel(False, index.panels[panel], group, start, stop, sums)
    sizes = simd.load(index.sizes, offset, PANEL) + group.bounds[member, _SIZE]
    near = simd.bits(sizes * (1 - norm.slack) - (sums + sums) <= group.bounds[member, _CUTOFF])
    if not near:
        return
    simd.store(group.sums[member], at * PANEL, sizes * (1 + norm.slack) - (sums + sums))
    for lane in simd.set_bits(near):
        if offset + lane >= len(index.order):
            break
        row, place = index.order[offset + lane], group.marks[member, _WAITING]
        if not permitted(found.row_filter, query, row):
            continue
        if waits:  # underflow can leave an upper bound below 0, which would not sort
            group.uppers[member, place] = abs(group.sums[member, at * PANEL + lane])
            group.waiting[member, place], group.marks[member, _WAITING] = offset + lane, place + 1
        else:
            _verify(search, row, query)
    if group.marks[member, _WAITING] > 2 * found.ids.shape[1] + PANEL // 4:
        _prune(search, query, member)


@subroutine
def _sweep(search: _Search, members: tuple[int, int], home: int, waits: bool) -> None:
    """Pass over all rows. Starting at the home panel brings the limits down soonest."""
    group, step, panels = search.group, search.group.floors.shape[1], len(search.inverted.panels)
    chunks = (panels + step - 1) // step
    for chunk in range(home // step, home // step + chunks):
        first = chunk % chunks * step
        count = min(step, panels - first)
        for member, query in enumerate(range(members[0], members[1])):
            _bound_panels(search, query, member, first, first + count)
        # A panel stays in the first-level cache while the queries pass.
        for turn in range(count):
            at = (home % step + turn) % count
            for member, query in enumerate(range(members[0], members[1])):
                if group.floors[member, at] <= group.bounds[member, _CUTOFF]:
                    _screen_panel(search, query, member, first + at, at, waits)


@kernel
def search(
    norm: SparseNorm,
    rows: SparseRows,
    index: Inverted,
    queries: SparseQueries,
    homes: Integers,
    found: Found,
    group: Group,
) -> None:
    """Fill `found`, whose heaps come in empty and leave sorted."""
    waits, lanes = found.ids.size > 0, group.uppers[len(group.uppers) - 2]
    state = _Search(norm, rows, index, queries, found, group, lanes)
    for first in range(0, len(homes), len(group.sums)):
        members = first, min(first + len(group.sums), len(homes))
        home, again = homes[(first + members[1]) >> 1], not waits
        for member, query in enumerate(range(first, members[1])):
            _enter(state, query, member)
            found.limits[query] += UNDERFLOW
            group.bounds[member, _CUTOFF] = found.limits[query]
            if queries.extreme[query]:
                group.bounds[member, _CUTOFF] = found.limits[query] = -np.inf
                for row in range(len(index.order)):
                    if permitted(found.row_filter, query, row):
                        _keep(found, query, row, _scaled_distance(state, row, query))
        if waits:
            _sweep(state, members, home, True)
            for member, query in enumerate(range(first, members[1])):
                _prune(state, query, member)
                done = found.limits[query] <= group.bounds[member, _CUTOFF]
                for i in range(group.marks[member, _WAITING] if done else 0):
                    _verify(state, index.order[group.waiting[member, i]], query)
                group.bounds[member, _CUTOFF] = -np.inf if done else found.limits[query]
                group.marks[member, _WAITING], again = 0, again or not done
        if again:  # the limits are final, so no row need wait
            _sweep(state, members, home, False)
    for query in range(len(found.ids) if waits else 0):
        sorting.sort_heap(found.keys[query], found.ids[query])
