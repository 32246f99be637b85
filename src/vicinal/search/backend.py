"""What an index asks of the search behind it, whatever the metric and wherever the rows are."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, Protocol

from vicinal.base.arrays import Floats, Integers
from vicinal.base.mapping import MappedFile
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.kernels.row_filter import RowFilter

Route = Literal["scan", "screen", "projected", "device", "pairwise", "streamed", "ivf", "quantized"]


class Backend(Protocol):
    """Answers are ordered by (distance, index). The caller has checked the shapes, k and radii."""

    def rows(self) -> Any:
        """The training rows, which serve as queries too. The caller must not change them."""

    def nearest(self, queries: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]: ...

    def within(
        self, queries: Any, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        """The rows whose distance is at most each query's radius, in index order if asked."""


class ExactBackend(Backend, Protocol):
    """It sets `is_indivisible` if a part of its rows, searched alone, could round differently."""

    @property
    def route(self) -> Route: ...


class Screening(ABC):
    """A backend that scans until it has repaid a screen.

    Its `nearest` and `within` also take the number of rows that are `permitted`, to plan by.
    """

    @abstractmethod
    def warm(self) -> None:
        """Build now what it would build once many queries had come."""

    @abstractmethod
    def gathering_pays(self, queries: int, k: int, permitted: int) -> bool:
        """Is it quicker to search a copy of the permitted rows than to mask the others?"""


class Watched(NamedTuple):
    """A search that reads a file, and answers only while that file stays as it was."""

    backend: Backend
    file: MappedFile

    def rows(self) -> Any:
        return self.file.reading(self.backend.rows)

    def nearest(self, queries: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        return self.file.reading(self.backend.nearest, queries, k, row_filter)

    def within(
        self, queries: Any, radii: Floats, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        return self.file.reading(self.backend.within, queries, radii, by_index, row_filter)


class TooManyPairsError(Exception):
    """A search by radius was given up. Fewer queries may fit."""


class PairLimit:
    """A cap on the pairs that a search by radius lists, since only the search can count them.

    The threads of a search share one, and spend it before they hold their pairs.
    """

    def __init__(self, pairs: int = sys.maxsize) -> None:
        self.left = pairs

    def spend(self, pairs: int) -> None:
        self.left -= pairs
        if self.left < 0:
            raise TooManyPairsError


_pair_limit: ContextVar[PairLimit | None] = ContextVar("pair_limit", default=None)


def current_pair_limit() -> PairLimit:
    """That of the calling thread."""
    return _pair_limit.get() or PairLimit()


@contextmanager
def limiting_pairs(pairs: int) -> Iterator[None]:
    """Let the searches within list this many pairs together."""
    token = _pair_limit.set(PairLimit(pairs))
    try:
        yield
    finally:
        _pair_limit.reset(token)
