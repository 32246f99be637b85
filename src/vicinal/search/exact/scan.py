"""The searcher that needs no build."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from vicinal.base.arrays import Integers
from vicinal.kernels.row_filter import RowFilter
from vicinal.kernels.rows import Norm, Rows, some_rows
from vicinal.kernels.scan.block import LANES
from vicinal.kernels.scan.scan import new_scan_workspace, scan_rows
from vicinal.kernels.topk import NO_ANSWERS, new_heaps
from vicinal.search.backend import Route
from vicinal.search.exact.costs import scan_seconds, worst_seconds
from vicinal.search.exact.searcher import NEVER_STOP, HostSearcher, pilot_rows

_SECONDS_WORTH_A_PILOT = 0.03
_PILOT_ROWS, _PILOT_QUERIES, _USUALLY_VERIFIED = 128, 16, 4


class Scan(HostSearcher):
    route: Route = "scan"
    lists_by_index = True

    def __init__(self, rows: Rows, norm: Norm) -> None:
        self.rows, self.norm = rows, norm
        self.task_size = 256 if rows.width > 64 else 1024
        self.least_task = 4 * LANES if rows.size > 10_000 else LANES // 2

    @property
    def layout(self) -> Hashable:
        return self.rows.size, self.rows.width, self.norm

    def seconds(self, queries: int, k: int) -> float:
        worst = worst_seconds(self.rows, self.norm, queries)
        excess = worst * self._share_verified if worst > _SECONDS_WORTH_A_PILOT else 0
        return scan_seconds(self.rows, self.norm, queries, k) + excess

    @cached_property
    def _share_verified(self) -> float:
        """Of pairs that are not among the nearest. Ties, far clusters and loose bounds raise it."""
        sample = some_rows(self.rows, pilot_rows(min(_PILOT_ROWS, self.rows.size), self.rows.size))
        places = np.arange(sample.size)
        members = places[:_PILOT_QUERIES]
        work = new_scan_workspace(sample.size, sample.width, self.norm, len(members), 1)
        found = new_heaps(len(members), 1, RowFilter(groups=places, excluded=members))
        scan_rows(sample, self.norm, work, sample, members, members, found, NO_ANSWERS, NEVER_STOP)
        return max(0.0, work.block.verified[0] / len(members) - _USUALLY_VERIFIED) / sample.size

    def new_work(self, queries: int, k: int) -> Any:
        return new_scan_workspace(self.rows.size, self.rows.width, self.norm, queries, k)

    def run(self, work: Any, queries: Rows, members: Integers, *rest: Any) -> bool:
        return scan_rows(self.rows, self.norm, work, queries, members, *rest)
