"""The search of a block of queries by radius, for lists of rows or for their counts."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.progress import Advance
from vicinal.kernels.neighborhoods import Neighborhoods, collected, flattened, sort_lists
from vicinal.kernels.rows import TINY_KEY, some_rows
from vicinal.kernels.topk import Collector, new_list
from vicinal.search.exact.searcher import NEVER_STOP, HostSearcher, Searcher, in_tasks, pilot_rows
from vicinal.search.exact.stored import QueryBlock, StoredRows

_PILOT_QUERIES, _FIRST_GUESS = 8, 1024

Part = tuple[Integers, Neighborhoods]  # some of the queries, and their answers


class TooManyPairsError(Exception):
    """A search by radius was given up. Fewer queries may fit."""


class PairLimit:
    """A cap on the pairs that a search by radius lists, since only the search can count them.

    The threads of a search share one, and spend it before they hold their pairs.
    """

    def __init__(self, pairs: int = sys.maxsize) -> None:
        self.left = pairs

    def spend(self, pairs: int) -> None:
        self.left -= pairs
        if self.left < 0:
            raise TooManyPairsError


_pair_limit: ContextVar[PairLimit | None] = ContextVar("pair_limit", default=None)


def current_pair_limit() -> PairLimit:
    return _pair_limit.get() or PairLimit()


@contextmanager
def limiting_pairs(pairs: int) -> Iterator[None]:
    """Let this thread's searches in the block list this many pairs together."""
    token = _pair_limit.set(PairLimit(pairs))
    try:
        yield
    finally:
        _pair_limit.reset(token)


def list_with_enough_room(
    search: Callable[[int], Collector],
    queries: int,
    rows: int,
    pair_limit: PairLimit,
    threads: int,
    expected: int = 1,
) -> Collector:
    """Call `search` with room for some number of pairs, and again with more if they did not fit.

    Each query should list about `expected` rows. Room that is not written costs no memory.
    """
    room = queries * min(rows, max(_FIRST_GUESS, 4 * expected))
    found = search(max(1, min(room, pair_limit.left // threads)))
    pair_limit.spend(int(found.counts[0]))
    while found.counts[0] > len(found.pairs.ids):
        found = search(int(found.counts[0]))
    return found


class RadiusSearch:
    """`reconsider` chooses the searcher again, from the rows that a query will list and tally."""

    def __init__(
        self,
        rows: StoredRows,
        block: QueryBlock,
        radii: Floats,
        searcher: Searcher,
        reconsider: Callable[[Searcher, int, int], Searcher],
        counting: bool,
    ) -> None:
        self._rows, self._block, self._radii = rows, block, radii
        self._limits, self._pair_limit = rows.key_limits(radii), current_pair_limit()
        tallying = counting and isinstance(searcher, HostSearcher)
        self._safe_keys = rows.safe_keys(radii, self._limits) if tallying else None
        self._listed, self._tallied = self._expected(searcher)
        self._searcher = reconsider(searcher, self._listed, self._tallied)

    def lists(self, by_index: bool, advance: Advance) -> Iterator[Part]:
        """Yield the answers in parts. An extreme query comes twice, and is empty the first time."""

        def work(members: Integers, homes: Integers, stop: Array) -> Part:
            part = collected(self._search(members, homes, stop))
            if not (by_index and self._searcher.lists_by_index):
                sort_lists(part, by_index)
            return members, self._within_radii(members, part)

        yield from self._in_tasks(work, advance)
        for query, part in self._extremes():
            if by_index:
                sort_lists(part, by_index)
            yield np.array([query]), part

    def counts(self, advance: Advance) -> Integers:
        counts = integers(len(self._radii))

        def work(members: Integers, homes: Integers, stop: Array) -> None:
            found = self._search(members, homes, stop)
            part = self._within_radii(members, collected(found))
            counts[members] = np.diff(part.offsets) + (found.tallies if len(found.tallies) else 0)

        self._in_tasks(work, advance)
        for query, part in self._extremes():
            counts[query] = len(part.indices)
        return counts

    def _new_collector(self, members: Integers, room: int) -> Collector:
        row_filter = self._block.row_filter.for_queries(members)
        found = new_list(self._limits[members], self._rows.norm, row_filter, room)
        if self._safe_keys is None:
            return found
        return found._replace(safe_keys=self._safe_keys[members], tallies=np.zeros_like(members))

    def _expected(self, searcher: Searcher) -> tuple[int, int]:
        """How many rows a query lists and how many it tallies, going by a few of them."""
        if len(self._radii) < 8 * _PILOT_QUERIES or self._rows.stored.size < _FIRST_GUESS:
            return 1, 0
        members = pilot_rows(_PILOT_QUERIES, len(self._radii))
        few = some_rows(self._block.scaled, members)
        order, homes = searcher.arrange(few, 1)
        found = self._new_collector(members[order], 1)
        searcher.search(few, order, homes, found, NEVER_STOP)
        listed, tallied = int(found.counts[0]), int(found.tallies.sum())
        return 1 + listed // _PILOT_QUERIES, tallied // _PILOT_QUERIES

    def _in_tasks(
        self, work: Callable[[Integers, Integers, Array], Any], advance: Advance
    ) -> list[Any]:
        count, searcher = len(self._radii), self._searcher
        seconds = searcher.seconds(count, 1) + count * (2e-8 * self._listed + 1e-9 * self._tallied)
        return in_tasks(
            searcher, self._block, work, self._listed, self._rows.threads, seconds, advance
        )

    def _search(self, members: Integers, homes: Integers, stop: Array) -> Collector:
        def search(room: int) -> Collector:
            found = self._new_collector(members, room)
            self._searcher.search(self._block.scaled, members, homes, found, stop)
            return found

        size, threads = self._rows.stored.size, self._rows.threads
        return list_with_enough_room(
            search, len(members), size, self._pair_limit, threads, self._listed
        )

    def _within_radii(self, members: Integers, part: Neighborhoods) -> Neighborhoods:
        """Turn the keys into distances, and keep those in range. Extreme queries keep none."""
        rows, block, sizes = self._rows, self._block, np.diff(part.offsets)
        owners = np.repeat(members, sizes)
        block.extreme[owners[part.distances == np.inf]] = True
        if rows.may_underflow(block):
            tiny = np.flatnonzero(part.distances < TINY_KEY)
            rows.mark_underflow(block, owners[tiny], part.indices[tiny])
        rows.to_distances(part.distances)
        cutoffs = np.where(block.extreme[members], -1, self._radii[members])
        return part.keeping(part.distances <= np.repeat(cutoffs, sizes))

    def _extremes(self) -> Iterator[tuple[int, Neighborhoods]]:
        for query in np.flatnonzero(self._block.extreme).tolist():
            distances, ids = self._rows.answer_alone(self._block, query, self._rows.stored.size)
            near = flattened(distances[None], ids[None]).keeping(distances <= self._radii[query])
            self._pair_limit.spend(len(near.indices))
            yield query, near
