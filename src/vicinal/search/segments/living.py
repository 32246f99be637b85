"""Rows that are added and removed while other threads query them.

A change touches no segment. A removed row is masked, and added rows wait until a query makes a
small segment of them. Once changes or queries have lost as much time to this as it would take, a
thread compacts the rows into one segment, and swaps that in.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Thread
from typing import Any
from weakref import ref

import numpy as np

from vicinal.base.arrays import Array, Mask
from vicinal.base.errors import InputError
from vicinal.base.mapping import MappedFile
from vicinal.base.threads import ForkSafeLock
from vicinal.search.backend import ExactBackend, Screening
from vicinal.search.segments.ids import IdTable, check_distinct
from vicinal.search.segments.joining import joined
from vicinal.search.segments.snapshot import NO_MASK, Builder, Segment, Snapshot

_SHARE_CHANGED = 1 / 16  # of the rows, by which a compaction is due even with no query
_SMALL_SEGMENT = 1 << 16  # values, which take less time to copy than to search apart


@dataclass(slots=True)
class _State:
    """A compaction replaces it whole, so that not even a fork sees half of that."""

    ids: IdTable
    segments: list[Segment]
    file: MappedFile | None = None  # of the first segment
    # Extreme values make a search take a scale from all its rows, which affects the rounding.
    is_indivisible: bool = False
    waiting: list[Any] = field(default_factory=list)
    snapshot: Snapshot | None = None


class LivingRows:
    """It has no rows until it is started or added to."""

    def __init__(self, build: Builder) -> None:
        self.build, self.is_streamed, self._row_values = build, False, 1.0
        self._state = _State(IdTable(0, None, 0), [])
        self._lock, self._compacting = ForkSafeLock(), ForkSafeLock()
        self._compactor: Thread | None = None
        self._debt = 0.0  # in compactions

    def __len__(self) -> int:
        return self._state.ids.count

    @property
    def next_id(self) -> int:
        return self._state.ids.next_id

    @property
    def seconds_to_compact(self) -> float:
        return 1e-3 + self._state.ids.size * (1e-7 + 1e-8 * self._row_values)

    def skip_ids_below(self, next_id: int) -> None:
        self._state.ids.next_id = max(self.next_id, next_id)

    def lock(self) -> Any:
        return self._lock.for_this_process()

    def start(
        self, backend: ExactBackend, rows: Any, ids: Array | None, file: MappedFile | None
    ) -> None:
        """Take the first rows of an index that has none, with their search."""
        size = rows.shape[0]
        if ids is not None:
            check_distinct(ids)
        elif self.next_id:
            ids = self._state.ids.numbers(size)
        self.build = self.build._replace(space=getattr(backend, "space", None))
        self.is_streamed, self._row_values = backend.route == "streamed", max(1, rows.size / size)
        table, segments = IdTable(size, ids, self.next_id), [Segment(backend, 0, size)]
        self._state = _State(table, segments, file, _is_indivisible(backend))

    def now(self) -> Snapshot:
        if snapshot := self._state.snapshot:
            return snapshot
        with self.lock():
            state = self._state
            snapshot = state.snapshot or self._publish(state)
            if not state.snapshot:
                self._state = self._compacted(snapshot, self.build)
                snapshot = self._publish(self._state)
            return snapshot

    def now_among(self, among: Array) -> tuple[Snapshot, Mask]:
        with self.lock():
            return self.now(), self._state.ids.mask_of(among)

    def add(self, rows: Any, ids: Array | None) -> Array:
        """Return their ids. Nothing changes if the rows or the ids are refused."""
        backend = self.build(rows, copy=True)  # which checks them as the metric needs
        rows = backend.rows()
        with self.lock():
            state = self._state
            if not state.segments:
                self.start(backend, rows, ids, None)
                return self.now().ids_at(np.arange(len(self)))
            if ids is None:
                ids = state.ids.numbers(rows.shape[0])
            else:
                state.ids.check_new(ids)
            table, is_indivisible = state.ids.appended(ids), _is_indivisible(backend)
            # With no call among these, neither Ctrl-C nor a fork comes between them.
            state.snapshot, state.ids = None, table
            state.is_indivisible |= is_indivisible
            state.waiting += [rows]
            self.owe(len(ids) / (_SHARE_CHANGED * state.ids.size))
        return ids

    def remove(self, ids: Array) -> None:
        check_distinct(ids)
        with self.lock():
            state = self._state
            places = state.ids.places_of(ids)
            if len(places) == state.ids.count:
                self._state = _State(IdTable(0, None, self.next_id), [])
                return
            state.snapshot = None
            state.ids.remove(places)
            self.owe(len(ids) / (_SHARE_CHANGED * state.ids.size))

    def compact(self, threads: int = sys.maxsize) -> None:
        """Take in every change so far. Queries and changes go on meanwhile."""
        with self._compacting.for_this_process():
            with self.lock():
                before, state = self.now(), self._state
            if before.is_compact or not before.permitted:
                self._debt = 0.0
                return
            plan = replace(self.build.plan, most_threads=threads)
            new = self._compacted(before, self.build._replace(plan=plan))
            plan.most_threads = self.build.plan.most_threads
            with self.lock():
                now = self.now()
                if self._state is state:  # and has not been emptied or rebuilt
                    self._catch_up(new, before, now)

    def _publish(self, state: _State) -> Snapshot:
        if state.waiting:
            state.segments, state.waiting = self._with_waiting(state), []
        table = state.ids
        mask = table.live.copy() if table.count < table.size else NO_MASK
        is_compact = len(state.segments) <= 1 and not len(mask)
        gathers = not state.is_indivisible and self.build.metric != "precomputed"
        snapshot = Snapshot(
            tuple(state.segments),
            table.ids,
            mask,
            self.build if gathers else None,
            state.file,
            None if is_compact else partial(_lose, ref(self)),
        )
        # Until an indivisible index has been compacted, no other thread may query it.
        state.snapshot = None if state.is_indivisible and not is_compact else snapshot
        return snapshot

    def _with_waiting(self, state: _State) -> list[Segment]:
        """Each later segment stays under half the one before, so that there are few."""
        segments, parts, stop = list(state.segments), list(state.waiting), state.ids.size
        start = segments[-1].stop
        small = _SMALL_SEGMENT / self._row_values
        while len(segments) > 1 and segments[-1].size <= max(small, 2 * (stop - start)):
            backend, start, _ = segments.pop()
            parts.insert(0, backend.rows())
        rows = parts[0] if len(parts) == 1 else joined([(part, None) for part in parts])
        return [*segments, Segment(self.build.on_host()(rows), start, stop)]

    def _compacted(self, snapshot: Snapshot, build: Builder) -> _State:
        places = snapshot.permitted_places()
        backend = build(snapshot.take(places))
        was_built = any(each.backend.route != backend.route for each in snapshot.segments)
        if was_built and isinstance(backend, Screening):
            backend.warm()
        table = IdTable(len(places), snapshot.ids_at(places), self.next_id)
        segments = [Segment(backend, 0, len(places))]
        return _State(table, segments, None, _is_indivisible(backend))

    def owe(self, compactions: float) -> None:
        """Add to the debt, and start to pay it once that is a whole one."""
        self._debt += compactions
        if self._debt >= 1 and not (self._compactor and self._compactor.is_alive()):
            with self.lock(), suppress(RuntimeError):  # as when Python is about to exit
                if not (self._compactor and self._compactor.is_alive()):
                    self._compactor = Thread(target=self._compact_while_due, name="vicinal")
                    self._compactor.start()

    def _compact_while_due(self) -> None:
        while True:
            with self.lock():
                if self._debt < 1:
                    self._compactor = None
                    return
                # A burst of changes may owe one more, which takes in its last rows.
                self._debt = min(self._debt - 1, 1.0)
            # The index works without it, and a query reports a mapped file that has changed.
            with suppress(MemoryError, InputError, RuntimeError):
                self.compact(threads=1)  # the other cores are for the queries

    def _catch_up(self, new: _State, before: Snapshot, now: Snapshot) -> None:
        """Swap in the compacted rows, with the changes since."""
        live, later = self._state.ids.live, np.arange(before.size, now.size)
        kept = live[: before.size][before.mask] if len(before.mask) else live[: before.size]
        if len(later := later[live[later]]):
            new.ids = new.ids.appended(now.ids_at(later))
            new.waiting.append(now.take(later))
        new.ids.remove(np.flatnonzero(~kept))
        new.ids.next_id = self.next_id
        self._publish(new)
        self._state = new


def _lose(rows: "ref[LivingRows]", seconds: float) -> None:
    """A strong reference would make a cycle, and keep a deleted index in memory."""
    if (living := rows()) is not None:
        living.owe(seconds / living.seconds_to_compact)


def _is_indivisible(backend: ExactBackend) -> bool:
    return getattr(backend, "is_indivisible", False)
