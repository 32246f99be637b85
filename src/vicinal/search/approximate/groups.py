"""Groups of similar rows, which make a training row an easier query than one from a new group.

Among independent rows, the distance to the j-th neighbor grows by a steady or rising factor each
time j doubles. Where a group ends, it grows faster than it does afterward.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, integers
from vicinal.base.threads import spans
from vicinal.kernels.row_filter import own_rows
from vicinal.search.engine import Engine

# The last step is only for comparison, so a set of over 768 rows counts as a natural cluster.
_RANKS = np.array([1, 2, 3, 6, 12, 24, 48, 96, 192, 384, 768, 1536])
_SAMPLED = 400
_STEEP, _RISEN, _STANDARD_ERRORS = 1.2, 1.1, 3


class Groups(NamedTuple):
    """Which sampled rows are the `first` of their group, and their nearest rows `outside` it.

    `members` marks all rows of these groups, and errs toward too many.
    """

    first: Array
    outside: Integers
    members: Array


def find_groups(engine: Engine, sample: Integers, k: int, seed: int) -> Groups | None:
    """The groups of the sampled rows, or None if the rows show none."""
    rows, size = engine.rows(), engine.stored.size
    ranks = _RANKS[: np.searchsorted(_RANKS, size // 2, "right")]

    def nearest(some: Integers, count: int) -> tuple[Floats, Integers]:
        block = engine.block(rows, some, own_rows(slice(0, size)))
        return engine.nearest_to_block(block, count, engine.planner.scan)

    some = np.random.default_rng([seed, 2]).choice(size, min(size, _SAMPLED), replace=False)
    growth, later = _growth(nearest(some, int(ranks[-1]))[0], ranks)
    # Texts slow down gently from the start, so only a steep fall counts, or one after a rise.
    means = growth.mean(axis=0)
    factors = np.where(means > _RISEN * np.minimum.accumulate(means), 1, _STEEP)
    excess = growth - factors * later
    # One row cannot tell a loose group from chance, so all of them decide where groups may end.
    ends = excess.mean(axis=0) > _STANDARD_ERRORS * excess.std(axis=0) / np.sqrt(len(some))
    if not ends.any():
        return None
    groups = Groups(np.empty(len(sample), bool), integers(len(sample), k), np.zeros(size, bool))
    for span in spans(len(sample), _SAMPLED):
        distances, ids = nearest(sample[span], int(ranks[-1]) + k)
        growth, later = _growth(distances, ranks)
        counts = np.max((ends & (growth > factors * later)) * (ranks[1:-1] - 1), axis=1)
        for at, (near, count) in enumerate(zip(ids, counts, strict=True), span.start):
            groups.first[at] = not groups.members[sample[at]]
            groups.outside[at] = near[count : count + k]
            groups.members[near[:count]] = True
    return groups


def _growth(distances: Floats, ranks: Integers) -> tuple[Floats, Floats]:
    """How fast the log of each row's distances grows at each step of ranks, and at the next two."""
    with np.errstate(all="ignore"):
        growth = np.diff(np.log(distances[:, ranks - 1]), axis=1)
    # The cap keeps a few copies from deciding. Harmonic numbers give each step its expected length.
    growth = np.nan_to_num(growth).clip(max=1)
    growth /= np.diff(np.cumsum(np.r_[0, 1 / np.arange(1, ranks[-1])])[ranks - 1])
    later = np.c_[(growth[:, 1:-1] + growth[:, 2:]) / 2, growth[:, -1]]
    return growth[:, :-1], later
