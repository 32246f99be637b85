"""One part of the rows, with its own search."""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.memory import TooLittleMemoryError
from vicinal.kernels.neighborhoods import Neighborhoods, Ranked, flattened
from vicinal.kernels.row_filter import RowFilter
from vicinal.kernels.topk import NO_ROW
from vicinal.search.backend import ExactBackend
from vicinal.search.engine import Engine
from vicinal.search.exact.scaling import MinkowskiSpace, RowSource, Scale, scale_of
from vicinal.search.metrics.catalog import Metric, build_backend, main_name, space_of
from vicinal.search.metrics.inner_product import InnerProductSearch
from vicinal.search.metrics.parameters import Parameters
from vicinal.search.plan import Plan
from vicinal.search.validation import check_finite

WHOLE_METRICS = ("gower", "nan_euclidean", "precomputed")


class ShardSpec(NamedTuple):
    """What all shards share. It can be pickled if the metric can."""

    metric: Metric
    parameters: Parameters
    space: MinkowskiSpace | None
    scale: Scale
    plan: Plan

    def check(self, rows: Array, name: str, first: int) -> None:
        """Refuse what is not finite, naming its place among all the rows or queries."""
        if main_name(self.metric) != "pyfunc":
            check_finite(rows, name, first)


def shard_spec(metric: Metric, source: RowSource, parameters: Parameters, plan: Plan) -> ShardSpec:
    """Put the checked and estimated values in `parameters`."""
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
    return ShardSpec(metric, parameters, space, scale, plan)


class Shard:
    """At least one row, in an array that must not change afterward.

    Its answers number the rows from `first`, and the filters that it is given from 0.
    """

    def __init__(self, spec: ShardSpec, rows: Array, first: int, plan: Plan) -> None:
        self._size, self._first = len(rows), first
        self._engine = spec.space and Engine(rows, spec.space, plan, False, spec.scale, first)
        if self._engine:
            self._backend: ExactBackend = self._engine
            stored = self._engine.stored
            copied = not np.may_share_memory(stored.data, rows)
            self._row_bytes = stored.data.nbytes * copied + stored.factors.nbytes
        else:
            spec.check(rows, "X", first)
            self._backend = build_backend(spec.metric, rows, dict(spec.parameters), plan)
            # Beside its rows, a backend holds at most a byte a value in codes, or a bit in sets.
            codes = rows.size if isinstance(self._backend, InnerProductSearch) else rows.size // 8
            self._row_bytes = self._backend.rows().nbytes + codes + 16 * len(rows)

    @property
    def nbytes(self) -> int:
        """About how much it holds, besides the array that it was given."""
        return self._row_bytes + (self._engine.planner.nbytes if self._engine else 0)

    def expect_more(self) -> None:
        """Build at the next call what many calls would repay."""
        if self._engine:
            self._engine.planner.expect_more()

    def nearest(self, queries: Array, k: int, row_filter: RowFilter, thresholds: Floats) -> Ranked:
        """Each query's k nearest, or as many as there are. Those past a threshold may be absent."""
        k = min(k, self._size)
        if self._engine:
            distances, ids = self._engine.nearest(queries, k, row_filter, radii=thresholds)
        else:
            distances, ids = self._backend.nearest(queries, k, row_filter)
            ids[distances > thresholds[:, None]] = NO_ROW
        return self._ranked(queries, flattened(distances, ids).keeping(ids.ravel() != NO_ROW))

    def within(self, queries: Array, radii: Floats, row_filter: RowFilter) -> Ranked:
        return self._ranked(queries, self._backend.within(queries, radii, False, row_filter))

    def _ranked(self, queries: Array, found: Neighborhoods) -> Ranked:
        if self._engine:
            ranks = self._engine.ranks(queries, found)
        else:  # such a metric orders the rows by the distance itself
            ranks = np.column_stack([np.zeros(len(found.distances)), found.distances])
        return Ranked(found.offsets, found.distances, found.indices + self._first, ranks)
