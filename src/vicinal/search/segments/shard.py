"""The search of one part of the rows, which gives each pair the distance that the whole would."""

from dataclasses import replace
from typing import Any, NamedTuple

from vicinal.base.arrays import Array, Floats
from vicinal.base.errors import NotFiniteError
from vicinal.base.memory import TooLittleMemoryError
from vicinal.kernels.neighborhoods import Neighborhoods, Ranked, flattened
from vicinal.kernels.row_filter import RowFilter
from vicinal.kernels.topk import NO_ROW
from vicinal.search.backend import ExactBackend
from vicinal.search.engine import Engine
from vicinal.search.exact.scaling import MinkowskiSpace, RowSource, Scale, scale_of
from vicinal.search.metrics.catalog import Metric, build_backend, main_name, space_of
from vicinal.search.plan import Plan
from vicinal.search.validation import Parameters, check_finite

WHOLE_METRICS = ("gower", "nan_euclidean", "precomputed")


class ShardSpec(NamedTuple):
    """What the metric took from the rows, for all parts. It can be pickled if the metric can."""

    metric: Metric
    parameters: Parameters
    plan: Plan
    space: MinkowskiSpace | None = None
    scale: Scale = Scale()

    def build(
        self, rows: Any, copy: bool = False, name: str = "X", scale: Scale | None = None
    ) -> ExactBackend:
        """The search of any rows. Without a `scale`, it takes its own."""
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
    return ShardSpec(metric, parameters, plan, space, scale)


class Shard:
    """At least one row, in an array that must not change afterward.

    Its answers number the rows from `first`, and the filters that it is given from 0.
    """

    def __init__(self, spec: ShardSpec, rows: Array, first: int, plan: Plan) -> None:
        self._rows, self._first = rows, first
        try:
            self.backend = spec._replace(plan=plan).build(rows, not spec.space, scale=spec.scale)
        except NotFiniteError as error:
            raise NotFiniteError("X", first + error.row, error.column, error.is_nan) from None

    @property
    def nbytes(self) -> int:
        return self.backend.nbytes(self._rows)

    def nearest(self, queries: Array, k: int, row_filter: RowFilter, thresholds: Floats) -> Ranked:
        """Each query's k nearest, or as many as there are. Those past a threshold may be absent."""
        k = min(k, len(self._rows))
        found = flattened(*self.backend.nearest_within(queries, k, row_filter, thresholds))
        return self._ranked(queries, found.keeping(found.indices != NO_ROW))

    def within(self, queries: Array, radii: Floats, row_filter: RowFilter) -> Ranked:
        return self._ranked(queries, self.backend.within(queries, radii, False, row_filter))

    def _ranked(self, queries: Array, found: Neighborhoods) -> Ranked:
        ranks = self.backend.ranks(queries, found)
        return Ranked(found.offsets, found.distances, found.indices + self._first, ranks)
