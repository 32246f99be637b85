"""When to build the screen: once the queries, counted over all calls, repay it."""

import os
from threading import Lock
from typing import TYPE_CHECKING

from vicinal.base.progress import task
from vicinal.search.keys import Norm
from vicinal.search.rounding import MAX_WIDTH
from vicinal.search.rows import Rows
from vicinal.search.scan import Scan
from vicinal.search.screen import Screen, is_sketched

if TYPE_CHECKING:
    from vicinal.search.gpu.screen import DeviceScreen

# Rough seconds on one core. Only their ratios matter.
_SECONDS_TO_FIND_AXES = 0.15
_QUERIES_THAT_SETTLE = 4096  # past this many, more would not change the choice of axes
_LEAST_CALL = 4  # a call reads the rows from memory once, which costs as much as this many queries


def scan_seconds(rows: Rows, norm: Norm, queries: int) -> float:
    per_column = 3e-11 if norm.power in (1, 2) else 1e-9
    return queries * (1e-6 + rows.size * (0.8e-9 + per_column * rows.width))


class Planner:
    def __init__(self, rows: Rows, norm: Norm, threads: int, device: str | None) -> None:
        self.rows, self.norm, self.threads, self._device = rows, norm, threads, device
        self.build_at_next_call = False
        self.scan = Scan(rows, norm)
        self._screen: Screen | DeviceScreen | None = None
        self._asked = self._planned_for = 0
        self._locks: dict[int, Lock] = {}  # by process: a fork may copy a lock that is held

    @property
    def nbytes(self) -> int:
        return self._screen.nbytes if self._screen else 0

    def searcher(self, queries: int, k: int) -> "Scan | Screen | DeviceScreen":
        rows = self.rows
        if rows.width > MAX_WIDTH or 4 * k > rows.size:
            return self.scan
        with self._locks.setdefault(os.getpid(), Lock()):
            self._asked += max(queries, _LEAST_CALL)
            if self._device:
                self._screen = self._screen or self._device_screen(self._device)
            elif self._build_is_due():
                self._screen = None  # free the old one first
                self._planned_for = self._asked if self._axes_would_pay() else 0
                with task("Indexing", None):
                    self._screen = Screen(rows, self.norm, self.threads, self._planned_for, k)
            return self._screen or self.scan

    def _device_screen(self, device: str) -> "DeviceScreen":
        from vicinal.search.gpu.screen import DeviceScreen

        with task("Indexing", None):
            return DeviceScreen(self.rows, self.norm, self.threads, device)

    def _build_is_due(self) -> bool:
        if self._screen is None and self.build_at_next_call:
            return True
        if self._screen is None:
            building = 1.2e-3 + self.rows.size * (1.5e-7 + 4e-9 * self.rows.width)
            return scan_seconds(self.rows, self.norm, self._asked) > building
        unsettled = self._planned_for < min(_QUERIES_THAT_SETTLE, self._asked / 16)
        return unsettled and self._axes_would_pay()

    def _axes_would_pay(self) -> bool:
        screening = self._asked * self.rows.size * self.rows.width / 150e9
        return (
            is_sketched(self.rows, self.norm)
            and self._asked >= 256
            and screening > _SECONDS_TO_FIND_AXES
        )
