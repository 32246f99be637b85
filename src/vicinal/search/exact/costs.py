"""Rough times of the searchers on one core, by which a search is planned.

The constants are nanoseconds. They decide only which searcher runs, and on how many threads.
"""

from math import log

from vicinal.kernels.rows import Norm, Rows
from vicinal.kernels.scan.block import LANES, LONG_ROW, few_queries
from vicinal.kernels.target import chosen_target

_A_CODE = 0.16 / chosen_target().register
_PANEL_COST = 2 * LANES / chosen_target().register  # narrow registers take twice the steps
_SKETCHED_WIDTH = 48  # columns from which projecting and refining can pay


def _verifying(rows: Rows, norm: Norm) -> float:
    return 12 + rows.width * (0.06 if norm.power in (1, 2) else 10)


def worst_seconds(rows: Rows, norm: Norm, queries: int) -> float:
    """Estimate the time of a search in which no bound rules out any row."""
    return 1e-9 * queries * rows.size * _verifying(rows, norm)


def scan_seconds(rows: Rows, norm: Norm, queries: int, k: int) -> float:
    size, width = rows.size, rows.width
    verified = k * (1 + log(1 + size / (128 * k))) * (8 + _verifying(rows, norm))
    if queries <= few_queries(width):
        return 1e-9 * (queries * (verified + size * (1 + 0.03 * width)) + 0.05 * size * width)
    column = _PANEL_COST * (0.16 if width >= LONG_ROW and norm.power > 1 else 0.28)
    screened = -(-queries // LANES) * (size * (0.6 + column * width) + 2.5 * min(size, 300 * k))
    return 1e-9 * (queries * (40 + verified + 0.5 * width) + size * (2 + 0.2 * width) + screened)


def screen_seconds(
    rows: Rows, norm: Norm, queries: int, k: int, coordinates: int, work: list[float]
) -> float:
    """`work` has the leaves that a query visits, and the rows that it screens, scans and finds."""
    visits, screened, scanned, hits = work
    a_hit = _verifying(rows, norm)
    if is_sketched(rows, norm):
        a_hit = 25 + 5 * log(k) + 0.04 * rows.width + 1.5 * k * a_hit / max(hits, 1)
    screening = screened * (0.015 + _A_CODE * coordinates) + scanned * (0.1 + 0.02 * rows.width)
    others = 80 + rows.width + visits * (10 + 0.25 * coordinates) + hits * a_hit
    return 1e-9 * (queries * others + (queries + 6) * screening)


def expected_screen_seconds(rows: Rows, norm: Norm, queries: int, k: int) -> float:
    """Estimate `screen_seconds` before there is a screen whose work could be measured."""
    leaf = leaf_size(rows, k)
    screened = min(rows.size, (leaf + 5 * k) * 1.5 ** min(rows.width, 32))
    hits = k * (1.5 + log(max(1, screened / leaf))) * (1 + rows.width**0.5 / 10)
    work = [1.5 * screened / leaf, screened, 0, hits]
    return screen_seconds(rows, norm, queries, k, rows.width, work)


def masked_seconds(
    rows: Rows, norm: Norm, queries: int, k: int, permitted: int, unmasked: float
) -> tuple[float, float]:
    """Estimate the times of a masked scan, and of a masked screen that took `unmasked` before.

    The screen meets more rows before it has k, and all of them if the permitted ones are far away.
    """
    fetching = 1e-9 * (0.03 * rows.size + permitted * (3 + 0.025 * rows.width * rows.itemsize))
    scanning = scan_seconds(rows._replace(size=permitted), norm, queries, k) + fetching
    widened = unmasked * (rows.size / permitted) ** 0.12
    return scanning, widened + 2.5e-10 * queries * (rows.size - permitted)


def build_seconds(rows: Rows) -> float:
    return 3e-4 + 1e-9 * rows.size * (50 + 1.2 * rows.width)


def is_sketched(rows: Rows, norm: Norm) -> bool:
    return norm.power == 2 and rows.width >= _SKETCHED_WIDTH


def leaf_size(rows: Rows, k: int) -> int:
    """Small leaves prune better, but each visit has a cost that large ones spread."""
    size = min(max(min(5 * rows.size**0.5, 160 * rows.width), 4 * k, 128), 2048)
    return int(size * min(2, max(0.8, rows.width / 4)))
