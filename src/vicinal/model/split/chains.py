"""Links that chain most rows together, as the frames of one film do, would leave none to test."""

import numpy as np
from numpy.typing import NDArray

from vicinal.model.split.groups import Codes, connect

_LARGEST_SHARE = 0.1
_SMALLEST_PIECE = 20


def connect_without_chains(
    n_rows: int, first: NDArray[np.intp], second: NDArray[np.intp], largest: int
) -> Codes:
    """Group the linked rows, but cut a group of over `largest` rows into pieces of a tenth of all.

    The links come strongest first, so that the cuts fall on the weakest.
    """
    groups = connect(n_rows, first, second)
    piece = max(_SMALLEST_PIECE, int(_LARGEST_SHARE * n_rows))
    kept = np.bincount(groups)[groups[first]] <= max(largest, piece)
    parents, sizes = list(range(n_rows)), [1] * n_rows

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = row = parents[parents[row]]
        return row

    for link in np.flatnonzero(~kept):
        one, other = root(first[link]), root(second[link])
        if one != other and sizes[one] + sizes[other] <= piece:
            parents[other] = one
            sizes[one] += sizes[other]
            kept[link] = True
    return connect(n_rows, first[kept], second[kept])
