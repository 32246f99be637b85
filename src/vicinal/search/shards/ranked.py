"""Answers that can be merged. Two distances can be equal after the root although one key is less,
so each neighbor carries its rank: two numbers that order it as its key does, at any magnitude."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers, integers
from vicinal.kernels.compiler import inline, kernel
from vicinal.search.backend import Neighborhoods


class Ranked(NamedTuple):
    """As `Neighborhoods`, with each query's list in the order of (ranks, index)."""

    offsets: Integers
    distances: Floats
    indices: Integers
    ranks: Floats  # of shape (entries, 2)

    def lists(self) -> Neighborhoods:
        return Neighborhoods(self.offsets, self.distances, self.indices)

    def table(self, k: int) -> tuple[Floats, Integers]:
        """Distances and indices, once every query has k."""
        return self.distances.reshape(-1, k), self.indices.reshape(-1, k)

    def thresholds(self, k: int) -> Floats:
        """How far a row of another shard can be, and still be among each query's k nearest."""
        full = np.diff(self.offsets) == k
        thresholds = np.full(len(full), np.inf)
        thresholds[full] = self.distances[self.offsets[1:][full] - 1]
        return thresholds


def nothing_found(queries: int) -> Ranked:
    return Ranked(np.zeros(queries + 1, np.int64), np.empty(0), integers(0), np.empty((0, 2)))


def merged(parts: Sequence[Ranked], k: int | None = None) -> Ranked:
    """Join answers to the same queries, in any order, and keep each query's first k."""
    if len(parts) == 1:
        return parts[0]
    one, other = merged(parts[: len(parts) // 2], k), merged(parts[len(parts) // 2 :], k)
    offsets = one.offsets + other.offsets
    if k is not None:
        offsets[1:] = np.minimum(np.diff(offsets), k).cumsum()
    size = offsets[-1]
    both = Ranked(offsets, np.empty(size), integers(size), np.empty((size, 2)))
    _merge(_as_compiled(one), _as_compiled(other), both)
    return both


def _as_compiled(found: Ranked) -> Ranked:
    """Arrays that came over a network may be read-only, which would compile the kernel again."""
    return Ranked._make(np.require(part, requirements=("C", "A", "W")) for part in found)


@inline
def _precedes(one: Ranked, at: int, other: Ranked, other_at: int) -> bool:
    for j in range(2):
        if one.ranks[at, j] != other.ranks[other_at, j]:
            return one.ranks[at, j] < other.ranks[other_at, j]
    return one.indices[at] < other.indices[other_at]


@inline
def _copy(source: Ranked, at: int, target: Ranked, to: int) -> None:
    target.distances[to], target.indices[to] = source.distances[at], source.indices[at]
    target.ranks[to, 0], target.ranks[to, 1] = source.ranks[at, 0], source.ranks[at, 1]


@kernel
def _merge(one: Ranked, other: Ranked, both: Ranked) -> None:
    for query in range(len(both.offsets) - 1):
        at, other_at = one.offsets[query], other.offsets[query]
        for to in range(both.offsets[query], both.offsets[query + 1]):
            if other_at == other.offsets[query + 1] or (
                at < one.offsets[query + 1] and _precedes(one, at, other, other_at)
            ):
                _copy(one, at, both, to)
                at += 1
            else:
                _copy(other, other_at, both, to)
                other_at += 1
