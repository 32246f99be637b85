"""Which rows a query may not return: its own row, its group, or rows that are switched off.

An excluded row must never shrink a query's search radius or take the place of a duplicate. So the
filter applies where a pair enters a heap or a list, before any upper bound is used, in a leaf of
duplicates, and where the scan keeps only the first few of equal rows.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Integers, Mask, integers


class RowFilter(NamedTuple):
    """Each array is empty where it has no part to play.

    No query returns a row that is not `allowed`, and query i returns no row whose entry in `groups`
    is `excluded[i]`. Groups are numbered from 0. Without them, query i is the row `excluded[i]`.
    """

    allowed: Mask = np.empty(0, bool)
    groups: Integers = integers(0)
    excluded: Integers = integers(0)

    @property
    def excludes_only_own_rows(self) -> bool:
        return not (len(self.allowed) or len(self.groups))

    def is_own_graph(self, size: int) -> bool:
        """Are the queries all `size` rows in order, each with just itself left out?"""
        own = self.excludes_only_own_rows and len(self.excluded) == size
        return own and np.array_equal(self.excluded, np.arange(size))

    def fewest_rows(self, size: int) -> int:
        """How many of the `size` rows every query may return."""
        allowed = self.allowed if len(self.allowed) else None
        count = size if allowed is None else np.count_nonzero(allowed)
        if not len(self.excluded):
            return int(count)
        if not len(self.groups):
            return int(count - (allowed is None or allowed[self.excluded].any()))
        sizes = np.bincount(self.groups, allowed, self.excluded.max() + 1)
        return int(count - sizes[self.excluded].max())

    def for_queries(self, chosen: slice | Integers) -> "RowFilter":
        return self._replace(excluded=self.excluded[chosen]) if len(self.excluded) else self

    def for_rows(self, runs: list[slice]) -> "RowFilter":
        """The filter for a shard that holds these runs of the rows, end to end."""
        allowed = np.concatenate([self.allowed[run] for run in runs])
        groups = np.concatenate([self.groups[run] for run in runs])
        if len(groups):
            return RowFilter(allowed, groups, self.excluded.copy())
        excluded, first = np.full(len(self.excluded), -1), 0
        for run in runs:
            here = (run.start <= self.excluded) & (self.excluded < run.stop)
            excluded[here] = self.excluded[here] - run.start + first
            first += run.stop - run.start
        return RowFilter(allowed, groups, excluded)


EVERY_ROW = RowFilter()


def own_rows(span: slice) -> RowFilter:
    """For queries that are this span of the rows themselves."""
    return RowFilter(excluded=np.arange(span.start, span.stop))


def permitted(row_filter: RowFilter, queries: Any, rows: Any) -> Any:
    """May the query return the row? It takes one pair, or arrays of pairs."""
    allowed, groups, excluded = row_filter
    result = allowed[rows] if len(allowed) else rows >= 0
    if len(excluded):
        result = result & ((groups[rows] if len(groups) else rows) != excluded[queries])
    return result
