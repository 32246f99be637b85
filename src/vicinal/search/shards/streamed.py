"""A search of rows in a file, within a budget of memory.

Each batch of queries passes over the shards in order, and takes its thresholds along. The first
shards keep their sketches, so that later batches read only the rows that they verify. The others
are read and indexed again for each batch.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.mapping import MappedFile, release
from vicinal.base.memory import TooLittleMemoryError, available_memory
from vicinal.base.progress import silenced, task
from vicinal.base.threads import spans, thread_count
from vicinal.search.backend import Backend, Neighborhoods, without_own_rows
from vicinal.search.metrics.catalog import Metric, Parameters, build_backend, main_name
from vicinal.search.ordering import in_query_order, sort_lists
from vicinal.search.shards.ranked import Ranked, merged, nothing_found
from vicinal.search.shards.shard import WHOLE_METRICS, Recipe, Shard, recipe_for
from vicinal.search.survey import LocalSurvey
from vicinal.search.values import stored_type

# Shares of the budget
_FOR_A_SHARD, _FOR_A_BATCH, _FOR_KEPT_SHARDS = 0.3, 0.2, 0.5
_NEIGHBOR_BYTES = 112  # in the answer so far, in a shard's answer, and in their merge
_FEWEST_ROWS = 64
_COPIED_BYTES = 10**7  # so little is not worth depending on a file for
_BUDGET_FOR_A_THREAD = 16 * 10**6  # each has a few megabytes of scratch


def budget_of(memory: int | None) -> int:
    return memory or available_memory() // 2


def batch_size(memory: int, width: int, k: int) -> int:
    """How many queries, with k neighbors each, fit in their share of the budget."""
    return max(1, int(_FOR_A_BATCH * memory) // (64 + 12 * width + _NEIGHBOR_BYTES * k))


def most_pairs(memory: int) -> int:
    """How many neighbors a batch may have in all."""
    return int(_FOR_A_BATCH * memory) // _NEIGHBOR_BYTES


def fits_whole(metric: Metric, rows: Array, memory: int | None) -> bool:
    """Is there room for one of the `WHOLE_METRICS`? By default, it may take all that is free."""
    held = rows.nbytes if metric == "precomputed" else rows.size * (8 + rows.itemsize)
    return held < (memory or available_memory())


def file_backend(
    metric: Metric,
    rows: Array,
    file: MappedFile,
    parameters: Parameters,
    n_jobs: int | None,
    device: str | None,
    memory: int | None,
    approximate: bool,
) -> tuple[Backend, MappedFile | None]:
    """A plain search if the rows and their sketches fit, and else a streamed one.

    The file comes back too if the search goes on reading it.
    """
    file.check_unchanged()
    copy = file.writable or (memory is None and rows.nbytes <= _COPIED_BYTES)
    plain = partial(build_backend, metric, rows, False, parameters, n_jobs, device, copy)
    if not (main_name(metric) in WHOLE_METRICS and fits_whole(metric, rows, memory)):
        recipe = recipe_for(metric, LocalSurvey(rows), parameters, device)
        budget = budget_of(memory)
        # Shards cannot serve a recall, so by default it too may take all that is free.
        room = available_memory() if approximate and memory is None else budget
        if len(rows) * _row_bytes(recipe, rows) > (1 - _FOR_A_BATCH) * room:
            return StreamedSearch(rows, file, recipe, budget, n_jobs), file.watch()
    watched, backend = None if copy else file.watch(), plain()
    file.release()
    return backend, watched


def _row_bytes(recipe: Recipe, rows: Array) -> int:
    """At most what a row takes while it is searched: in the file, converted, and sketched."""
    converted = 8
    if recipe.space and not recipe.space.row_map:
        converted = 0 if recipe.scale.leaves_as_it_is(rows) else stored_type(rows.dtype).itemsize
    return rows.shape[1] * (rows.itemsize + converted + 2) + 96


class StreamedSearch:
    def __init__(
        self, rows: Array, file: MappedFile, recipe: Recipe, memory: int, n_jobs: int | None
    ) -> None:
        self._rows, self._file, self._recipe = rows, file, recipe
        self._memory = memory
        self._threads = min(thread_count(n_jobs), max(2, memory // _BUDGET_FOR_A_THREAD))
        row_bytes = _row_bytes(recipe, rows)
        if (size := int(_FOR_A_SHARD * memory) // row_bytes) < min(_FEWEST_ROWS, len(rows)):
            least = _FEWEST_ROWS * row_bytes / _FOR_A_SHARD
            raise TooLittleMemoryError(
                f"Rows of {rows.shape[1]:,} columns need at least {least // 1e6 + 1:.0f}MB of "
                "memory to search. Allow more memory."
            )
        self._spans = spans(len(rows), size)
        self._kept: dict[int, Shard] = {}
        self._has_room = True

    def rows(self) -> Array:
        return self._rows

    def nearest(self, queries: Array | None, k: int) -> tuple[Floats, Integers]:
        count, wanted = len(self._rows if queries is None else queries), k + (queries is None)
        distances, ids = np.empty((count, k)), integers(count, k)

        def visit(shard: Shard, batch: Array, _span: slice, found: Ranked) -> Ranked:
            return merged([found, shard.nearest(batch, wanted, found.thresholds(wanted))], wanted)

        def take(span: slice, found: Ranked) -> None:
            table = found.table(wanted)
            if queries is None:
                table = without_own_rows(*table, np.arange(span.start, span.stop))
            distances[span], ids[span] = table

        self._search(queries, wanted, visit, take)
        return distances, ids

    def within(self, queries: Array | None, radii: Floats, by_index: bool) -> Neighborhoods:
        parts = []

        def visit(shard: Shard, batch: Array, span: slice, found: Ranked) -> Ranked:
            return merged([found, shard.within(batch, radii[span])])

        def take(span: slice, found: Ranked) -> None:
            lists = found.lists()
            if queries is None:
                lists = lists.without_own(span.start)
            if by_index:
                sort_lists(lists, by_index)
            parts.append((np.arange(span.start, span.stop), lists))

        self._search(queries, 1, visit, take)
        return in_query_order(len(radii), parts)

    def _search(
        self,
        queries: Array | None,
        k: int,
        visit: Callable[[Shard, Array, slice, Ranked], Ranked],
        take: Callable[[slice, Ranked], None],
    ) -> None:
        source = self._rows if queries is None else queries
        size = batch_size(self._memory, source.shape[1], k)
        with task("Searching", len(source) * len(self._spans)) as advance, silenced():
            for span in spans(len(source), size):
                batch, found = np.array(source[span]), nothing_found(span.stop - span.start)
                release(source)
                self._recipe.check(batch, "X" if queries is None else "Q", span.start)
                for number in range(len(self._spans)):
                    found = visit(self._shard(number), batch, span, found)
                    self._file.check_unchanged()
                    self._stay_in_budget()
                    advance(len(batch))
                take(span, found)

    def _shard(self, number: int) -> Shard:
        if shard := self._kept.get(number):
            shard.expect_more()
            return shard
        span = self._spans[number]
        shard = self._recipe.shard(self._rows[span], span.start, self._threads)
        if self._has_room:
            self._kept[number] = shard
        return shard

    def _stay_in_budget(self) -> None:
        self._file.release()
        held = 0
        for number, shard in list(self._kept.items()):
            held += shard.nbytes
            if held > _FOR_KEPT_SHARDS * self._memory:
                self._has_room = False
                self._kept.pop(number, None)
