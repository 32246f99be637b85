"""A cap on the pairs that a search by radius lists, since only the search can tell their number."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class TooManyPairsError(Exception):
    """The search was given up. Fewer queries may fit."""


class Allowance:
    """The threads of a search share one, and spend it before they hold their pairs."""

    def __init__(self, pairs: int = sys.maxsize) -> None:
        self.left = pairs

    def spend(self, pairs: int) -> None:
        self.left -= pairs
        if self.left < 0:
            raise TooManyPairsError


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def current_allowance() -> Allowance:
    """That of the calling thread."""
    return _current.get() or Allowance()


@contextmanager
def allowing(pairs: int) -> Iterator[None]:
    """Let the searches within list this many pairs together."""
    token = _current.set(Allowance(pairs))
    try:
        yield
    finally:
        _current.reset(token)
