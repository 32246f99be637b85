"""A search in shards, each of which gives a pair the distance that the whole index would.

A file and a cluster differ only in how they bring each batch of queries to each shard.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.errors import NotFiniteError
from vicinal.base.memory import TooLittleMemoryError
from vicinal.kernels.neighborhoods import Neighborhoods, Ranked, flattened, in_query_order, merged
from vicinal.kernels.row_filter import RowFilter
from vicinal.kernels.topk import NO_ROW
from vicinal.search.backend import Backend, ExactBackend
from vicinal.search.engine import Engine
from vicinal.search.exact.scaling import MinkowskiSpace, RowSource, Scale, scale_of
from vicinal.search.metrics.catalog import Metric, build_backend, main_name, space_of
from vicinal.search.plan import Plan
from vicinal.search.validation import Parameters, check_finite

Collect = Callable[[slice, Any], None]  # receives a slice of the queries, and its final answer

WHOLE_METRICS = ("gower", "nan_euclidean", "precomputed")


class ShardSpec(NamedTuple):
    """What all shards or segments share, such as estimates. It pickles if the metric does."""

    metric: Metric
    parameters: Parameters
    plan: Plan
    space: MinkowskiSpace | None = None
    scale: Scale = Scale()

    def build(
        self, rows: Any, copy: bool = False, name: str = "X", scale: Scale | None = None
    ) -> ExactBackend:
        """Build the search of some rows. Without a `scale`, it chooses one for these rows."""
        if self.space:
            return Engine(rows, self.space, self.plan, copy, name, scale)
        return build_backend(self.metric, rows, dict(self.parameters), self.plan, copy, name)

    def on_host(self) -> "ShardSpec":
        return self._replace(plan=replace(self.plan, device=None)) if self.plan.device else self

    def check(self, rows: Array, name: str, first: int) -> None:
        """Refuse what is not finite, naming its place among all the rows or queries."""
        if main_name(self.metric) != "pyfunc":
            check_finite(rows, name, first)


def shard_spec(metric: Metric, source: RowSource, parameters: Parameters, plan: Plan) -> ShardSpec:
    """Work out what the shards share, and put the checked and estimated values in `parameters`."""
    if main_name(metric) in WHOLE_METRICS:
        raise TooLittleMemoryError(
            f"The metric {metric!r} needs all the rows in one machine's memory. "
            "Use another metric, or fewer rows."
        )
    space, scale = space_of(metric, source, parameters, plan), Scale()
    if space is None:  # a search of one row checks the parameters
        build_backend(metric, source.every(source.size), parameters, plan)
    elif space.form != "cosine":
        scale = scale_of(source, space.row_map)
    return ShardSpec(metric, parameters, plan, space, scale)


class Request(NamedTuple):
    """What each shard is asked: the k nearest rows, or else the rows within some radii."""

    row_filter: RowFilter
    k: int | None = None
    radii: Floats | None = None
    by_index: bool = False

    def for_queries(self, span: slice) -> "Request":
        radii = None if self.radii is None else self.radii[span]
        return self._replace(row_filter=self.row_filter.for_queries(span), radii=radii)


class Shard:
    """Some ascending `runs` of the index's rows, end to end in an array that must not change.

    Its filters, answers and errors all use the row numbers of the whole index.
    """

    def __init__(self, spec: ShardSpec, rows: Array, runs: list[slice], plan: Plan) -> None:
        self._rows, self._runs = rows, runs
        self._ends = np.cumsum([run.stop - run.start for run in runs])
        self._shifts = np.array([run.stop for run in runs]) - self._ends
        try:
            self.backend = spec._replace(plan=plan).build(rows, not spec.space, scale=spec.scale)
        except NotFiniteError as error:
            row = int(self._row_numbers(error.row))
            raise NotFiniteError("X", row, error.column, error.is_nan) from None

    @property
    def nbytes(self) -> int:
        return self.backend.nbytes(self._rows)

    def search(self, queries: Array, request: Request, so_far: Ranked) -> Ranked:
        """Merge its answer into that of the shards `so_far`, which lets it skip farther rows."""
        row_filter, k = request.row_filter.for_rows(self._runs), request.k
        if request.radii is not None:
            found = self.backend.within(queries, request.radii.copy(), False, row_filter)
        elif k:
            most, thresholds = min(k, len(self._rows)), so_far.thresholds(k)
            found = flattened(*self.backend.nearest_within(queries, most, row_filter, thresholds))
            found = found.keeping(found.indices != NO_ROW)
        numbers, ranks = self._row_numbers(found.indices), self.backend.ranks(queries, found)
        return merged([so_far, Ranked(found.offsets, found.distances, numbers, ranks)], k)

    def _row_numbers(self, positions: Any) -> Any:
        return positions + self._shifts[self._ends.searchsorted(positions, "right")]


class ShardedSearch(Backend):
    """A backend that sends its queries to the shards in batches, and joins the batches' answers."""

    @abstractmethod
    def _search(self, queries: Any, request: Request, collect: Collect) -> None: ...

    def nearest(self, queries: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        distances, ids = np.empty((len(queries), k)), integers(len(queries), k)

        def collect(span: slice, table: tuple[Floats, Integers]) -> None:
            distances[span], ids[span] = table

        self._search(queries, Request(row_filter, k), collect)
        return distances, ids

    def within(
        self, queries: Any, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        parts: list[tuple[Integers, Neighborhoods]] = []

        def collect(span: slice, lists: Neighborhoods) -> None:
            parts.append((np.arange(span.start, span.stop), lists))

        self._search(queries, Request(row_filter, radii=radii, by_index=by_index), collect)
        return in_query_order(len(queries), parts)
