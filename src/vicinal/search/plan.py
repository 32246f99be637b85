"""How a search runs. The choices of route are made here, and none changes an exact answer.

`Index.route` describes the exact routes. Under a recall, "ivf" searches the nearest cells exactly,
and "quantized" scans them by their codes.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from vicinal.base.arrays import Array
from vicinal.base.cores import thread_count
from vicinal.base.mapping import file_behind
from vicinal.base.memory import TooLittleMemoryError, available_memory
from vicinal.base.progress import task
from vicinal.base.threads import ForkSafeLock
from vicinal.kernels.rows import MAX_WIDTH, Norm, Rows
from vicinal.kernels.screen.traverse import WHOLE_LEAF_WIDTH
from vicinal.search.exact.axes import few_axes_suffice
from vicinal.search.exact.cache import USUAL_K, cached, restored
from vicinal.search.exact.costs import (
    build_seconds,
    expected_screen_seconds,
    is_sketched,
    masked_seconds,
)
from vicinal.search.exact.screen import Screen
from vicinal.search.exact.searcher import NOTHING_KEPT, HostSearcher, Route, Scan, Searcher

# Shares of the memory budget
_FOR_A_SHARD, _FOR_A_BATCH, _FOR_KEPT_SHARDS = 0.3, 0.2, 0.5
_NEIGHBOR_BYTES = 112  # in the answer so far, in a shard's answer, and in their merge
_ENOUGH_FOR_BATCHES = 1 << 30
_COPIED_BYTES = 10**7  # a smaller file is copied, so that the index need not depend on it
_BUDGET_FOR_A_THREAD = 16 * 10**6  # each has a few megabytes of scratch
_FEWEST_SHARD_ROWS, _FORCED_SHARDS = 64, 6

# Times are rough seconds on one core. Only their ratios matter.
_SECONDS_TO_FIND_AXES = 0.15
_QUERIES_THAT_SETTLE = 4096  # past this many, more would not change the choice of axes
_LEAST_CALL = 8  # a call reads all rows from memory, which costs as much as this many queries
_REVIEW = 1024  # a choice is reused for calls of one size until this many queries have passed
_QUERIES_OF_A_SERVICE = 1 << 16
_LEAST_CACHED = 10**6  # bytes of rows. For fewer, building a screen is as quick as checking one.
_MASK_THAT_MATTERS = 0.75  # the share of rows permitted
_SCAN_SHARE = 20  # where one row in this many is an answer, leaves save less than they cost

_LEAST_IVF_PRODUCTS = 3e10  # of a plain scan. The exact search does so many in about 0.1 s.
_FEWEST_IVF_COLUMNS = 12
_QUERIES_THAT_REPAY_A_CELL = 6
_MOST_SHARE_SAMPLED = 0.4
_MOST_SHARE_OF_WORK = 0.7
_PROBING_ROUTES = ("ivf", "quantized")
AS_FAST = "an exact search is as fast for these rows and queries"

Host = TypeVar("Host", bound=HostSearcher)
Choice = tuple[Searcher, float]
_forced: ContextVar[Route | None] = ContextVar("route", default=None)


@contextmanager
def forced_route(route: Route | None) -> Iterator[None]:
    """Make the indexes that are built within take this route, from their first query on.

    It lets tests reach every route with small data, and benchmarks compare the routes. Rows
    that the route cannot serve, such as narrow ones that cannot be projected, take the next best.
    """
    token = _forced.set(route)
    try:
        yield
    finally:
        _forced.reset(token)


class Budget(int):
    """The bytes that a search may use, shared out among its parts."""

    def for_rows_in_memory(self) -> "Budget":
        """Cap the budget. Unless each batch passes over a file or cluster, more gains nothing."""
        return Budget(min(self, _ENOUGH_FOR_BATCHES))

    def batch_size(self, width: int, k: int) -> int:
        """How many queries, with k neighbors each, are answered at a time."""
        return max(1, int(_FOR_A_BATCH * self) // (64 + 12 * width + _NEIGHBOR_BYTES * k))

    def most_pairs(self) -> int:
        """How many neighbors a batch may have in all."""
        return int(_FOR_A_BATCH * self) // _NEIGHBOR_BYTES

    def keeps_shards(self, nbytes: int) -> bool:
        return nbytes <= _FOR_KEPT_SHARDS * self

    def holds_copy(self, rows: int, width: int) -> bool:
        """Is there room to gather so many rows of a file, and to screen them?"""
        return rows * (18 * width + 96) <= _FOR_A_SHARD * self

    def most_threads(self) -> int:
        return max(2, self // _BUDGET_FOR_A_THREAD)


@dataclass(slots=True)
class Plan:
    """What a search may use, and the choices that follow from that and from the shapes."""

    n_jobs: int | None
    device: str | None = None
    memory: int | None = None
    forced: Route | None = field(default_factory=_forced.get)
    most_threads: int = sys.maxsize

    def __post_init__(self) -> None:
        if self.n_jobs is not None:
            thread_count(self.n_jobs)  # refuses what is no number of threads

    @property
    def threads(self) -> int:
        """The number of threads, found anew since its limits may change while an index lives."""
        return min(thread_count(self.n_jobs), self.most_threads)

    def budget(self) -> Budget:
        return Budget(self.memory or available_memory() // 2)

    def within_budget(self, searcher: Host) -> Host:
        """Under a budget, stop the threads from keeping working memory between searches."""
        if self.memory is not None:
            searcher.lasting = NOTHING_KEPT
        return searcher

    def copies_file(self, nbytes: int) -> bool:
        return self.memory is None and nbytes <= _COPIED_BYTES

    def shard_size(self, shape: tuple[int, ...], row_bytes: int, approximate: bool) -> int | None:
        """How many rows of a mapped file are searched at a time, or None for all of them."""
        if self.forced == "streamed":
            return shape[0] // _FORCED_SHARDS + 1
        budget = self.budget()
        # Shards cannot serve a recall, so by default that may take all the memory that is free.
        room = available_memory() if approximate and self.memory is None else budget
        if shape[0] * row_bytes <= (1 - _FOR_A_BATCH) * room:
            return None
        if (size := int(_FOR_A_SHARD * budget) // row_bytes) < min(_FEWEST_SHARD_ROWS, shape[0]):
            least = _FEWEST_SHARD_ROWS * row_bytes / _FOR_A_SHARD
            raise TooLittleMemoryError(
                f"Rows of {shape[1]:,} columns need at least {least // 1e6 + 1:.0f}MB of "
                "memory to search. Allow more memory."
            )
        return size

    def why_exact(self, rows: Rows, queries: int, k: int, cells: int, sampled: int) -> str:
        """Say why a recall would gain nothing, or give "". `sampled` queries would calibrate it."""
        must_probe = self.forced in _PROBING_ROUTES
        suits = must_probe or (rows.width >= _FEWEST_IVF_COLUMNS and 16 * k <= rows.size)
        if rows.width > MAX_WIDTH or not suits:
            return AS_FAST
        if sampled > _MOST_SHARE_SAMPLED * queries:
            return "there are too few queries to calibrate this recall"
        repaid = queries >= _QUERIES_THAT_REPAY_A_CELL * cells
        is_long = queries * rows.size * rows.width >= _LEAST_IVF_PRODUCTS
        return "" if must_probe or (repaid and is_long) else AS_FAST

    def quantizes(self, rows: Rows, norm: Norm) -> bool:
        """Whether a batch scans its cells by their codes alone. A good projection is faster."""
        if norm.power != 2 or self.forced == "ivf":
            return False
        return self.forced == "quantized" or not few_axes_suffice(rows)

    def probing_pays(self, probed_work: float, exact_work: float) -> bool:
        return self.forced in _PROBING_ROUTES or probed_work <= _MOST_SHARE_OF_WORK * exact_work


class Planner:
    """Picks the searcher of dense rows. It builds a screen once the calls so far would repay it."""

    def __init__(self, rows: Rows, norm: Norm, plan: Plan) -> None:
        self._rows, self._norm, self._plan = rows, norm, plan
        self.scan = plan.within_budget(Scan(rows, norm))
        self._screen: Searcher | None = None
        self._on_device: Searcher | None = None
        self._build_next = plan.forced in ("screen", "projected")
        self._asked = self._planned_for = 0
        self._forgone = 0.0  # the seconds that a screen would have saved
        self._latest: tuple[int, int, Choice] | None = None
        self._lock = ForkSafeLock()

    @property
    def route(self) -> Route:
        return (self._on_device or self._screen or self.scan).route

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self._screen, self._on_device) if each)

    def expect_more(self) -> None:
        self._build_next = self._plan.forced != "scan"

    def warm(self, cache: Mapping[str, Array] | None) -> None:
        """Take the screen from a file's cache if it serves here, or else build it now."""
        if cache and not self._plan.forced:
            own = {name: each.copy() if file_behind(each) else each for name, each in cache.items()}
            if screen := restored(self._rows, self._norm, own):
                self._screen = self._plan.within_budget(screen)
                self._planned_for = _QUERIES_THAT_SETTLE
        if not self._screen:
            self._asked = max(self._asked, _QUERIES_OF_A_SERVICE)
            self.expect_more()
            self.choose(0, min(USUAL_K, max(1, self._rows.size // 4)))

    def to_cache(self) -> dict[str, Array]:
        """Build a screen to save. It is a new one, so that no earlier query affects the file."""
        rows = self._rows
        if rows.width > MAX_WIDTH or rows.data.nbytes < _LEAST_CACHED or self._plan.memory:
            return {}
        with task("Indexing", None):
            screen = Screen(rows, self._norm, self._plan.threads, _QUERIES_OF_A_SERVICE, USUAL_K)
        return cached(screen)

    def choose(self, queries: int, k: int, permitted: int | None = None) -> Choice:
        """The searcher for this call, and about how long it will take."""
        if permitted and permitted < _MASK_THAT_MATTERS * self._rows.size and not self._plan.forced:
            scanning, screening = self._masked_seconds(queries, k, permitted)
            self._forgone += max(0, scanning - screening)
            if scanning <= screening + self._unpaid():
                return self.scan, scanning
        self._asked += (asked := max(queries, _LEAST_CALL))
        latest = self._latest
        if latest and latest[0] == queries and latest[1] == k and self._asked % _REVIEW >= asked:
            return latest[2]
        if self._rows.width > MAX_WIDTH or 4 * k > self._rows.size:
            return self.scan, self.scan.seconds(queries, k)
        if not (device := self._plan.device):
            return self._on_host(queries, k)
        from vicinal.search.gpu.screen import DeviceScreen

        with self._lock.for_this_process():
            if self._on_device is None:
                with task("Indexing", None):
                    self._on_device = DeviceScreen(self._rows, self._norm, device, self._on_host)
            return self._on_device, self._on_device.seconds(queries, k)

    def gathering_pays(self, queries: int, k: int, permitted: int) -> bool:
        if queries <= _LEAST_CALL or self._plan.forced:
            return False
        some = self._rows._replace(size=permitted)
        gathered = 1.5 * build_seconds(some) + expected_screen_seconds(some, self._norm, queries, k)
        scanning, screening = self._masked_seconds(queries, k, permitted)
        return gathered < min(scanning, screening + self._unpaid())

    def _masked_seconds(self, queries: int, k: int, permitted: int) -> tuple[float, float]:
        """The times of a scan and of a screen, where only so many rows are permitted."""
        rows, norm = self._rows, self._norm
        if self._screen and 4 * k <= rows.size:
            unmasked = self._screen.seconds(queries, k)
        else:
            unmasked = expected_screen_seconds(rows, norm, queries, k)
        return masked_seconds(rows, norm, queries, k, permitted, unmasked)

    def _unpaid(self) -> float:
        """The part of a screen's cost that the calls so far have not repaid."""
        return 0 if self._screen else max(0, build_seconds(self._rows) - self._forgone)

    def for_radius(self, searcher: Searcher, listed: int, tallied: int) -> Searcher:
        """The searcher for queries that are each expected to list and to tally so many rows."""
        neighbors = listed + tallied * (self._rows.width > WHOLE_LEAF_WIDTH)
        crowded = neighbors * _SCAN_SHARE > self._rows.size
        return self.scan if crowded and self._plan.forced is None else searcher

    def _on_host(self, queries: int, k: int) -> Choice:
        choice: Choice = self.scan, self.scan.seconds(queries, k)
        if not self._screen and not self._build_next:
            if self._forgone + choice[1] < (building := build_seconds(self._rows)) / 8:
                self._forgone += choice[1] / 2  # too little to be worth working out
                return choice
            screening = expected_screen_seconds(self._rows, self._norm, queries, k)
            self._forgone += max(0, choice[1] - screening)
            if self._forgone < building or self._plan.forced == "scan":
                return choice
        with self._lock.for_this_process():
            if not self._screen or self._rebuild_is_due():
                self._screen = self._latest = None  # free the old one first
                self._planned_for = self._asked if self._axes_would_pay() else 0
                settings = self._plan.threads, self._planned_for, k
                with task("Indexing", None):
                    projected = self._plan.forced == "projected"
                    screen = Screen(self._rows, self._norm, *settings, projected=projected)
                    self._screen = self._plan.within_budget(screen)
            screening = self._screen.seconds(queries, k)
            if screening < choice[1] or self._plan.forced:
                choice = self._screen, screening
            self._latest = None if self._plan.device else (queries, k, choice)
        return choice

    def _rebuild_is_due(self) -> bool:
        unsettled = self._planned_for < min(_QUERIES_THAT_SETTLE, self._asked / 16)
        return unsettled and self._axes_would_pay()

    def _axes_would_pay(self) -> bool:
        screening = self._asked * self._rows.size * self._rows.width / 150e9
        return (
            self._plan.forced not in ("screen", "projected")
            and is_sketched(self._rows, self._norm)
            and self._asked >= 256
            and screening > _SECONDS_TO_FIND_AXES
        )
