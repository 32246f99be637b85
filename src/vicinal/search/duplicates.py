"""Groups from links between rows, and the groups of the rows that lie within a radius.

The rows are queried a batch at a time, and each batch's links are merged into the groups at once.
Where the triangle inequality holds, the neighbors of a row that has many may be skipped: if no
other group comes near that row, none can be linked to them, so they are never queried.
"""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Floats, Integers, Mask, is_sparse
from vicinal.base.errors import InputError
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.kernels.row_filter import RowFilter
from vicinal.search.exact.radius import TooManyPairsError, limiting_pairs
from vicinal.search.validation import take_rows

Within = Callable[[Any, Floats, bool, RowFilter], Neighborhoods]

_PAIRS_PER_BATCH, _VALUES_PER_BATCH = 1 << 19, 1 << 23
_GROWTH = 8
_MANY_NEIGHBORS = 8
_MARGIN = 1.001  # far more than a distance's rounding error
# The power of each distance that obeys the triangle inequality.
_POWERS = dict.fromkeys(["correlation", "cosine", "sqeuclidean"], 0.5) | dict.fromkeys(
    ["chebyshev", "euclidean", "haversine", "mahalanobis", "manhattan", "seuclidean"], 1.0
)


def connect(n_rows: int, first: Array, second: Array) -> Integers:
    """Link each row in `first` to its row in `second`, and number the groups as they appear."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), (n_rows, n_rows))
    return connected_components(links, directed=False)[1].astype(np.int64)


def checked_radius(radius: Any) -> float:
    given = np.asarray(radius)
    if given.shape or given.dtype.kind not in "iuf" or not given >= 0:
        raise InputError(f"The radius must be one number of at least 0, not {radius!r}.")
    return float(given)


def radius_groups(
    rows: Any, within: Within, radius: float, metric: str, parameters: Mapping[str, Any]
) -> Integers:
    """Give the connected components of the `rows` that an index searches by `within`."""
    radius = checked_radius(radius)
    n_rows, sparse = rows.shape[0], is_sparse(rows)
    power = min(1, float(parameters["p"])) if metric == "minkowski" else _POWERS.get(metric)
    power = None if sparse else power  # Sparse distances have an absolute rounding error.
    most_pairs = max(n_rows, _PAIRS_PER_BATCH)
    most_rows = _VALUES_PER_BATCH // max(32, rows.nnz // n_rows if sparse else rows.shape[1]) + 1

    def search(some: Integers, radii: Floats, row_filter: RowFilter) -> Neighborhoods:
        with progress.silenced(), limiting_pairs(most_pairs) if len(some) > 1 else nullcontext():
            return within(take_rows(rows, some), radii, True, row_filter)

    groups, pending, size = np.arange(n_rows), np.ones(n_rows, bool), 1
    if metric in ("cosine", "correlation") and isinstance(rows, np.ndarray) and radius < 1:
        # A row with no direction is at 1 from every row, and such ties defeat the screen.
        pending[:] = rows.any(axis=1) if metric == "cosine" else rows.min(axis=1) < rows.max(axis=1)
    # In random order, so that large groups are met early.
    queue = np.random.default_rng(0).permutation(np.flatnonzero(pending))
    with progress.task("Looking for duplicates", len(queue)) as advance:
        while len(queue):
            batch = np.sort(queue[:size])
            # With a symmetric distance, a link to a finished row was seen from that end.
            unseen = RowFilter(pending) if power else _outside(groups, batch)
            try:
                found = search(batch, np.full(len(batch), radius), unseen)
            except TooManyPairsError:
                size = max(1, len(batch) // _GROWTH)
                continue
            groups = connect(n_rows, groups[batch[found.owners()]], groups[found.indices])[groups]
            pending[batch] = False
            if power:
                with suppress(TooManyPairsError):
                    skipped = _skippable(search, batch, found, radius, power, groups, pending)
                    pending[skipped] = False
            advance(len(queue) - int(np.count_nonzero(pending)))
            # Large groups wait, until the stray rows around them are finished.
            queue = queue[pending[queue]]
            queue = queue[np.argsort(np.bincount(groups)[groups[queue]], kind="stable")]
            fitting = len(batch) * most_pairs // (2 * len(found.indices) + 1) + 1
            size = min(_GROWTH * len(batch), fitting, most_rows)
    return groups


def _outside(groups: Integers, queries: Integers) -> RowFilter:
    return RowFilter(groups=groups, excluded=groups[queries])


def _skippable(
    search: Callable[[Integers, Floats, RowFilter], Neighborhoods],
    batch: Integers,
    found: Neighborhoods,
    radius: float,
    power: float,
    groups: Integers,
    pending: Mask,
) -> Integers:
    """Give those of the rows `found` that can have no link to a pending row of another group."""
    found = found.keeping(pending[found.indices])
    crowded = np.flatnonzero(np.diff(found.offsets) >= _MANY_NEIGHBORS)
    if not len(crowded):
        return crowded
    with np.errstate(over="ignore"):
        reaches = _MARGIN * (found.distances**power + radius**power) ** (1 / power)
    owners, widest = found.owners(), np.zeros(len(batch))
    np.maximum.at(widest, owners, reaches)
    others = _outside(groups, batch[crowded])._replace(allowed=pending)
    around = search(batch[crowded], widest[crowded], others)
    clear = np.zeros(len(batch))
    clear[crowded] = np.inf
    np.minimum.at(clear, crowded[around.owners()], around.distances)
    return found.indices[reaches < clear[owners]]
