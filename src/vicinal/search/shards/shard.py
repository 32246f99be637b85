"""One part of the rows, with its own search."""

from typing import NamedTuple, Protocol

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.memory import TooLittleMemoryError
from vicinal.base.threads import thread_count
from vicinal.search.backend import Neighborhoods, flattened
from vicinal.search.collect import NO_ROW
from vicinal.search.metrics.catalog import Metric, Parameters, build_backend, main_name, space_of
from vicinal.search.metrics.mapped import Space
from vicinal.search.minkowski import MinkowskiSearch
from vicinal.search.scale import Scale, scale_of
from vicinal.search.shards.ranked import Ranked
from vicinal.search.survey import Survey
from vicinal.search.values import check_finite

WHOLE_METRICS = ("gower", "nan_euclidean", "precomputed")


class Shard(Protocol):
    """Its answers count its rows from `first`."""

    @property
    def nbytes(self) -> int:
        """About how much it holds, besides the array that it was given."""

    def expect_more(self) -> None:
        """Build at the next call what many calls would repay."""

    def nearest(self, queries: Array, k: int, thresholds: Floats | None = None) -> Ranked:
        """Each query's k nearest, or as many as there are. Those past a threshold may be absent."""

    def within(self, queries: Array, radii: Floats) -> Ranked: ...


class Recipe(NamedTuple):
    """What all shards share. It can be pickled if the metric can."""

    metric: Metric
    parameters: Parameters
    space: Space | None
    scale: Scale
    device: str | None

    def shard(self, rows: Array, first: int, n_jobs: int | None) -> Shard:
        """Index at least one row. The array must not change afterward."""
        if self.space:
            return _MinkowskiShard(self, self.space, rows, first, n_jobs)
        return _MeasuringShard(self, rows, first, n_jobs)

    def check(self, rows: Array, name: str, first: int) -> None:
        """Refuse what is not finite, naming its place among all the rows or queries."""
        if main_name(self.metric) != "pyfunc":
            check_finite(rows, name, first)


def recipe_for(
    metric: Metric, survey: Survey, parameters: Parameters, device: str | None = None
) -> Recipe:
    """Put the checked and estimated values in `parameters`."""
    if main_name(metric) in WHOLE_METRICS:
        raise TooLittleMemoryError(
            f"The metric {metric!r} needs all the rows in one machine's memory. "
            "Use another metric, or fewer rows."
        )
    space, scale = space_of(metric, survey, parameters, device), Scale()
    if space is None:  # a search of one row checks the parameters
        build_backend(metric, survey.every(survey.size), False, parameters, 1)
    elif space.form != "cosine":
        scale = scale_of(survey, space.row_map)
    return Recipe(metric, parameters, space, scale, device)


class _MinkowskiShard:
    def __init__(
        self, recipe: Recipe, space: Space, rows: Array, first: int, n_jobs: int | None
    ) -> None:
        self._space, self._first, self._threads = space, first, thread_count(n_jobs)
        self._search = MinkowskiSearch(
            space.mapped(rows, "X", self._threads, first),
            space.power,
            n_jobs,
            space.form,
            device=recipe.device,
            copy=False,
            scale=recipe.scale,
            first_row=first,
        )
        stored = self._search.engine.rows
        copied = not np.may_share_memory(stored.data, rows)
        self._row_bytes = stored.data.nbytes * copied + stored.factors.nbytes

    @property
    def nbytes(self) -> int:
        return self._row_bytes + self._search.engine.planner.nbytes

    def expect_more(self) -> None:
        self._search.engine.planner.build_at_next_call = True

    def nearest(self, queries: Array, k: int, thresholds: Floats | None = None) -> Ranked:
        space, search = self._space, self._search
        points = space.mapped(queries, "Q", self._threads)
        radii = None if thresholds is None else space.mapped_radii(thresholds)
        found = flattened(*search.nearest(points, min(k, search.engine.rows.size), radii=radii))
        found = found.keeping(found.indices != NO_ROW)
        return self._ranked(points, found._replace(distances=space.distances(found.distances)))

    def within(self, queries: Array, radii: Floats) -> Ranked:
        points = self._space.mapped(queries, "Q", self._threads)
        return self._ranked(points, self._space.within(self._search, points, radii, False))

    def _ranked(self, points: Array, found: Neighborhoods) -> Ranked:
        ranks = self._search.ranks(points, found)
        return Ranked(found.offsets, found.distances, found.indices + self._first, ranks)


class _MeasuringShard:
    """For metrics that measure every pair, and order the rows by the distance itself."""

    def __init__(self, recipe: Recipe, rows: Array, first: int, n_jobs: int | None) -> None:
        recipe.check(rows, "X", first)
        self._backend = build_backend(recipe.metric, rows, False, dict(recipe.parameters), n_jobs)
        self._size, self._first = len(rows), first
        self.nbytes = self._backend.rows().nbytes + rows.size // 8 + 16 * len(rows)

    def expect_more(self) -> None:
        """There is nothing to build."""

    def nearest(self, queries: Array, k: int, thresholds: Floats | None = None) -> Ranked:
        found = flattened(*self._backend.nearest(queries, min(k, self._size)))
        if thresholds is not None:
            found = found.keeping(found.distances <= thresholds[found.owners()])
        return self._ranked(found)

    def within(self, queries: Array, radii: Floats) -> Ranked:
        return self._ranked(self._backend.within(queries, radii, False))

    def _ranked(self, found: Neighborhoods) -> Ranked:
        ranks = np.column_stack([np.zeros(len(found.distances)), found.distances])
        return Ranked(found.offsets, found.distances, found.indices + self._first, ranks)
