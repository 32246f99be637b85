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
from vicinal.search.backend import ExactBackend
from vicinal.search.segments.ids import IdTable, refuse_repeats
from vicinal.search.segments.shard import ShardSpec
from vicinal.search.segments.snapshot import NO_MASK, Segment, Snapshot, joined

_SHARE_CHANGED = 1 / 16  # of the rows, by which a compaction is due even with no query
_SMALL_SEGMENT = 1 << 16  # values, which take less time to copy than to search apart


@dataclass(slots=True)
class _State:
    """A compaction replaces the whole state at once, so that not even a fork sees it half done."""

    ids: IdTable
    segments: list[Segment]
    file: MappedFile | None = None  # of the first segment
    # Extreme values make a search take a scale from all its rows, which affects the rounding.
    is_indivisible: bool = False
    waiting: list[Any] = field(default_factory=list)
    last_added: ExactBackend | None = None  # the search of the last rows that wait
    snapshot: Snapshot | None = None


class MutableRows:
    """The rows of an index, with their ids. There are none until `start` or `add` is called."""

    def __init__(self, spec: ShardSpec, next_id: int) -> None:
        self.spec, self.is_streamed, self._row_values = spec, False, 1.0
        self._state = _State(IdTable(0, None, next_id), [])
        self._lock, self._compacting = ForkSafeLock(), ForkSafeLock()
        self._compactor: Thread | None = None
        self._debt = 0.0  # the time lost to changes, as a multiple of a compaction's time

    def __len__(self) -> int:
        return self._state.ids.count

    @property
    def next_id(self) -> int:
        return self._state.ids.next_id

    @property
    def seconds_to_compact(self) -> float:
        return 1e-3 + self._state.ids.size * (1e-7 + 1e-8 * self._row_values)

    def lock(self) -> Any:
        return self._lock.for_this_process()

    def start(
        self, backend: ExactBackend, rows: Any, ids: Array | None, file: MappedFile | None
    ) -> None:
        """Take the first rows of an index that has none, with their search."""
        table = IdTable(size := rows.shape[0], ids, self.next_id)
        self.spec = self.spec._replace(space=backend.space)
        self.is_streamed, self._row_values = backend.route == "streamed", max(1, rows.size / size)
        self._state = _State(table, [Segment(backend, 0, size)], file, backend.is_indivisible)

    def now(self) -> Snapshot:
        if snapshot := self._state.snapshot:
            return snapshot
        with self.lock():
            state = self._state
            snapshot = state.snapshot or self._publish(state)
            if not state.snapshot:
                self._state = self._compacted(snapshot, self.spec)
                snapshot = self._publish(self._state)
            return snapshot

    def now_among(self, among: Array) -> tuple[Snapshot, Mask]:
        with self.lock():
            return self.now(), self._state.ids.mask_of(among)

    def add(self, rows: Any, ids: Array | None) -> Array:
        """Add rows, and return their ids. Nothing changes if the rows or the ids are refused."""
        backend = self.spec.build(rows, copy=True, name="rows")  # which checks them
        rows = backend.rows()
        with self.lock():
            state, is_numbered = self._state, ids is None
            if ids is None:
                ids = state.ids.numbers(rows.shape[0])
            else:
                state.ids.check_new(ids)
            if not state.segments:
                self.start(backend, rows, None if is_numbered and not ids[0] else ids.copy(), None)
                return ids
            table = state.ids.appended(ids)
            # Later segments stay off a GPU. Another thread's first rows may have fixed the space.
            serves = backend.space is self.spec.space and not self.spec.plan.device
            # With no call among these, neither Ctrl-C nor a fork comes between them.
            state.snapshot, state.ids, state.last_added = None, table, backend if serves else None
            state.is_indivisible |= backend.is_indivisible
            state.waiting += [rows]
            self.owe(len(ids) / (_SHARE_CHANGED * state.ids.size))
        return ids

    def remove(self, ids: Array) -> None:
        with self.lock():
            state = self._state
            places = state.ids.places_of(ids)
            if len(places) > 1 and not np.diff(np.sort(places)).all():
                refuse_repeats(ids)
            if len(places) == state.ids.count:
                self._state = _State(IdTable(0, None, self.next_id), [])
                return
            state.snapshot = None
            state.ids.remove(places)
            self.owe(len(ids) / (_SHARE_CHANGED * state.ids.size))

    def compact(self, threads: int = sys.maxsize) -> None:
        """Rebuild one segment with every change so far. Queries and changes go on meanwhile."""
        with self._compacting.for_this_process():
            with self.lock():
                before, state = self.now(), self._state
            if before.is_compact or not before.permitted:
                self._debt = 0.0
                return
            plan = replace(self.spec.plan, most_threads=threads)
            new = self._compacted(before, self.spec._replace(plan=plan))
            plan.most_threads = self.spec.plan.most_threads
            with self.lock():
                now = self.now()
                if self._state is state:  # and has not been emptied or rebuilt
                    self._catch_up(new, before, now)

    def _publish(self, state: _State) -> Snapshot:
        if state.waiting:
            state.segments, state.waiting, state.last_added = self._with_waiting(state), [], None
        table = state.ids
        mask = table.live.copy() if table.count < table.size else NO_MASK
        is_compact = len(state.segments) <= 1 and not len(mask)
        gathers = not state.is_indivisible and self.spec.metric != "precomputed"
        snapshot = Snapshot(
            tuple(state.segments),
            table.ids,
            mask,
            self.spec if gathers else None,
            state.file,
            None if is_compact else partial(_charge_delay, ref(self)),
        )
        # Until an indivisible index has been compacted, no other thread may query it.
        state.snapshot = None if state.is_indivisible and not is_compact else snapshot
        return snapshot

    def _with_waiting(self, state: _State) -> list[Segment]:
        """Add a segment of the new rows. Each stays under half the one before, so there are few."""
        segments, parts, stop = list(state.segments), list(state.waiting), state.ids.size
        start = segments[-1].stop
        small = _SMALL_SEGMENT / self._row_values
        while len(segments) > 1 and segments[-1].size <= max(small, 2 * (stop - start)):
            backend, start, _ = segments.pop()
            parts.insert(0, backend.rows())
        if len(parts) > 1 or not (backend := state.last_added):
            rows = parts[0] if len(parts) == 1 else joined([(part, None) for part in parts])
            backend = self.spec.on_host().build(rows)
        return [*segments, Segment(backend, start, stop)]

    def _compacted(self, snapshot: Snapshot, spec: ShardSpec) -> _State:
        places = snapshot.permitted_places()
        backend = spec.build(snapshot.take(places))
        if any(each.backend.route != backend.route for each in snapshot.segments):
            backend.warm()  # so that the queries keep their screen
        table = IdTable(len(places), snapshot.ids_at(places), self.next_id)
        return _State(table, [Segment(backend, 0, len(places))], None, backend.is_indivisible)

    def owe(self, compactions: float) -> None:
        """Add to the time lost, counted in compactions, and start one once that reaches 1."""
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
        new.ids.remove(np.flatnonzero(~kept))  # first, since an id may have come back
        if len(later := later[live[later]]):
            new.ids = new.ids.appended(now.ids_at(later))
            new.waiting.append(now.take(later))
        new.ids.next_id = self.next_id
        self._publish(new)
        self._state = new


def _charge_delay(reference: "ref[MutableRows]", seconds: float) -> None:
    """Count a query's lost time. A strong reference would keep a deleted index in memory."""
    if (rows := reference()) is not None:
        rows.owe(seconds / rows.seconds_to_compact)
