"""The exact search of dense rows by a Minkowski distance.

Queries go to a searcher in tasks. Their keys come back in the array of `distances`, and are turned
into distances in place. A query is marked `extreme` as soon as it is seen to have no direction, or
a key that overflows or vanishes. Such queries are answered again at the end, one at a time.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask, integers, round_up
from vicinal.base.progress import Advance, task
from vicinal.base.threads import gather, in_threads, run, spans
from vicinal.kernels.neighborhoods import Neighborhoods, in_query_order, nothing_found, sort_lists
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter, own_rows, permitted
from vicinal.kernels.rows import (
    MARGIN,
    TINY_KEY,
    ZERO_ROW_KEY,
    Rows,
    as_array,
    as_rows,
    as_unit_rows,
    distances_from,
    keys_from,
    keys_of,
    norm_for,
    read_rows,
    some_rows,
)
from vicinal.kernels.topk import (
    NO_ROW,
    Collector,
    grouped_list,
    merge_heaps,
    new_heaps,
    new_list,
    set_search_radii,
    write_heaps,
)
from vicinal.search.backend import Route, current_pair_limit
from vicinal.search.exact.overflow import (
    rank_widely,
    scaled,
    times_power_of_two,
    unequal_pairs,
    wide_ranks,
)
from vicinal.search.exact.scaling import ArraySource, MinkowskiSpace, Scale, scale_of
from vicinal.search.exact.screen import HostSearcher, Scratch, Searcher
from vicinal.search.plan import Plan, Planner
from vicinal.search.validation import check_finite, is_readable, readable, stored_type

Result = TypeVar("Result")

_BLOCK_VALUES = 1 << 23  # queries are converted this much at a time
_UNCONVERTED_AT_ONCE = 1 << 20  # the more queries share a cell, the less is fetched
_TASK_NEIGHBORS, _RANKED_VALUES = 1 << 18, 1 << 17
_FEW_VALUES = 1 << 14  # so few are not worth asking how many threads there are
# In seconds. A search this short is done at once, with no tasks or progress.
_SHORT, _SHORT_ALONE = 4e-4, 2e-3
_GO_ON = np.zeros(1, bool)
_PILOT_QUERIES, _FIRST_GUESS = 8, 1024
_SURELY = 1 - 2.0**-14
_TIER_GAP = 1 << 14  # more than any exponent of a wide key


class QueryBlock(NamedTuple):
    values: Array  # mapped, and less the offsets
    scaled: Rows  # as the kernels read them
    extreme: Mask  # the queries that the kernels cannot answer, as far as is known
    row_filter: RowFilter


class Engine:
    """The backend for a `MinkowskiSpace`.

    Without `copy` it reads the matrix in place if it can. A shard gives the `scale` of all the
    rows, and its `first_row` for messages.
    """

    def __init__(
        self,
        matrix: Array,
        space: MinkowskiSpace,
        plan: Plan,
        copy: bool = True,
        scale: Scale | None = None,
        first_row: int = 0,
    ) -> None:
        self.space, self.plan = space, plan
        threads = self._threads_for(matrix)
        mapped = space.mapped(matrix, "X", threads, first_row)
        self._cosine = space.form == "cosine"
        as_it_is = self._cosine or stored_type(mapped.dtype) != np.float64
        self._scale = scale or (Scale() if as_it_is else scale_of(ArraySource(mapped)))
        # A map or an offset can round a value, so only then are the rows kept twice.
        rounds = space.row_map or self._scale.offsets is not None
        self._given = np.array(matrix, copy=copy or None) if rounds else None
        array = self._scale.stored(mapped, threads, copy and not space.row_map, first_row)
        self.stored = as_unit_rows(array, threads) if self._cosine else as_rows(array)
        self._takes_queries_as_given = not (rounds or self._scale.exponent)
        self.norm = norm_for(space.power, array.shape[1])
        self.planner = Planner(self.stored, self.norm, plan)

    @property
    def threads(self) -> int:
        return self.plan.threads

    def _threads_for(self, values: Array) -> int:
        return self.threads if values.size > _FEW_VALUES else 1

    @property
    def route(self) -> Route:
        return self.planner.route

    def rows(self) -> Array:
        return self._unscaled() if self._given is None else self._given

    def nearest(
        self,
        queries: Array,
        k: int,
        row_filter: RowFilter,
        searcher: Searcher | None = None,
        radii: Floats | None = None,
    ) -> tuple[Floats, Integers]:
        """With `radii`, places that no permitted row within them fills may get NO_ROW."""
        count, size = len(queries), 0
        answers = distances, ids = np.empty((count, k)), np.empty((count, k), np.int64)
        if searcher:
            size = _UNCONVERTED_AT_ONCE * (self._takes_queries_as_given and is_readable(queries))
            seconds = searcher.seconds(count, k)
        else:
            searcher, seconds = self.planner.choose(count, k)
        is_short = seconds < _SHORT or (seconds < _SHORT_ALONE and self.threads == 1)
        if is_short and radii is None and count and isinstance(searcher, HostSearcher):
            rows = self._ordinary_rows(queries) if count <= searcher.task_size else None
            if rows and searcher.answer(
                rows, *searcher.arrange(rows, 1), row_filter, answers, _GO_ON
            ):
                self._to_distances(distances)
                return answers
        size = max(size, self._block_size(k))
        with task("Searching", len(queries)) as advance:
            for span in spans(len(queries), size):
                block = self.block(queries, span, row_filter)
                limits = None if radii is None else self._key_limits(radii[span])
                self._fill(block, searcher, limits, advance, distances[span], ids[span])
        return distances, ids

    def within(
        self, queries: Array, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        (searcher, _), parts = self.planner.choose(len(queries), 1), []
        with task("Searching", len(queries)) as advance:
            for span in spans(len(queries), self._block_size(1)):
                block = self.block(queries, span, row_filter)
                for members, part in self._lists(block, searcher, radii[span], by_index, advance):
                    parts.append((members + span.start, part))
        return in_query_order(len(queries), parts)

    def count(self, queries: Array, radii: Floats, row_filter: RowFilter) -> Integers:
        """How many rows `within` would list for each query."""
        (searcher, _), counts = (
            self.planner.choose(len(queries), 1),
            np.zeros(len(queries), np.int64),
        )
        if len(row_filter.excluded) and row_filter.excludes_only_own_rows and not self._cosine:
            return self.count(queries, radii, EVERY_ROW) - 1  # which can tally in bulk
        with task("Searching", len(queries)) as advance:
            for span in spans(len(queries), self._block_size(1)):
                block = self.block(queries, span, row_filter)
                deque(self._lists(block, searcher, radii[span], True, advance, counts[span]), 0)
        return counts

    def nearest_to_block(
        self, block: QueryBlock, k: int, searcher: Searcher
    ) -> tuple[Floats, Integers]:
        """Answer a sample of the queries, with no show of progress."""
        distances, ids = np.empty((len(block.values), k)), integers(len(block.values), k)
        self._fill(block, searcher, None, lambda _done: None, distances, ids)
        return distances, ids

    def finish_own_graph(self, keys: Floats, ids: Integers) -> tuple[Floats, Integers]:
        """Turn the keys that another search found among the rows into distances."""
        size = self.stored.size
        extreme = self.stored.factors == 0 if self._cosine else np.zeros(size, bool)
        block = QueryBlock(self._unscaled(), self.stored, extreme, own_rows(slice(0, size)))
        self._finish(block, keys, ids)
        return keys, ids

    def ranks(self, queries: Array, found: Neighborhoods) -> Floats:
        """For each neighbor found, two numbers that order it as its key does, at any magnitude."""
        counts = np.diff(found.offsets)
        answered, ranks = np.flatnonzero(counts), np.zeros((len(found.indices), 2))

        def rank(span: slice) -> None:
            some = answered[span]
            entries = slice(found.offsets[some[0]], found.offsets[some[-1] + 1])
            owners = np.repeat(np.arange(len(some)), counts[some])
            self._rank(self.block(queries, some), owners, found.indices[entries], ranks[entries])

        pieces = spans(len(answered), _RANKED_VALUES // max(32, self.stored.width))
        run(rank, pieces, self.threads, 1e-9 * len(ranks) * self.stored.width)
        return ranks

    def block(
        self, queries: Array, chosen: slice | Integers, row_filter: RowFilter = EVERY_ROW
    ) -> QueryBlock:
        """Check some of the queries, and bring them to the rows' space and scale."""
        values, first = queries[chosen], chosen.start if isinstance(chosen, slice) else 0
        if not (isinstance(chosen, slice) or np.isfinite(values).all()):
            check_finite(queries, "Q")  # names the first such row by its number among them all
        threads = self._threads_for(values)
        if self.space.row_map:
            values = self.space.mapped(values, "Q", threads, first)
        values = readable(values, "Q", threads, self._scale.offsets, first)
        if self._cosine:
            rows = as_unit_rows(values, threads)
            extreme = rows.factors == 0
        elif self._scale.exponent:
            fitted, extreme = scaled(values, self._scale.exponent)
            fitted[extreme] = 0
            rows = as_rows(fitted)
        else:
            rows, extreme = as_rows(values), np.zeros(len(values), bool)
        return QueryBlock(values, rows, extreme, row_filter.for_queries(chosen))

    def _ordinary_rows(self, queries: Array) -> Rows | None:
        """The queries as kernels read them, unless one is extreme. They may not be finite."""
        if self._takes_queries_as_given and not self._cosine and is_readable(queries):
            return as_rows(queries)
        block = self.block(queries, slice(0, len(queries)))
        return None if np.count_nonzero(block.extreme) else block.scaled

    def _block_size(self, k: int) -> int:
        return _BLOCK_VALUES // max(8, self.stored.width, 2 * k)

    def _unscaled(self) -> Array:
        array, exponent = as_array(self.stored), self._scale.exponent
        return times_power_of_two(array, -exponent) if exponent else array

    def _fill(
        self,
        block: QueryBlock,
        searcher: Searcher,
        limits: Floats | None,
        advance: Advance,
        distances: Floats,
        ids: Integers,
    ) -> None:
        k = ids.shape[1]

        seconds = searcher.seconds(len(ids), k)
        tasks = max(1, len(ids) // searcher.least_task)
        # Threads that would have no queries of their own take shares of the rows.
        on_host = searcher if isinstance(searcher, HostSearcher) else None
        shares = max(1, self.threads // tasks) if on_host and seconds > _SHORT else 1
        scratch, answers = Scratch(), (distances, ids)

        def work(members: Integers, homes: Integers, stop: Array) -> bool:
            if on_host and shares == 1 and limits is None:
                return on_host.answer(
                    block.scaled, members, homes, block.row_filter, answers, stop, scratch
                )

            def search(share: int) -> Collector:
                found = new_heaps(len(members), k, block.row_filter.for_queries(members))
                found = found._replace(share=share, shares=shares)
                if limits is not None:
                    set_search_radii(limits[members], self.norm, found.radii)
                searcher.search(block.scaled, members, homes, found, stop)
                return found

            found, *others = in_threads(search, range(shares), shares, _SHORT, stop)
            for other in others:
                merge_heaps(found, other, self.norm)
            write_heaps(found, members, distances, ids)
            return False

        ordinary = all(self._in_tasks(block, searcher, k, seconds, work, advance))
        if limits is not None:
            # Past its limit a list has gaps. The stand-in key is neither tiny nor infinite.
            past = ~(distances <= limits[:, None]) | (ids == NO_ROW)
            distances[past], ids[past] = 1, NO_ROW
            block.extreme[(distances == np.inf).any(axis=1)] = True
        self._finish(block, distances, ids, ordinary)

    def _finish(
        self, block: QueryBlock, distances: Floats, ids: Integers, ordinary: bool = False
    ) -> None:
        """Turn keys into distances, and answer the queries that no searcher can."""
        k, extreme = ids.shape[1], block.extreme
        distances[extreme] = 1
        if not ordinary:
            extreme |= distances[:, -1] == np.inf
        if not ordinary and self._may_underflow(block):
            owners, ranks = np.nonzero(distances < TINY_KEY)
            self._mark_underflow(block, owners, ids[owners, ranks])
        pieces = [distances[span] for span in spans(len(distances), _TASK_NEIGHBORS // k)]
        run(self._to_distances, pieces, self._threads_for(distances), 1e-9 * distances.size)
        for query in np.flatnonzero(extreme).tolist():
            own_distances, own_ids = (part[:k] for part in self._answer_alone(block, query, k))
            ids[query] = NO_ROW
            distances[query, : len(own_ids)], ids[query, : len(own_ids)] = own_distances, own_ids

    def _lists(
        self,
        block: QueryBlock,
        searcher: Searcher,
        radii: Floats,
        by_index: bool,
        advance: Advance,
        counts: Integers | None = None,
    ) -> Iterator[tuple[Integers, Neighborhoods]]:
        """Sets of queries with their answers. A query that comes twice has one empty answer.

        Given `counts`, it writes the answers' lengths there instead.
        """
        limits, pair_limit = self._key_limits(radii), current_pair_limit()
        tallying = counts is not None and isinstance(searcher, HostSearcher)
        sure_keys = self._sure_keys(radii, limits) if tallying else None

        def new_collector(members: Integers, room: int) -> Collector:
            found = new_list(
                limits[members], self.norm, block.row_filter.for_queries(members), room
            )
            if sure_keys is None:
                return found
            return found._replace(sure_keys=sure_keys[members], tallies=np.zeros_like(members))

        expected, tallied = self._neighbors_expected(block, searcher, new_collector)
        searcher = self.planner.for_radius(searcher, expected, tallied)

        def listed(members: Integers, homes: Integers, stop: Array) -> Neighborhoods:
            """Search again with more room if need be. Room that is not written costs no memory."""
            room = len(members) * min(self.stored.size, max(_FIRST_GUESS, 4 * expected))
            room = max(1, min(room, pair_limit.left // self.threads))
            searcher.search(
                block.scaled, members, homes, found := new_collector(members, room), stop
            )
            pair_limit.spend(int(found.counts[0]))
            while found.counts[0] > len(found.pairs.ids):
                found = new_collector(members, int(found.counts[0]))
                searcher.search(block.scaled, members, homes, found, stop)
            if counts is not None and tallying:
                counts[members] = found.tallies
            return Neighborhoods(*grouped_list(found))

        def work(members: Integers, homes: Integers, stop: Array) -> tuple[Integers, Neighborhoods]:
            part = listed(members, homes, stop)
            if counts is None and not (by_index and searcher.lists_by_index):
                sort_lists(part, by_index)
            owners = np.repeat(members, np.diff(part.offsets))
            block.extreme[owners[part.distances == np.inf]] = True
            if self._may_underflow(block):
                tiny = np.flatnonzero(part.distances < TINY_KEY)
                self._mark_underflow(block, owners[tiny], part.indices[tiny])
            self._to_distances(part.distances)
            cutoffs = np.where(block.extreme[members], -1, radii[members])
            wanted = part.distances <= np.repeat(cutoffs, np.diff(part.offsets))
            return answered(members, part.keeping(wanted))

        def answered(members: Integers, part: Neighborhoods) -> tuple[Integers, Neighborhoods]:
            if counts is None:
                return members, part
            counts[members] += np.diff(part.offsets)
            return members[:0], nothing_found(0).lists()

        seconds = searcher.seconds(len(radii), 1) + len(radii) * (2e-8 * expected + 1e-9 * tallied)
        yield from self._in_tasks(block, searcher, expected, seconds, work, advance)
        for query in np.flatnonzero(block.extreme).tolist():
            distances, ids = self._answer_alone(block, query, self.stored.size)
            everything = Neighborhoods(np.array([0, len(ids)]), distances, ids)
            if by_index:
                sort_lists(everything, by_index)
            near = everything.keeping(distances <= radii[query])
            pair_limit.spend(len(near.indices))
            if counts is not None:
                counts[query] = 0
            yield answered(np.array([query]), near)

    def _neighbors_expected(
        self,
        block: QueryBlock,
        searcher: Searcher,
        new_collector: Callable[[Integers, int], Collector],
    ) -> tuple[int, int]:
        """How many pairs a query lists and how many it tallies, going by a few of them."""
        if block.scaled.size < 8 * _PILOT_QUERIES or self.stored.size < _FIRST_GUESS:
            return 1, 0
        members = np.arange(_PILOT_QUERIES) * block.scaled.size // _PILOT_QUERIES
        few = some_rows(block.scaled, members)
        order, homes = searcher.arrange(few, 1)
        searcher.search(few, order, homes, counter := new_collector(members[order], 1), _GO_ON)
        listed, tallied = int(counter.counts[0]), int(counter.tallies.sum())
        return 1 + listed // _PILOT_QUERIES, tallied // _PILOT_QUERIES

    def _in_tasks(
        self,
        block: QueryBlock,
        searcher: Searcher,
        k: int,
        seconds: float,
        work: Callable[[Integers, Integers, Array], Result],
        advance: Advance,
    ) -> list[Result]:
        threads = self.threads
        order, homes = searcher.arrange(block.scaled, threads)
        if np.count_nonzero(block.extreme):
            order, homes = order[~block.extreme[order]], homes[~block.extreme[order]]
        size = max(1, min(searcher.task_size, _TASK_NEIGHBORS // k))
        # As many tasks for each thread, so that none is left to finish alone.
        fewest = -(-len(order) // size)
        count = round_up(fewest, threads if seconds > _SHORT else 1)
        count = max(fewest, min(count, len(order) // searcher.least_task))
        tasks = spans(len(order), -(-len(order) // max(1, count)))
        return gather(
            lambda span, stop: work(order[span], homes[span], stop),
            tasks,
            threads,
            seconds,
            advance,
        )

    def _to_distances(self, keys: Floats) -> None:
        form, exponent = self.space.form, self._scale.exponent
        if form == "root":
            distances_from(keys, self.norm.power)
        elif form == "cosine":
            np.minimum(keys / 2, 2, out=keys)
        if exponent:
            with np.errstate(over="ignore"):
                np.ldexp(keys, -exponent * (1 if form == "root" else 2), out=keys)
        if self.space.distance_map:
            self.space.distance_map.to_metric(keys)

    def _key_limits(self, radii: Floats) -> Floats:
        """Keys past those of all rows within the radii, and past all that may have underflowed."""
        if self.space.distance_map:
            radii = self.space.distance_map.from_metric(radii)
        with np.errstate(over="ignore"):
            # A distance that rounds to the radius may be a denormal step above it.
            radii = radii * MARGIN + 2.0**-1074
            if self.space.form != "root":
                keys = np.ldexp(radii, 1 if self._cosine else 2 * self._scale.exponent)
            else:
                power = 1 if self.norm.power == np.inf else self.norm.power
                keys = np.ldexp(radii, self._scale.exponent) ** power
            return np.maximum(keys * MARGIN, TINY_KEY)

    def _sure_keys(self, radii: Floats, limits: Floats) -> Floats:
        """Keys a little under the limits, up to which a row is within its radius, or else -1."""
        self._to_distances(distances := limits * _SURELY)
        sure = (distances <= radii / MARGIN) & (limits > 2 * TINY_KEY)
        return np.where(sure, limits * _SURELY, -1.0)

    # The rest is for keys that overflow or vanish, and for queries with no direction.

    def _may_underflow(self, block: QueryBlock) -> bool:
        narrow = max(self.stored.itemsize, block.scaled.itemsize) < 8 and self.norm.power <= 2
        return not (narrow or self._cosine or self.norm.power in (1, np.inf))

    def _mark_underflow(self, block: QueryBlock, owners: Integers, ids: Integers) -> None:
        """These pairs have tiny keys, which are true only of equal rows."""
        unequal = unequal_pairs(as_array(self.stored), as_array(block.scaled), owners, ids)
        block.extreme[owners[unequal]] = True

    def _answer_alone(self, block: QueryBlock, query: int, count: int) -> tuple[Floats, Integers]:
        """At least the `count` nearest permitted rows of an extreme query, or all that it has."""
        ids = np.flatnonzero(permitted(block.row_filter, query, np.arange(self.stored.size)))
        if self._cosine or not len(ids):
            return np.full(len(ids[:count]), ZERO_ROW_KEY / 2), ids[:count]
        tiers = self._tiers(block.values[query], ids, min(count, len(ids)))
        distances, ids = map(np.concatenate, zip(*tiers, strict=True))
        return distances, ids

    def _tiers(self, query: Array, ids: Integers, count: int) -> Iterator[tuple[Floats, Integers]]:
        """Rows whose keys vanish, then those with ordinary keys, then those whose keys overflow."""
        exponent, power, rooted = self._scale.exponent, self.norm.power, self.space.form == "root"
        fitted, unfit = scaled(query[None], exponent)
        keys = np.full(self.stored.size, np.inf)
        if not unfit[0]:
            keys = keys_from(self.stored, fitted[0], power)
        ids = ids[keys[ids] <= max(TINY_KEY, np.partition(keys[ids], count - 1)[count - 1])]
        ordinary = ids[(keys[ids] >= TINY_KEY) & (keys[ids] < np.inf)]
        for tier in (ids[keys[ids] < TINY_KEY], ordinary, ids[keys[ids] == np.inf]):
            if tier is ordinary:
                order = ordinary[np.argsort(keys[ordinary], kind="stable")]
                self._to_distances(distances := keys[order])
                yield distances, order
            elif len(tier):
                yield rank_widely(as_array(self.stored), exponent, tier, query, power, rooted)

    def _rank(self, block: QueryBlock, owners: Integers, ids: Integers, ranks: Floats) -> None:
        points, power = read_rows(block.scaled, np.arange(len(block.values))), self.norm.power
        keys = ranks[:, 1]
        keys[:] = keys_of(self.stored, points, owners, ids, power)
        keys[block.extreme[owners]] = ZERO_ROW_KEY if self._cosine else np.inf
        if not self._cosine:  # in the order of `_tiers`
            wide = np.flatnonzero((keys < TINY_KEY) | (keys == np.inf))
            tiers = np.where(keys[wide] == np.inf, _TIER_GAP, -_TIER_GAP)
            rows, exponent = as_array(self.stored), self._scale.exponent
            ranks[wide] = wide_ranks(rows, exponent, ids[wide], block.values, owners[wide], power)
            ranks[wide, 0] += tiers
