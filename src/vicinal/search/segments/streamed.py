"""A search of rows in a file, within a budget of memory.

Each batch of queries passes over the shards in order, and takes its thresholds along. The first
shards keep their sketches, so that later batches read only the rows that they verify. The others
are read and indexed again for each batch.
"""

from dataclasses import replace

import numpy as np

from vicinal.base.arrays import Array
from vicinal.base.mapping import MappedFile, release
from vicinal.base.memory import available_memory
from vicinal.base.progress import silenced, task
from vicinal.base.threads import spans
from vicinal.kernels.neighborhoods import nothing_found
from vicinal.search.backend import ExactBackend
from vicinal.search.exact.scaling import ArraySource
from vicinal.search.exact.searcher import Route
from vicinal.search.metrics.catalog import Metric, build_backend, main_name
from vicinal.search.segments.shard import (
    WHOLE_METRICS,
    Collect,
    Request,
    Shard,
    ShardedSearch,
    ShardSpec,
    shard_spec,
)
from vicinal.search.validation import is_readable, stored_type


def fits_whole(metric: Metric, rows: Array, memory: int | None) -> bool:
    """Is there room for one of the `WHOLE_METRICS`? By default, it may take all that is free."""
    held = rows.nbytes if metric == "precomputed" else rows.size * (8 + rows.itemsize)
    return held < (memory or available_memory())


def file_backend(
    spec: ShardSpec, rows: Array, file: MappedFile, approximate: bool
) -> tuple[ExactBackend, MappedFile | None]:
    """A plain search if the rows and their sketches fit, and else a streamed one.

    The file comes back too if the search goes on reading it.
    """
    metric, parameters, plan = spec.metric, spec.parameters, spec.plan
    file.check_unchanged()
    if not (main_name(metric) in WHOLE_METRICS and fits_whole(metric, rows, plan.memory)):
        spec = shard_spec(metric, ArraySource(rows), parameters, plan)
        if size := plan.shard_size(rows.shape, _row_bytes(spec, rows), approximate):
            return StreamedSearch(rows, file, spec, size), file.watch()
    copy = file.writable or plan.copies_file(rows.nbytes)
    watched = None if copy else file.watch()
    backend = build_backend(metric, rows, parameters, plan, copy)
    file.release()
    return backend, watched


def _row_bytes(spec: ShardSpec, rows: Array) -> int:
    """At most what a row takes while it is searched: in the file, converted, and sketched."""
    converted = 8
    if spec.space and not spec.space.row_map:
        in_place = is_readable(rows) and spec.scale.offsets is None and not spec.scale.exponent
        converted = 0 if in_place else stored_type(rows.dtype).itemsize
    return rows.shape[1] * (rows.itemsize + converted + 2) + 96


class StreamedSearch(ShardedSearch, ExactBackend):
    route: Route = "streamed"

    def __init__(self, rows: Array, file: MappedFile, spec: ShardSpec, shard_size: int) -> None:
        self._rows, self._file, self._spec = rows, file, spec
        self.space, self._budget = spec.space, spec.plan.budget()
        self._plan = replace(spec.plan, most_threads=self._budget.most_threads())
        self._spans = spans(len(rows), shard_size)
        self._kept: dict[int, Shard] = {}
        self._has_room = True
        self.is_indivisible = spec.scale.rounds(spec.space.power) if spec.space else False

    def rows(self) -> Array:
        return self._rows

    def gathering_pays(self, queries: int, k: int, permitted: int) -> bool:
        return self._plan.budget().holds_copy(permitted, self._rows.shape[1])

    def _search(self, queries: Array, request: Request, collect: Collect) -> None:
        size = self._budget.batch_size(queries.shape[1], request.k or 1)
        name = "X" if np.may_share_memory(queries, self._rows) else "Q"
        with task("Searching", len(queries) * len(self._spans)) as advance, silenced():
            for span in spans(len(queries), size):
                batch, found = np.array(queries[span]), nothing_found(span.stop - span.start)
                release(queries)
                self._spec.check(batch, name, span.start)
                for number in range(len(self._spans)):
                    found = self._shard(number).search(batch, request.for_queries(span), found)
                    self._file.check_unchanged()
                    self._stay_in_budget()
                    advance(len(batch))
                collect(span, found.final(request.k, request.by_index))

    def _shard(self, number: int) -> Shard:
        if shard := self._kept.get(number):
            shard.backend.expect_more()
            return shard
        span = self._spans[number]
        shard = Shard(self._spec, self._rows[span], [span], self._plan)
        if self._has_room:
            self._kept[number] = shard
        return shard

    def _stay_in_budget(self) -> None:
        self._file.release()
        held = 0
        for number, shard in list(self._kept.items()):
            held += shard.nbytes
            if not self._budget.keeps_shards(held):
                self._has_room = False
                self._kept.pop(number, None)
