"""The largest score that a row within reach can have, and the test of candidates against it."""

from typing import Any, NamedTuple

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.kernels.compiler import inline, kernel
from vicinal.search.collect import Found, Pairs, verify
from vicinal.search.keys import Norm, reach_of
from vicinal.search.rows import Rows, prefetch_row

_AHEAD = 4  # candidates between a row's prefetch and its use


class Bound(NamedTuple):
    scale: float
    margins: Floats  # for each query, what rounding can add to a distance between codes
    offsets: Floats  # and the part of half that distance's square which its scores leave out


class Candidates(NamedTuple):
    owners: Integers
    ids: Integers
    scores: Array  # float32


def ceilings(bound: Bound, queries: Any, reaches: Any) -> Any:
    """For one query and its reach, or for arrays of them."""
    distances = bound.scale * reaches + bound.margins[queries]
    return distances * distances / 2 - bound.offsets[queries]


_ceiling = inline(ceilings)


@inline
def _passes(bound: Bound, candidates: Candidates, i: int, found: Found) -> bool:
    query = candidates.owners[i]
    return candidates.scores[i] <= _ceiling(bound, query, found.reaches[query])


@kernel
def offer_candidates(
    rows: Rows,
    norm: Norm,
    points: Floats,
    bound: Bound,
    candidates: Candidates,
    pair: Pairs,
    found: Found,
) -> bool:
    """Verify those still in reach, and say whether each kept the bound at its true distance."""
    for i in range(len(candidates.ids)):
        ahead = min(i + _AHEAD, len(candidates.ids) - 1)
        if _passes(bound, candidates, ahead, found):
            prefetch_row(rows, candidates.ids[ahead])
        if _passes(bound, candidates, i, found):
            pair.owners[0], pair.ids[0] = candidates.owners[i], candidates.ids[i]
            verify(rows, norm, points, pair, 1, found)
            if candidates.scores[i] > _ceiling(bound, pair.owners[0], reach_of(pair.keys[0], norm)):
                return False
    return True
