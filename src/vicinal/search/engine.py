"""Queries go out to the searcher in tasks, and their keys come back as distances."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, round_up
from vicinal.base.progress import Advance
from vicinal.base.threads import gather, run, spans
from vicinal.search.allowance import Allowance, current_allowance
from vicinal.search.backend import Neighborhoods
from vicinal.search.collect import (
    NO_ROW,
    Found,
    grouped_list,
    new_heaps,
    new_list,
    set_reaches,
    write_heaps,
)
from vicinal.search.extremes import (
    TINY_KEY,
    doubtful_pairs,
    keys_from,
    keys_of,
    rank_widely,
    scaled,
    wide_ranks,
)
from vicinal.search.keys import MARGIN, ZERO_ROW_KEY, distances_from, norm_for
from vicinal.search.ordering import sort_lists
from vicinal.search.plan import Planner, scan_seconds
from vicinal.search.rows import Rows, as_array, as_rows, as_unit_rows, read_rows, some_rows
from vicinal.search.scan import Scan

Result = TypeVar("Result")
Form = Literal["root", "squared", "cosine"]

_TASK_NEIGHBORS = 1 << 18
_PILOT_QUERIES, _FIRST_GUESS = 8, 1024
_TIER_GAP = 1 << 14  # more than any exponent of a wide key
_SCAN_SHARE = 20  # where one row in this many is an answer, leaves save less than they cost


class Searcher(Protocol):
    @property
    def task_size(self) -> int: ...

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]: ...

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Found, stop: Array
    ) -> None: ...


class Slab(NamedTuple):
    """Some queries, as `values.stored_copy` makes them."""

    values: Array
    first_own: int  # unless this is -1, they are the training rows from here on
    searcher: Searcher
    advance: Advance


class Engine:
    """Searches `array`, which `Scale.stored` made with this exponent."""

    def __init__(
        self,
        array: Array,
        exponent: int,
        power: float,
        form: Form,
        threads: int,
        device: str | None,
    ) -> None:
        self.form, self.threads, self.exponent = form, threads, exponent
        self.rows = as_unit_rows(array, threads) if form == "cosine" else as_rows(array)
        self.norm = norm_for(power, array.shape[1])
        self.planner = Planner(self.rows, self.norm, threads, device)

    def values(self, span: slice | Integers) -> Array:
        """Some of the rows as they were given."""
        stored = as_array(self.rows)[span]
        return scaled(stored, -self.exponent)[0] if self.exponent else stored

    def nearest(
        self, slab: Slab, distances: Floats, ids: Integers, radii: Floats | None = None
    ) -> None:
        """Fill in the answers. Rows past a query's radius may give way to NO_ROW."""
        queries, extreme = self.fitted(slab.values)
        k, limits = ids.shape[1], None if radii is None else self._key_limits(radii)

        def work(members: Integers, homes: Integers, stop: Array) -> None:
            found = new_heaps(len(members), k + (slab.first_own >= 0))
            if limits is not None:
                set_reaches(limits[members], self.norm, found.reaches)
            slab.searcher.search(queries, members, homes, found, stop)
            write_heaps(found, members, slab.first_own, distances, ids)

        self._in_tasks(slab, queries, extreme, k, work)
        if limits is not None:
            # Past its limit a list has gaps. The stand-in key is neither tiny nor infinite.
            past = ~(distances <= limits[:, None])
            distances[past], ids[past] = 1, NO_ROW
        self.finish(slab, queries, extreme, distances, ids)

    def finish(
        self, slab: Slab, queries: Rows, extreme: Array, distances: Floats, ids: Integers
    ) -> None:
        """Turn keys into distances, and answer the queries that no searcher can."""
        k = ids.shape[1]
        distances[extreme] = 1
        extreme |= distances[:, -1] == np.inf
        if self._may_underflow(queries):
            owners, ranks = np.nonzero(distances < TINY_KEY)
            extreme[self._underflowed(queries, owners, ids[owners, ranks])] = True
        pieces = [distances[span] for span in spans(len(distances), _TASK_NEIGHBORS // k)]
        run(self._to_distances, pieces, self.threads, 2e-9 * distances.size)
        for query in np.flatnonzero(extreme).tolist():
            distances[query], ids[query] = (part[:k] for part in self._rank_alone(slab, query, k))

    def ranks(self, values: Array, owners: Integers, ids: Integers) -> Floats:
        """For each pair of a query and a row, two numbers that order it as an answer does."""
        queries, extreme = self.fitted(values)
        points, power = read_rows(queries, np.arange(queries.size)), self.norm.power
        ranks = np.zeros((len(ids), 2))
        keys = ranks[:, 1]
        keys[:] = keys_of(self.rows, points, owners, ids, power)
        keys[extreme[owners]] = ZERO_ROW_KEY if self.form == "cosine" else np.inf
        if self.form != "cosine":  # the tiers of `_ranked_tiers`
            wide = np.flatnonzero((keys < TINY_KEY) | (keys == np.inf))
            tiers = np.where(keys[wide] == np.inf, _TIER_GAP, -_TIER_GAP)
            rows = as_array(self.rows)
            ranks[wide] = wide_ranks(rows, self.exponent, ids[wide], values, owners[wide], power)
            ranks[wide, 0] += tiers
        return ranks

    def within(
        self, slab: Slab, radii: Floats, by_index: bool
    ) -> Iterator[tuple[Integers, Neighborhoods]]:
        """Sets of queries with their answers. A query that comes twice has one empty answer."""
        queries, extreme = self.fitted(slab.values)
        limits, allowance = self._key_limits(radii), current_allowance()
        expected = self._neighbors_expected(slab, queries, limits)
        if expected * _SCAN_SHARE > self.rows.size:
            slab = slab._replace(searcher=self.planner.scan)

        def work(members: Integers, homes: Integers, stop: Array) -> tuple[Integers, Neighborhoods]:
            found = self._listed(slab, queries, members, homes, limits, expected, allowance, stop)
            part = Neighborhoods(*grouped_list(found))
            if not (by_index and isinstance(slab.searcher, Scan)):  # a scan goes by index
                sort_lists(part, by_index)
            owners = np.repeat(members, np.diff(part.offsets))
            extreme[owners[part.distances == np.inf]] = True
            if self._may_underflow(queries):
                tiny = np.flatnonzero(part.distances < TINY_KEY)
                extreme[self._underflowed(queries, owners[tiny], part.indices[tiny])] = True
            self._to_distances(part.distances)
            cutoffs = np.where(extreme[members], -1, radii[members])
            wanted = part.distances <= np.repeat(cutoffs, np.diff(part.offsets))
            if slab.first_own >= 0:
                wanted &= part.indices != owners + slab.first_own
            return members, part.keeping(wanted)

        yield from self._in_tasks(slab, queries, extreme, expected, work)
        for query in np.flatnonzero(extreme).tolist():
            distances, ids = self._rank_alone(slab, query, self.rows.size)
            everything = Neighborhoods(np.array([0, len(ids)]), distances, ids)
            if by_index:
                sort_lists(everything, by_index)
            near = everything.keeping(distances <= radii[query])
            allowance.spend(len(near.indices))
            yield np.array([query]), near

    def _neighbors_expected(self, slab: Slab, queries: Rows, limits: Floats) -> int:
        """How many a query has within its limit, going by a few of them."""
        if queries.size < 8 * _PILOT_QUERIES or self.rows.size < _FIRST_GUESS:
            return 1
        members = np.arange(_PILOT_QUERIES) * queries.size // _PILOT_QUERIES
        few = some_rows(queries, members)
        order, homes = slab.searcher.arrange(few, 1)
        counter = new_list(limits[members[order]], self.norm, 1)
        slab.searcher.search(few, order, homes, counter, np.zeros(1, bool))
        return 1 + int(counter.counts[0]) // _PILOT_QUERIES

    def _listed(
        self,
        slab: Slab,
        queries: Rows,
        members: Integers,
        homes: Integers,
        limits: Floats,
        expected: int,
        allowance: Allowance,
        stop: Array,
    ) -> Found:
        """Search again with more room if need be. Room that is not written costs no memory."""
        room = len(members) * min(self.rows.size, max(_FIRST_GUESS, 4 * expected))
        room = max(1, min(room, allowance.left // self.threads))
        found = new_list(limits[members], self.norm, room)
        slab.searcher.search(queries, members, homes, found, stop)
        allowance.spend(int(found.counts[0]))
        while found.counts[0] > len(found.pairs.ids):
            found = new_list(limits[members], self.norm, int(found.counts[0]))
            slab.searcher.search(queries, members, homes, found, stop)
        return found

    def fitted(self, values: Array) -> tuple[Rows, Array]:
        """Queries at the rows' scale, and which of them the kernels cannot answer."""
        if self.form == "cosine":
            queries = as_unit_rows(values, self.threads)
            return queries, queries.factors == 0
        if not self.exponent:
            return as_rows(values), np.zeros(len(values), bool)
        fitted, unfit = scaled(values, self.exponent)
        fitted[unfit] = 0
        return as_rows(fitted), unfit

    def _in_tasks(
        self,
        slab: Slab,
        queries: Rows,
        left_out: Array,
        k: int,
        work: Callable[[Integers, Integers, Array], Result],
    ) -> list[Result]:
        order, homes = slab.searcher.arrange(queries, self.threads)
        if left_out.any():
            order, homes = order[~left_out[order]], homes[~left_out[order]]
        seconds = scan_seconds(self.rows, self.norm, len(order))
        size = max(1, min(slab.searcher.task_size, _TASK_NEIGHBORS // k))
        # As many tasks for each thread, so that none is left to finish alone.
        fewest = -(-len(order) // size)
        count = round_up(fewest, self.threads if seconds > 5e-4 else 1)
        # A device passes over all the rows for each task, and does one task at a time.
        count = max(fewest, min(count, len(order) // getattr(slab.searcher, "least_task", 1)))
        tasks = spans(len(order), -(-len(order) // max(1, count)))
        return gather(
            lambda span, stop: work(order[span], homes[span], stop),
            tasks,
            self.threads,
            seconds,
            slab.advance,
        )

    def _may_underflow(self, queries: Rows) -> bool:
        narrow = max(self.rows.itemsize, queries.itemsize) < 8 and self.norm.power <= 2
        return not (narrow or self.form == "cosine" or self.norm.power in (1, np.inf))

    def _underflowed(self, queries: Rows, owners: Integers, ids: Integers) -> Integers:
        return owners[doubtful_pairs(as_array(self.rows), as_array(queries), owners, ids)]

    def _to_distances(self, keys: Floats) -> None:
        if self.form == "root":
            distances_from(keys, self.norm.power)
        elif self.form == "cosine":
            np.minimum(keys / 2, 2, out=keys)
        if self.exponent:
            with np.errstate(over="ignore"):
                np.ldexp(keys, -self.exponent * (1 if self.form == "root" else 2), out=keys)

    def _key_limits(self, radii: Floats) -> Floats:
        """Keys past those of all rows within the radii, and past all that may have underflowed."""
        with np.errstate(over="ignore"):
            # A distance that rounds to the radius may be a denormal step above it.
            radii = radii * MARGIN + 2.0**-1074
            if self.form != "root":
                keys = np.ldexp(radii, 1 if self.form == "cosine" else 2 * self.exponent)
            else:
                power = 1 if self.norm.power == np.inf else self.norm.power
                keys = np.ldexp(radii, self.exponent) ** power
            return np.maximum(keys * MARGIN, TINY_KEY)

    def _rank_alone(self, slab: Slab, query: int, count: int) -> tuple[Floats, Integers]:
        """At least the `count` nearest rows of a query that the searcher cannot answer."""
        wanted = min(count + 1, self.rows.size)
        if self.form == "cosine":
            distances, ids = np.full(wanted, ZERO_ROW_KEY / 2), np.arange(wanted)
        else:
            tiers = self._ranked_tiers(slab.values[query : query + 1], wanted)
            distances, ids = map(np.concatenate, zip(*tiers, strict=True))
        others = ids != (slab.first_own + query if slab.first_own >= 0 else -1)
        return distances[others], ids[others]

    def _ranked_tiers(self, query: Array, wanted: int) -> Iterator[tuple[Floats, Integers]]:
        """Rows whose keys vanish, then those with ordinary keys, then those whose keys overflow."""
        fitted, unfit = self.fitted(query)
        rows, power = as_array(self.rows), self.norm.power
        keys = keys_from(self.rows, as_array(fitted)[0], power)
        keys[:] = np.inf if unfit[0] else keys
        ids = np.flatnonzero(keys <= max(TINY_KEY, np.partition(keys, wanted - 1)[wanted - 1]))
        ordinary = ids[(keys[ids] >= TINY_KEY) & (keys[ids] < np.inf)]
        for tier in (ids[keys[ids] < TINY_KEY], ordinary, ids[keys[ids] == np.inf]):
            if tier is ordinary:
                order = ordinary[np.argsort(keys[ordinary], kind="stable")]
                self._to_distances(distances := keys[order])
                yield distances, order
            elif len(tier):
                yield rank_widely(rows, self.exponent, tier, query[0], power, self.form == "root")
