"""The rows of an index at one moment: segments that never change, and a mask over them.

A row's place is its number among all the segments' rows, removed ones included. Each segment has
its own search, and gives a pair the distance that any other would. Their answers merge by distance.
Where two segments tie, only the keys behind the distances can decide, so the rows in question are
gathered into one segment and searched again.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask, integers, is_sparse
from vicinal.base.mapping import MappedFile
from vicinal.base.progress import silenced
from vicinal.kernels.neighborhoods import Neighborhoods, in_query_order, sort_lists
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.kernels.topk import NO_ROW
from vicinal.search.approximate.policy import ApproximateSearch
from vicinal.search.backend import Backend, Screening
from vicinal.search.engine import Engine
from vicinal.search.segments.ids import ABSENT
from vicinal.search.segments.shard import ShardSpec
from vicinal.search.validation import take_rows

NO_MASK = EVERY_ROW.allowed
_COST_OF_A_MASK = 0.05  # the share of a search's time, even where the mask hides no row

Answers = list[tuple[int, Any]]  # the start of each segment that was searched, and its answer


class Segment(NamedTuple):
    backend: Any
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


class Snapshot(Backend):
    """A backend whose answers are places. The filters that it is given exclude only own rows,
    unless it has one segment and no mask.

    `ids` has the id at each place, unless they are equal. Without `spec`, rows are never gathered.
    `on_delay` is told the seconds that a query lost to the segments or the mask.
    """

    def __init__(
        self,
        segments: tuple[Segment, ...],
        ids: Array | None = None,
        mask: Mask = NO_MASK,
        spec: ShardSpec | None = None,
        file: MappedFile | None = None,
        on_delay: Callable[[float], None] | None = None,
    ) -> None:
        self.segments, self.ids, self.mask, self.file = segments, ids, mask, file
        self._spec, self._on_delay = spec, on_delay
        self.size = segments[-1].stop if segments else 0
        self._counts = [
            int(np.count_nonzero(mask[each.start : each.stop])) if len(mask) else each.size
            for each in segments
        ]
        self.permitted = sum(self._counts)
        self.is_compact = len(segments) == 1 and not len(mask)
        self.approximate: ApproximateSearch | None = None  # set by an index that has a recall

    @property
    def backend(self) -> Backend:
        return self.segments[0].backend if self.is_compact else self

    def ids_at(self, places: Integers) -> Array:
        return places if self.ids is None else self.ids[places]

    def permitted_places(self) -> Integers:
        return np.flatnonzero(self.mask) if len(self.mask) else np.arange(self.size)

    def reading(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the function, and check that any mapped file has not changed."""
        return self.file.reading(function, *arguments) if self.file else function(*arguments)

    def rows(self) -> Any:
        if self.is_compact:
            return self.reading(self.segments[0].backend.rows)
        return self.take(self.permitted_places())

    def take(self, places: Integers) -> Any:
        """A copy of the rows at these places, which are in order."""
        parts = []
        for backend, start, stop in self.segments:
            if len(some := places[places.searchsorted(start) : places.searchsorted(stop)]):
                parts.append((backend.rows(), some - start))
        return self.reading(joined, parts)

    def among(self, mask: Mask, queries: int, k: int) -> tuple["Snapshot", Integers | None]:
        """Keep only the rows in the mask. If they are copied, also return their former places."""
        masked = Snapshot(self.segments, self.ids, mask, self._spec, self.file, self._on_delay)
        if not (self._spec and masked.permitted):
            return masked, None
        if self.segments[0].backend.gathering_pays(queries, k, max(1, masked._counts[0])):
            return masked.compacted(), masked.permitted_places()
        return masked, None

    def compacted(self) -> "Snapshot":
        """The permitted rows as one segment, which is a copy unless they are one already."""
        if self.is_compact or not self.permitted:
            return self
        assert self._spec
        places = self.permitted_places()
        segment = Segment(self._spec.build(self.take(places)), 0, len(places))
        return Snapshot((segment,), self.ids_at(places))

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
        for (backend, start, stop), permitted in zip(self.segments, self._counts, strict=True):
            if not permitted:
                continue
            local = EVERY_ROW if permitted == stop - start else RowFilter(self.mask[start:stop])
            if len(own.excluded):
                here = (start <= own.excluded) & (own.excluded < stop)
                local = local._replace(excluded=np.where(here, own.excluded - start, ABSENT))
            with silenced() if start else nullcontext():
                answers.append((start, search(backend, local, permitted)))
            if not start:
                useful = (perf_counter() - began) * (1 - _COST_OF_A_MASK)
        found = answers[0][1] if len(answers) == 1 and not answers[0][0] else merge(answers)
        if self._on_delay:
            self._on_delay(perf_counter() - began - useful)
        return found

    def _candidates(self, places: Integers, own: RowFilter) -> tuple[Integers, Backend, RowFilter]:
        """These places in order and once each, a search of their rows, and the filter for it."""
        assert self._spec
        places = np.unique(places[places != NO_ROW])
        local = RowFilter(excluded=renumbered(own.excluded, places))
        return places, self._spec.on_host().build(self.take(places)), local


def renumbered(places: Integers, kept: Integers) -> Integers:
    """Where each place is among those that were kept, or ABSENT."""
    at = np.minimum(kept.searchsorted(places), len(kept) - 1)
    return np.where(kept[at] == places, at, ABSENT)


def _hint(backend: Any, permitted: int) -> dict[str, int]:
    """Tell a backend that chooses between a scan and a screen how many rows are permitted."""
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


def joined(parts: Sequence[tuple[Any, Integers | None]]) -> Any:
    """A copy of some rows of each array, or of all for None. All are dense, or all sparse."""
    if is_sparse(parts[0][0]):
        from scipy.sparse import vstack

        return vstack([rows if some is None else rows[some] for rows, some in parts], "csr")
    sizes = [len(rows if some is None else some) for rows, some in parts]
    arrays, start = [rows for rows, _ in parts], 0
    whole = np.empty((sum(sizes), arrays[0].shape[1]), _common_type(arrays))
    for (rows, some), size in zip(parts, sizes, strict=True):
        if some is not None and rows.dtype == whole.dtype and rows.flags.c_contiguous:
            rows.take(some, 0, whole[start : start + size], "clip")  # with no second copy
        else:
            whole[start : start + size] = rows if some is None else rows[some]
        start += size
    return whole


def narrowed(rows: Array, dtype: np.dtype[Any]) -> Array:
    """The rows in this type, if it is smaller and holds them."""
    is_smaller = dtype.itemsize < rows.itemsize and {dtype.kind, rows.dtype.kind} <= set("iuf")
    return rows.astype(dtype) if is_smaller and _holds(dtype, rows) else rows


def _common_type(arrays: list[Array]) -> np.dtype[Any]:
    """The first of their types that holds every value, so that a row from a list widens none."""
    types = list(dict.fromkeys(array.dtype for array in arrays))
    if len(types) > 1 and any(dtype.kind not in "biuf" for dtype in types):
        return np.dtype(object)
    fitting = (dtype for dtype in types if all(_holds(dtype, array) for array in arrays))
    return next(fitting, None) or np.result_type(*types)


def _holds(dtype: np.dtype[Any], array: Array) -> bool:
    if array.dtype == dtype or (np.can_cast(array.dtype, dtype) and array.itemsize < 8):
        return True
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        # NumPy compares large integers with floats only after rounding, hence the way back.
        return all(np.array_equal(each, array, True) for each in (cast, cast.astype(array.dtype)))
