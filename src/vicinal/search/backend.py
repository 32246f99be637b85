"""What an index asks of the search behind it, whatever the metric and wherever the rows are."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.kernels.row_filter import RowFilter
from vicinal.kernels.topk import NO_ROW
from vicinal.search.exact.scaling import MinkowskiSpace
from vicinal.search.exact.searcher import Route


class Backend(ABC):
    """Answers are ordered by (distance, index). The caller has checked the shapes, k and radii."""

    @abstractmethod
    def nearest(self, queries: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        """Places that no permitted row fills get NO_ROW."""

    @abstractmethod
    def within(
        self, queries: Any, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        """The rows whose distance is at most each query's radius, in index order if asked."""


class ExactBackend(Backend):
    """A backend that holds rows. The defaults suit one that builds nothing after it is made."""

    space: MinkowskiSpace | None = None
    is_indivisible = False  # whether a part of the rows, searched alone, could round differently

    @property
    @abstractmethod
    def route(self) -> Route: ...

    @abstractmethod
    def rows(self) -> Any:
        """The training rows, which serve as queries too. The caller must not change them."""

    @abstractmethod
    def gathering_pays(self, queries: int, k: int, permitted: int) -> bool:
        """Is it quicker to search a copy of the permitted rows than to mask the others?"""

    def warm(self, cache: Mapping[str, Array] | None = None) -> None:
        """Build now what many queries would repay, or take it from an earlier `to_cache`."""
        return

    def to_cache(self) -> dict[str, Array]:
        return {}

    # The remaining methods are for the search of a shard.

    def expect_more(self) -> None:
        """Expect many more calls, and so build any screen at the next one."""
        return

    def nbytes(self, given: Array) -> int:
        """Estimate the bytes held besides the `given` array. Sets take one bit for each value."""
        return self.rows().nbytes + given.size // 8 + 16 * len(given)

    def nearest_within(
        self, queries: Array, k: int, row_filter: RowFilter, radii: Floats
    ) -> tuple[Floats, Integers]:
        """As `nearest`, but the rows past a query's radius may be NO_ROW."""
        distances, ids = self.nearest(queries, k, row_filter)
        return distances, np.where(distances > radii[:, None], NO_ROW, ids)

    def ranks(self, queries: Array, found: Neighborhoods) -> Floats:
        """For each neighbor found, two numbers that order it as the search does."""
        return np.column_stack([np.zeros(len(found.distances)), found.distances])


class Screening(ExactBackend):
    """A backend of dense rows in memory, which scans until the queries would repay a screen.

    Its `nearest` and `within` also take the number of rows that are `permitted`, to plan by.
    """
