"""The backend of a distributed index: batches go out, and answers come back in order."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.errors import InputError
from vicinal.base.progress import Advance, task
from vicinal.base.threads import spans
from vicinal.distributed import held
from vicinal.distributed.rings import Batch, Question
from vicinal.distributed.shards import Shards
from vicinal.distributed.sources import RemoteRows, ShardRows, Supply, local_supply
from vicinal.distributed.waiting import SECONDS_BETWEEN_LOOKS, Waiter, losses_explained
from vicinal.distributed.work import Work
from vicinal.search.backend import Neighborhoods, without_own_rows
from vicinal.search.ordering import sort_lists
from vicinal.search.shards.ranked import Ranked

Queries = Array | RemoteRows
Take = Callable[..., None]

_LONGEST_RING = 8
_LEAST_GROUP = 1024  # queries. For fewer, thresholds save less than the added tasks cost.
_LARGEST_GROUP, _GROUP_VALUES = 1 << 18, 1 << 23
_BATCHES_AHEAD = 2
_MOST_ATTEMPTS = 4


class ClusterSearch:
    def __init__(self, shards: Shards) -> None:
        self._shards = shards

    def rows(self) -> ShardRows:
        return ShardRows(self._shards)

    def nearest(self, queries: Queries | None, k: int) -> tuple[Floats, Integers]:
        own, source = queries is None, self.rows() if queries is None else queries
        distances, ids = np.empty((len(source), k)), integers(len(source), k)
        wanted = k + own

        def finish(group: slice) -> held.Finish:
            return partial(_as_table, wanted, group if own else None)

        def take(group: slice, table: tuple[Floats, Integers]) -> None:
            distances[group], ids[group] = table

        self._search(source, Question(held.nearest, wanted, lambda *_: wanted, finish), take)
        return distances, ids

    def within(self, queries: Queries | None, radii: Floats, by_index: bool) -> Neighborhoods:
        own, source = queries is None, self.rows() if queries is None else queries
        offsets, distances, ids = np.zeros(len(source) + 1, np.int64), [np.empty(0)], [integers(0)]

        def finish(group: slice) -> held.Finish:
            return partial(_as_lists, by_index, group if own else None)

        def take(group: slice, lists: Neighborhoods) -> None:
            offsets[group.start : group.stop + 1] = offsets[group.start] + lists.offsets
            distances.append(lists.distances)
            ids.append(lists.indices)

        question = Question(held.within, None, lambda work, group: work.send(radii[group]), finish)
        self._search(source, question, take)
        return Neighborhoods(offsets, np.concatenate(distances), np.concatenate(ids))

    def _search(self, source: Queries, question: Question, take: Take) -> None:
        """Hand over each group's answer, in order."""
        shards, count = self._shards, len(source)
        homes = shards.homes()
        if not count:
            return
        # Radii need no thresholds, and a metric that measures every pair cannot use them.
        travels = question.k is not None and shards.recipe.space is not None
        places = max(1, min(_LONGEST_RING * travels, len(set(homes)), count // _LEAST_GROUP))
        most = min(_LARGEST_GROUP, _GROUP_VALUES // max(shards.shape[1], 4 * (question.k or 8)))
        batches = [_split(batch, places) for batch in spans(count, places * max(1, most))]
        with Work(shards.client) as work, task("Searching", count * len(homes)) as advance:
            if isinstance(source, RemoteRows):
                supply = source.supply(work)
            else:
                supply = local_supply(source, shards.recipe)
            with losses_explained():
                _Run(shards, supply, question, advance).answer(batches, homes, take)


def _split(batch: slice, places: int) -> list[slice]:
    size = batch.stop - batch.start
    groups = spans(size, -(-size // places))
    return [slice(batch.start + group.start, batch.start + group.stop) for group in groups]


class _Run:
    """Keeps the workers supplied with batches. If a shard leaves its worker, as when that dies,
    the batches under way start again where the shards then are."""

    def __init__(
        self, shards: Shards, supply: Supply, question: Question, advance: Advance
    ) -> None:
        self._shards, self._supply, self._question = shards, supply, question
        self._advance, self._shown, self._answered = advance, 0, 0

    def answer(self, batches: list[list[slice]], homes: list[str], take: Take) -> None:
        left, attempts = deque(batches), 1
        while left:
            before = len(left)
            if not self._attempt(left, homes, take):
                attempts = 1 + (attempts if len(left) == before else 1)
                if attempts > _MOST_ATTEMPTS:
                    raise InputError(
                        f"Workers were lost {_MOST_ATTEMPTS} times during the same queries, "
                        "perhaps for lack of memory. Look at their logs, and give them more "
                        "memory, or lower k or the radius."
                    )
                homes = self._shards.homes()

    def _attempt(self, left: deque[list[slice]], homes: list[str], take: Take) -> bool:
        """Answer batches and remove them, until none is left or a shard has moved."""
        shards, works, running = self._shards, deque[Work](), deque[Batch]()
        try:
            while left:
                while len(running) < min(_BATCHES_AHEAD, len(left)):
                    works.append(Work(shards.client))
                    asked = self._supply, left[len(running)], self._question
                    running.append(Batch(works[-1], shards, homes, *asked))
                waiter = Waiter(shards.client)
                while not running[0].is_answered(SECONDS_BETWEEN_LOOKS):
                    if not shards.are_at(homes):
                        return False
                    self._show(sum(batch.searched() for batch in running))
                    waiter.check(self._shown)
                for group, answer in running.popleft().answers():
                    take(group, answer)
                    self._answered += (group.stop - group.start) * len(homes)
                works.popleft().release()
                left.popleft()
                self._show(0)
        finally:
            for work in works:
                work.release()
        return True

    def _show(self, under_way: int) -> None:
        done = max(self._shown, self._answered + under_way)
        self._advance(done - self._shown)
        self._shown = done


def _as_table(k: int, own: slice | None, found: Ranked) -> tuple[Floats, Integers]:
    table = found.table(k)
    return without_own_rows(*table, np.arange(own.start, own.stop)) if own else table


def _as_lists(by_index: bool, own: slice | None, found: Ranked) -> Neighborhoods:
    lists = found.lists()
    if own:
        lists = lists.without_own(own.start)
    if by_index:
        sort_lists(lists, by_index)
    return lists
