"""Row filters, rows full of duplicates, and the answers that the one must give on the other."""

from itertools import product

import numpy as np
from oracle import assert_same
from sweeps import sweep

from vicinal.kernels.row_filter import RowFilter

KINDS = ["allowed", "allowed and own row", "groups", "allowed and groups"]
SHARES = [0.9, 0.1, 0.001]
_QUICK = [*zip(KINDS, [0.1, 0.001, 0.001, 0.9], strict=True)]
each_filter = sweep(
    ("kind", "share"), _QUICK, slow=[each for each in product(KINDS, SHARES) if each not in _QUICK]
)


def duplicated_rows(width, size=4000):
    """Two fifths are one row, half of those in one run, and most others have a few duplicates."""
    rng = np.random.default_rng(width)
    distinct = rng.normal(size=(size // 4, 2)) @ rng.normal(size=(2, width))
    distinct += rng.normal(0, 0.05, distinct.shape)
    chosen = rng.integers(len(distinct), size=size) * (rng.random(size) > 0.25)
    chosen[size // 2 : size * 7 // 10] = 0
    return distinct[chosen]


def draw_filter(rows, kind, share):
    """A filter that leaves each query about this share of the rows, and the rows to ask about."""
    rng, size = np.random.default_rng(0), len(rows)
    kept = np.zeros(size, bool)
    kept[rng.choice(size, round(share * size) + 1, replace=False)] = True
    asked = np.r_[rng.choice(size, 30), size // 2, np.flatnonzero(kept)[:3]]
    if kind == "allowed":
        return RowFilter(kept), asked
    if kind == "allowed and own row":
        return RowFilter(kept, excluded=asked), asked
    groups = rng.integers(1, 50, size)
    if kind == "groups":  # the rows that are not kept form one group, which most queries exclude
        groups[~kept] = 0
        return RowFilter(groups=groups, excluded=groups[asked]), asked
    return RowFilter(kept, groups, groups[asked]), asked


def check_filtered(index, queries, row_filter, ranked):
    """`ranked` has, for each query, the distances and indices of all rows in order."""
    allowed, groups, excluded = row_filter
    expected = []
    for query, (distances, ids) in enumerate(ranked):
        kept = allowed[ids] if len(allowed) else np.ones(len(ids), bool)
        if len(excluded):
            kept &= (groups[ids] if len(groups) else ids) != excluded[query]
        expected.append((distances[kept], ids[kept]))
    fewest = min(len(ids) for _, ids in expected)
    assert row_filter.fewest_rows(len(index)) == fewest
    for k in sorted({1, min(10, fewest), min(40, fewest)}):
        table = [np.array([part[:k] for part in parts]) for parts in zip(*expected, strict=True)]
        assert_same(index.nearest(queries, k, row_filter), table)
    radii = table[0][:, -1]
    inside = [[part[d <= r] for part in (d, i)] for (d, i), r in zip(expected, radii, strict=True)]
    lists = index.within(queries, radii, False, row_filter)
    assert_same(lists[1:], [np.concatenate(parts) for parts in zip(*inside, strict=True)])
