"""The largest score that a row in range can have, and the test of candidates against it."""

from typing import Any, NamedTuple

from vicinal.base.arrays import Floats, Floats2D, Integers, Singles
from vicinal.kernels import topk
from vicinal.kernels.library import kernel
from vicinal.kernels.rows import Norm, Rows, prefetch_row, search_radius
from vicinal.kernels.sorting import Pairs
from vicinal.kernels.topk import Collector

_AHEAD = 4  # candidates between a row's prefetch and its use


class Bound(NamedTuple):
    scale: float
    margins: Floats  # for each query, what rounding can add to a distance between codes
    offsets: Floats  # and the part of half that distance's square which its scores leave out


class Candidates(NamedTuple):
    owners: Integers
    ids: Integers
    scores: Singles


def ceilings(bound: Bound, queries: Any, radii: Any) -> Any:
    """Give the largest score of a row in range, for one query and radius or for arrays of them."""
    distances = bound.scale * radii + bound.margins[queries]
    return distances * distances / 2 - bound.offsets[queries]


def _passes(bound: Bound, candidates: Candidates, i: int, found: Collector) -> bool:
    query = candidates.owners[i]
    return candidates.scores[i] <= ceilings(bound, query, found.radii[query])


@kernel
def offer_candidates(
    rows: Rows,
    norm: Norm,
    points: Floats2D,
    bound: Bound,
    candidates: Candidates,
    pair: Pairs,
    found: Collector,
) -> bool:
    """Verify those still in range, and say whether each kept the bound at its true distance."""
    for i in range(len(candidates.ids)):
        ahead = min(i + _AHEAD, len(candidates.ids) - 1)
        if _passes(bound, candidates, ahead, found):
            prefetch_row(rows, candidates.ids[ahead])
        if _passes(bound, candidates, i, found):
            pair.owners[0], pair.ids[0] = candidates.owners[i], candidates.ids[i]
            topk.verify(rows, norm, points, pair, 1, found)
            radius = search_radius(pair.keys[0], norm)
            if candidates.scores[i] > ceilings(bound, pair.owners[0], radius):
                return False
    return True
