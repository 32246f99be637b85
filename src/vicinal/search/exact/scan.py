"""The searcher that needs no build."""

from collections.abc import Hashable
from typing import Any

from vicinal.base.arrays import Integers
from vicinal.kernels.rows import Norm, Rows
from vicinal.kernels.scan.block import LANES
from vicinal.kernels.scan.scan import new_scan_buffers, scan_rows
from vicinal.search.backend import Route
from vicinal.search.exact.costs import scan_seconds
from vicinal.search.exact.searcher import HostSearcher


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
        return scan_seconds(self.rows, self.norm, queries, k)

    def new_work(self, queries: int, k: int) -> Any:
        return new_scan_buffers(self.rows.size, self.rows.width, self.norm, queries, k)

    def run(self, work: Any, queries: Rows, members: Integers, *rest: Any) -> bool:
        return scan_rows(self.rows, self.norm, work, queries, members, *rest)
