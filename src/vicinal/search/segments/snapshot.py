"""The rows of an index at one moment: segments that never change, and a mask over them.

A row's place is its number among all the segments' rows, removed ones included. Each segment has
its own search, and gives a pair the distance that any other would. Their answers merge by distance.
Where two segments tie, only the keys behind the distances can decide, so the rows in question are
gathered into one segment and searched again.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask, integers
from vicinal.base.mapping import MappedFile
from vicinal.base.progress import silenced
from vicinal.kernels.neighborhoods import Neighborhoods, in_query_order, sort_lists
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.kernels.topk import NO_ROW
from vicinal.search.approximate.policy import WithRecall
from vicinal.search.backend import Backend, ExactBackend, Screening
from vicinal.search.engine import Engine
from vicinal.search.exact.scaling import MinkowskiSpace
from vicinal.search.metrics.catalog import Metric, build_backend
from vicinal.search.metrics.parameters import Parameters
from vicinal.search.plan import Plan
from vicinal.search.segments.ids import ABSENT
from vicinal.search.segments.joining import Part, joined
from vicinal.search.validation import take_rows

NO_MASK = EVERY_ROW.allowed
_COST_OF_A_MASK = 0.05  # of a search's time, even where it hides no row

Answers = list[tuple[int, Any]]  # the start of each segment that was searched, and its answer


class Builder(NamedTuple):
    """Makes the search of any rows, with what the metric took from the index's first ones."""

    metric: Metric
    parameters: Parameters
    space: MinkowskiSpace | None
    plan: Plan

    def __call__(self, rows: Any, copy: bool = False) -> ExactBackend:
        if self.space:
            return Engine(rows, self.space, self.plan, copy)
        return build_backend(self.metric, rows, dict(self.parameters), self.plan, copy)

    def on_host(self) -> "Builder":
        return self._replace(plan=replace(self.plan, device=None)) if self.plan.device else self


class Segment(NamedTuple):
    backend: Any
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


class Snapshot:
    """A backend whose answers are places. The filters that it is given exclude only own rows,
    unless it has one segment and no mask.

    `ids` has the id at each place, unless they are equal. Without `build`, rows are never gathered.
    `on_delay` is told the seconds that a query lost to the segments or the mask.
    """

    def __init__(
        self,
        segments: tuple[Segment, ...],
        ids: Array | None = None,
        mask: Mask = NO_MASK,
        build: Builder | None = None,
        file: MappedFile | None = None,
        on_delay: Callable[[float], None] | None = None,
    ) -> None:
        self.segments, self.ids, self.mask, self.file = segments, ids, mask, file
        self._build, self._on_delay = build, on_delay
        self.size = segments[-1].stop if segments else 0
        self._counts = [
            int(np.count_nonzero(mask[each.start : each.stop])) if len(mask) else each.size
            for each in segments
        ]
        self.permitted = sum(self._counts)
        self.is_compact = len(segments) == 1 and not len(mask)
        self.approximate: WithRecall | None = None  # set by an index that has a recall

    @property
    def backend(self) -> Backend:
        return self.segments[0].backend if self.is_compact else self

    def ids_at(self, places: Integers) -> Array:
        return places if self.ids is None else self.ids[places]

    def permitted_places(self) -> Integers:
        return np.flatnonzero(self.mask) if len(self.mask) else np.arange(self.size)

    def permitted_ids(self) -> Array:
        return self.ids_at(self.permitted_places())

    def reading(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Its result, provided that any mapped file has not changed."""
        return self.file.reading(function, *arguments) if self.file else function(*arguments)

    def rows(self) -> Any:
        if self.is_compact:
            return self.reading(self.segments[0].backend.rows)
        return self.take(self.permitted_places())

    def take(self, places: Integers) -> Any:
        """A copy of the rows at these places, which are in order."""
        parts: list[Part] = []
        for backend, start, stop in self.segments:
            if len(some := places[places.searchsorted(start) : places.searchsorted(stop)]):
                parts.append((backend.rows(), some - start))
        return self.reading(joined, parts)

    def among(self, mask: Mask, queries: int, k: int) -> tuple["Snapshot", Integers | None]:
        """Only the masked rows. If they repay a copy, their former places come back too."""
        masked = Snapshot(self.segments, self.ids, mask, self._build, self.file, self._on_delay)
        if not (self._build and masked.permitted and masked._repays_gathering(queries, k)):
            return masked, None
        places = masked.permitted_places()
        return self._gathered(places), places

    def compacted(self) -> "Snapshot":
        """The permitted rows as one segment, which is a copy unless they are one already."""
        if self.is_compact or not self.permitted:
            return self
        return self._gathered(self.permitted_places())

    def nearest(self, queries: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        def search(backend: Any, local: RowFilter, permitted: int) -> tuple[Floats, Integers]:
            return backend.nearest(queries, min(k, permitted), local, **_hint(backend, permitted))

        def merge(answers: Answers) -> tuple[Floats, Integers]:
            distances, places, tied = _merged_tables(answers, k)
            nearest = distances[:, :k].copy(), places[:, :k].copy()
            if len(tied):
                some, backend, local = self._candidates(places[tied], row_filter.for_queries(tied))
                nearest[0][tied], again = backend.nearest(take_rows(queries, tied), k, local)
                nearest[1][tied] = some[again]
            return nearest

        return self._merged(search, merge, row_filter)

    def within(
        self, queries: Any, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        def search(backend: Any, local: RowFilter, permitted: int) -> Neighborhoods:
            return backend.within(queries, radii, by_index, local, **_hint(backend, permitted))

        def merge(answers: Answers) -> Neighborhoods:
            found = _end_to_end(len(radii), answers)
            if by_index:
                return found
            found = _by_distance(found)
            if len(tied := _tied_lists(found, [start for start, _ in answers])):
                places, entries = found.indices, np.isin(found.owners(), tied)
                own = row_filter.for_queries(tied)
                some, backend, local = self._candidates(places[entries], own)
                again = backend.within(take_rows(queries, tied), radii[tied], False, local)
                places[entries] = some[again.indices]
            return found

        return self._merged(search, merge, row_filter)

    @property
    def counts_without_listing(self) -> bool:
        return all(isinstance(each.backend, Engine) for each in self.segments)

    def count(self, queries: Any, radii: Floats, row_filter: RowFilter) -> Integers:
        """How many rows `within` would list, if it `counts_without_listing`."""

        def search(engine: Engine, local: RowFilter, permitted: int) -> Integers:
            return engine.count(queries, radii, local, permitted)

        def merge(answers: Answers) -> Integers:
            return sum((counts for _, counts in answers), np.zeros(len(radii), np.int64))

        return self._merged(search, merge, row_filter)

    def _merged(self, search: Callable[..., Any], merge: Callable[..., Any], own: RowFilter) -> Any:
        """Search each segment that has a permitted row, and merge the answers by their starts."""
        answers, began, useful = [], perf_counter(), 0.0
        for (backend, start, _), local, permitted in self._searches(own):
            with silenced() if start else nullcontext():
                answers.append((start, search(backend, local, permitted)))
            if not start:
                useful = (perf_counter() - began) * (1 - _COST_OF_A_MASK)
        found = answers[0][1] if len(answers) == 1 and not answers[0][0] else merge(answers)
        if self._on_delay:
            self._on_delay(perf_counter() - began - useful)
        return found

    def _searches(self, own: RowFilter) -> Iterator[tuple[Segment, RowFilter, int]]:
        for segment, local, permitted in zip(
            self.segments, self._filters, self._counts, strict=True
        ):
            if not permitted:
                continue
            if len(own.excluded):
                places = own.excluded - segment.start
                here = (places >= 0) & (places < segment.size)
                local = local._replace(excluded=np.where(here, places, ABSENT))
            yield segment, local, permitted

    @cached_property
    def _filters(self) -> list[RowFilter]:
        return [
            EVERY_ROW if permitted == each.size else RowFilter(self.mask[each.start : each.stop])
            for each, permitted in zip(self.segments, self._counts, strict=True)
        ]

    def _repays_gathering(self, queries: int, k: int) -> bool:
        first = self.segments[0].backend
        if isinstance(first, Screening):
            return first.gathering_pays(queries, k, max(1, self._counts[0]))
        assert self._build
        if first.route == "streamed":
            return self._build.plan.budget().holds_copy(self.permitted, first.rows().shape[1])
        # Any other search measures every pair, masked or not.
        return self.permitted * (queries + first.queries_per_build) < self.size * queries

    def _gathered(self, places: Integers) -> "Snapshot":
        assert self._build
        segment = Segment(self._build(self.take(places)), 0, len(places))
        return Snapshot((segment,), self.ids_at(places))

    def _candidates(self, places: Integers, own: RowFilter) -> tuple[Integers, Backend, RowFilter]:
        """These places in order and once each, a search of their rows, and the filter for it."""
        assert self._build
        places = np.unique(places[places != NO_ROW])
        local = RowFilter(excluded=renumbered(own.excluded, places))
        return places, self._build.on_host()(self.take(places)), local


def renumbered(places: Integers, kept: Integers) -> Integers:
    """Where each place is among those that were kept, or ABSENT."""
    at = np.minimum(kept.searchsorted(places), len(kept) - 1)
    return np.where(kept[at] == places, at, ABSENT)


def _hint(backend: Any, permitted: int) -> dict[str, int]:
    return {"permitted": permitted} if isinstance(backend, Screening) else {}


def _merged_tables(answers: Answers, k: int) -> tuple[Floats, Integers, Integers]:
    """All distances and places in order, and the queries with a tie of segments up to the k-th."""
    distances = np.concatenate([answer[0] for _, answer in answers], axis=1)
    places = np.concatenate([answer[1] for _, answer in answers], axis=1)
    starts = np.array([start for start, _ in answers])
    starts = starts.repeat([answer[1].shape[1] for _, answer in answers])
    distances[gaps := places == NO_ROW] = np.inf
    np.add(places, starts, out=places, where=~gaps)
    lines, order = np.arange(len(places))[:, None], distances.argsort(kind="stable")
    distances, places, starts = distances[lines, order], places[lines, order], starts[order]
    ties = (distances[:, 1:] == distances[:, :-1]) & (starts[:, 1:] != starts[:, :-1])
    if not ties.any():
        return distances, places, integers(0)
    ties &= distances[:, 1:] <= distances[:, k - 1 : k]
    return distances, places, np.flatnonzero(ties.any(axis=1))


def _tied_lists(found: Neighborhoods, starts: list[int]) -> Integers:
    """The queries whose sorted lists have rows of two segments at the same distance."""
    owners, (_, distances, places) = found.owners(), found
    equal = np.flatnonzero((distances[1:] == distances[:-1]) & (owners[1:] == owners[:-1]))
    segment, following = (np.searchsorted(starts, places[at], "right") for at in (equal, equal + 1))
    return np.unique(owners[equal[segment != following]])


def _end_to_end(count: int, answers: Answers) -> Neighborhoods:
    """Each query's list from one segment after another."""
    lists = [
        (np.arange(count) * len(answers) + number, part._replace(indices=part.indices + start))
        for number, (start, part) in enumerate(answers)
    ]
    whole = in_query_order(count * max(1, len(answers)), lists)
    return whole._replace(offsets=whole.offsets[:: max(1, len(answers))].copy())


def _by_distance(found: Neighborhoods) -> Neighborhoods:
    """Equal distances keep their order."""
    order = np.arange(len(found.indices))
    sort_lists(found._replace(indices=order), by_index=False)
    return found._replace(indices=found.indices[order])
