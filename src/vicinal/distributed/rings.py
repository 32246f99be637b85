"""The tasks that answer one batch of queries.

The workers form rings, and the batch has a group of queries for each place in a ring. Each group
starts at its own place and travels round, so every worker is always busy, and all but a group's
first get its thresholds. A ring is short however many workers there are. Rings work side by side,
and their answers merge in a tree.

Every task that reads a shard is pinned to its worker. Dask would otherwise lend it to an idle one,
which would copy the shard and index it again.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from typing import Any, NamedTuple

from distributed import Future

from vicinal.base.threads import spans
from vicinal.distributed import held
from vicinal.distributed.shards import Shards
from vicinal.distributed.sources import Supply
from vicinal.distributed.work import Work

_MERGED_AT_ONCE = 8


class Question(NamedTuple):
    """What is asked of each shard."""

    search: Callable[..., Any]  # `held.nearest` or `held.within`
    k: int | None
    argument: Callable[[Work, slice], Any]  # a group's k, or its radii
    finish: Callable[[slice], held.Finish]  # from a group's merged answer to what the client gets


class Batch:
    """Submits the tasks, and fetches each group's answer as soon as it is there."""

    def __init__(
        self,
        work: Work,
        shards: Shards,
        homes: Sequence[str],
        supply: Supply,
        groups: list[slice],
        question: Question,
    ) -> None:
        self._work, self._groups, self._question = work, groups, question
        self._steps: list[tuple[Future, int]] = []
        self._searched = 0
        ends = self._travel(shards, homes, supply)
        self._ends = [self._merged(group, each) for group, each in zip(groups, ends, strict=True)]
        self._answers = [work.fetched(end) for end in self._ends]

    def _travel(
        self, shards: Shards, homes: Sequence[str], supply: Supply
    ) -> list[list[tuple[Future, str]]]:
        """For each group, its last task in each ring, and that task's worker."""
        work, groups, question = self._work, self._groups, self._question
        by_worker: dict[str, list[tuple[Future, int]]] = {}
        for home, shard, checksum in zip(homes, shards.futures, shards.checksums, strict=True):
            by_worker.setdefault(home, []).append((shard, checksum))
        workers = list(by_worker)
        rings = [workers[span] for span in spans(len(workers), len(groups))]
        first = rings[0]
        queries = [
            supply(work, homes, each, first[i % len(first)]) for i, each in enumerate(groups)
        ]
        arguments = [question.argument(work, group) for group in groups]
        ends: list[dict[int, tuple[Future, str]]] = [{} for _ in groups]
        left = [len(homes)] * len(groups)
        for ring, number, worker in _visits(rings, len(groups)):
            group, end = groups[number], ends[number]
            for shard in by_worker[worker]:
                left[number] -= 1
                finish = question.finish(group) if len(rings) == 1 and not left[number] else None
                given = queries[number], arguments[number], end[ring][0] if ring in end else None
                step = work.submit(
                    question.search, *shard, *given, finish, worker=worker, pinned=True
                )
                end[ring] = step, worker
                self._steps.append((step, group.stop - group.start))
        return [list(end.values()) for end in ends]

    def _merged(self, group: slice, parts: list[tuple[Future, str]]) -> Future:
        while len(parts) > 1:
            finish = self._question.finish(group) if len(parts) <= _MERGED_AT_ONCE else None
            sets = [parts[span] for span in spans(len(parts), _MERGED_AT_ONCE)]
            parts = [self._merge(each, finish) for each in sets]
        return parts[0][0]

    def _merge(self, parts: list[tuple[Future, str]], finish: held.Finish) -> tuple[Future, str]:
        futures, worker = [future for future, _ in parts], parts[0][1]
        arguments = futures, self._question.k, finish
        return self._work.submit(held.merge, *arguments, worker=worker, urgent=True), worker

    def searched(self) -> int:
        """How many pairs of a query and a shard are done. This lets go of their tasks."""
        steps, self._steps = self._steps, []
        for step, size in steps:
            if step.done():
                self._searched += size
            else:
                self._steps.append((step, size))
        return self._searched

    def is_answered(self, seconds: float) -> bool:
        return not wait(self._answers, seconds).not_done

    def answers(self) -> list[tuple[slice, Any]]:
        """The first group that has failed raises its error."""
        return [(g, answer.result()) for g, answer in zip(self._groups, self._answers, strict=True)]


def _visits(rings: list[list[str]], places: int) -> Iterator[tuple[int, int, str]]:
    """In order of time: a ring, a group, and the worker that it visits. A short ring has gaps."""
    for step in range(places):
        for number, ring in enumerate(rings):
            for place, worker in enumerate(ring):
                yield number, (place - step) % places, worker
